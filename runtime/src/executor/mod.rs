//! The loop: run what is ready, then wait for completions, timers and the inbox.

mod handle;
mod schedule;
mod task;
mod thread;
mod timer;

pub use handle::{Handle, RingStats};
pub use task::{Task, TaskError, spawn, yield_now};
pub use thread::{RingThread, start_thread};
pub use timer::{Sleep, TimedOut, loop_time, sleep, sleep_until, timeout, timeout_at};

use crate::blocking::Helpers;
use crate::driver::{Driver, Reactor, Reaped};
use crate::inbox::EventFd;
use crate::rdma::RingQueues;
use handle::Mail;
use schedule::Scheduler;
use std::cell::{Cell, RefCell};
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use timer::Timers;

/// Caps on one turn, so that neither tasks nor other threads keep completions waiting.
const POLLS_PER_TURN: usize = 1024;
const MAIL_PER_TURN: usize = 1024;

thread_local! {
    static CURRENT: RefCell<Option<Rc<Local>>> = const { RefCell::new(None) };
}

/// A completion loop on the calling thread. Dropping it drops its tasks, then cancels and drains their I/O.
pub struct Ring {
    local: Rc<Local>,
}

/// The state that only the ring's own thread touches.
pub(crate) struct Local {
    pub(crate) reactor: RefCell<Reactor>,
    pub(crate) helpers: Helpers,
    pub(crate) handle: Handle,
    pub(crate) rdma: RingQueues,
    scheduler: Scheduler,
    timers: RefCell<Timers>,
    /// When the latest wait ended.
    now: Cell<Instant>,
    /// Tasks that have yielded, to be woken after the next look at the kernel.
    yielded: RefCell<Vec<Waker>>,
    /// Other threads whose results are ready. They are woken together, so that each wakes once for many.
    answered: RefCell<Vec<Waker>>,
}

impl Ring {
    /// Builds a loop. It runs only inside [`Ring::block_on`].
    pub fn new(driver: Driver) -> io::Result<Ring> {
        let doorbell = EventFd::new()?;
        let (reactor, info) = Reactor::new(driver, &doorbell)?;
        let handle = Handle::new(doorbell, reactor.called_back.clone(), info);
        let local = Local {
            reactor: RefCell::new(reactor),
            helpers: Helpers::default(),
            handle,
            rdma: RingQueues::default(),
            scheduler: Scheduler::default(),
            timers: RefCell::default(),
            now: Cell::new(Instant::now()),
            yielded: RefCell::default(),
            answered: RefCell::default(),
        };
        Ok(Ring { local: Rc::new(local) })
    }

    /// The way to this ring from any thread.
    pub fn handle(&self) -> &Handle {
        &self.local.handle
    }

    /// Runs the loop, and every task on it, until `future` is done.
    ///
    /// # Panics
    /// If this thread is already running a ring, or if the ring was built before a fork and this is the child.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        assert!(Local::try_current().is_none(), "block_on was called on a ring thread: await instead");
        let _entered = Entered::new(&self.local);
        let local = &*self.local;
        local.now.set(Instant::now());
        let mut future = pin!(future);
        let main = local.scheduler.main_ticket(&local.handle);
        let waker = Waker::from(main.clone());
        let mut reaped = Reaped::default();
        loop {
            local.assert_not_forked();
            if main.woken.take()
                && let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return output;
            }
            local.scheduler.run(POLLS_PER_TURN);
            local.wake_answered(&mut reaped);
            local.turn(main.woken.is_raised(), &mut reaped);
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        let local = &self.local;
        if local.handle.process().has_forked() {
            return std::mem::forget(Rc::clone(local));
        }
        let _entered = Entered::new(local);
        local.handle.inbox().close();
        local.scheduler.drop_all();
        let mut reaped = Reaped::default();
        reaped.wakers.append(&mut local.answered.borrow_mut());
        local.reactor.borrow_mut().drain(local.handle.inbox().doorbell(), &mut reaped);
        reaped.dispatch();
        local.handle.publish(local.reactor.borrow().operations(), 0);
    }
}

impl Local {
    pub(crate) fn current() -> Rc<Local> {
        Local::try_current().expect("this call needs a ring thread: use it inside Ring::block_on or a spawned task")
    }

    /// A child forked from a ring thread is not on a ring, and may build its own.
    #[inline]
    pub(crate) fn try_current() -> Option<Rc<Local>> {
        let current = CURRENT.try_with(|current| current.borrow().clone()).ok().flatten();
        current.filter(|local| !local.handle.process().has_forked())
    }

    /// A child lacks the ring's memory under io_uring, and would take its parent's events under epoll.
    fn assert_not_forked(&self) {
        assert!(!self.handle.process().has_forked(), "this ring belongs to the parent process: build a new one");
    }

    fn wake_answered(&self, reaped: &mut Reaped) {
        reaped.wakers.append(&mut self.answered.borrow_mut());
        let several = reaped.wakers.len() > 1;
        if several { self.handle.while_waking(|| reaped.dispatch()) } else { reaped.dispatch() }
    }

    fn turn(&self, busy: bool, reaped: &mut Reaped) {
        self.assert_not_forked();
        let inbox = self.handle.inbox();
        let mut reactor = self.reactor.borrow_mut();
        self.handle.publish(reactor.operations(), self.scheduler.len());
        let turned = if busy || self.scheduler.has_ready() || !self.yielded.borrow().is_empty() {
            reactor.turn(Some(Duration::ZERO), inbox.doorbell(), reaped)
        } else {
            let limit = || self.timers.borrow().next().map(|next| next.saturating_duration_since(Instant::now()));
            if let Some(pause) = reactor.pause().filter(|_| inbox.len() == 0) {
                std::thread::sleep(limit().map_or(pause, |limit| limit.min(pause)));
            }
            let limit = limit();
            inbox.sleep(|idle| reactor.turn(if idle { limit } else { Some(Duration::ZERO) }, inbox.doorbell(), reaped))
        };
        drop(reactor);
        self.now.set(turned.expect("the kernel refused a ring that it had accepted"));

        self.timers.borrow_mut().expire(self.now.get(), &mut reaped.wakers);
        reaped.wakers.append(&mut self.yielded.borrow_mut());
        reaped.dispatch();
        for mail in std::iter::from_fn(|| inbox.pop()).take(MAIL_PER_TURN) {
            match mail {
                Mail::Wake(ticket) => self.scheduler.enqueue(ticket),
                Mail::Start(start) => start(),
                Mail::Nudge => {}
            }
        }
    }
}

/// Makes a ring the thread's current one for a while.
struct Entered(Option<Rc<Local>>);

impl Entered {
    fn new(local: &Rc<Local>) -> Entered {
        Entered(CURRENT.try_with(|current| current.replace(Some(Rc::clone(local)))).ok().flatten())
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let _ = CURRENT.try_with(|current| current.replace(self.0.take()));
    }
}
