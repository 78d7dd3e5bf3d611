//! The side of a ring that other threads see.

use super::Local;
use super::schedule::Ticket;
use super::task::{self, Task};
use crate::driver::CalledBack;
use crate::inbox::{Doorbell, EventFd, Inbox};
use crate::{DriverInfo, Process};
use rustix::thread::sched_getcpu;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const NO_CORE: usize = usize::MAX;

/// Starts tasks on one ring, from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    inbox: Inbox<Mail>,
    called_back: Arc<CalledBack>,
    /// The ring's core, while it is waking several callers.
    waking_on: AtomicUsize,
    driver: DriverInfo,
    process: Process,
    started: Instant,
    cpu_clock: Option<libc::clockid_t>,
    operations: AtomicUsize,
    tasks: AtomicUsize,
}

pub(super) enum Mail {
    Wake(Arc<Ticket>),
    Start(Box<dyn FnOnce() + Send>),
    /// Only wakes the loop.
    Nudge,
}

/// What a ring held at the start of its latest turn, and how hard it has worked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RingStats {
    /// Operations in the table.
    pub operations: usize,
    /// Live tasks.
    pub tasks: usize,
    /// Messages from other threads that the ring has not read yet.
    pub inbox: usize,
    /// CPU time of the ring's thread, user and system.
    pub busy: Duration,
    /// Time since the ring was built.
    pub age: Duration,
}

impl Handle {
    /// Must be called on the ring's own thread.
    pub(super) fn new(doorbell: EventFd, called_back: Arc<CalledBack>, driver: DriverInfo) -> Handle {
        let mut clock: libc::clockid_t = 0;
        // SAFETY: the calling thread is alive, and `clock` is valid for the write.
        let found = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &raw mut clock) } == 0;
        Handle(Arc::new(Shared {
            inbox: Inbox::new(doorbell),
            called_back,
            waking_on: AtomicUsize::new(NO_CORE),
            driver,
            process: Process::current(),
            started: Instant::now(),
            cpu_clock: found.then_some(clock),
            operations: AtomicUsize::new(0),
            tasks: AtomicUsize::new(0),
        }))
    }

    /// The ring that this thread is running, if any.
    pub fn current() -> Option<Handle> {
        Local::try_current().map(|local| local.handle.clone())
    }

    /// Runs the future that `make` builds, on this ring. The future need not be `Send`.
    ///
    /// Called on the ring's own thread, this involves no other thread and no system call.
    pub fn spawn<F>(&self, make: impl FnOnce() -> F + Send + 'static) -> Task<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let (sender, task) = Task::new(self.0.process);
        if self.is_current() {
            task::start(make, sender, false);
            task
        } else {
            self.post(Mail::Start(Box::new(move || task::start(make, sender, true))));
            task.running_on(self.clone())
        }
    }

    /// Has every task polled again, so that tasks can watch a flag without each leaving a waker beside it.
    #[doc(hidden)]
    pub fn wake_all(&self) {
        self.post(Mail::Start(Box::new(|| Local::current().scheduler.wake_all())));
    }

    /// Whether the caller is running on this ring.
    #[doc(hidden)]
    pub fn is_current(&self) -> bool {
        Local::try_current().is_some_and(|local| local.handle == *self)
    }

    /// Whether the ring has stopped, so that new tasks fail at once.
    #[doc(hidden)]
    pub fn is_stopped(&self) -> bool {
        self.0.inbox.is_closed()
    }

    /// The driver in use.
    pub fn driver(&self) -> &DriverInfo {
        &self.0.driver
    }

    /// The ring's gauges, read without disturbing it.
    pub fn stats(&self) -> RingStats {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        if let Some(clock) = self.0.cpu_clock {
            // SAFETY: `time` is valid for the write. The clock of a thread that has ended gives an error.
            unsafe { libc::clock_gettime(clock, &raw mut time) };
        }
        RingStats {
            operations: self.0.operations.load(Ordering::Relaxed),
            tasks: self.0.tasks.load(Ordering::Relaxed),
            inbox: self.0.inbox.len(),
            busy: Duration::new(time.tv_sec as u64, time.tv_nsec as u32),
            age: self.0.started.elapsed(),
        }
    }

    /// Completes the operation with this key, from any thread.
    pub(crate) fn complete(&self, key: u64) {
        self.0.called_back.push(key);
        self.post(Mail::Nudge);
        // A ring that is stopping reads no mail, and still waits for its operations.
        if self.is_stopped() {
            self.0.inbox.doorbell().ring();
        }
    }

    pub(super) fn while_waking<T>(&self, wake: impl FnOnce() -> T) -> T {
        self.0.waking_on.store(sched_getcpu(), Ordering::Relaxed);
        let woken = wake();
        self.0.waking_on.store(NO_CORE, Ordering::Relaxed);
        woken
    }

    /// A woken caller often takes the core from the ring that woke it. This hands it back, once, so that the ring wakes
    /// the rest of its callers. The two threads would otherwise trade places for each result.
    pub(super) fn let_it_finish_waking(&self) {
        let core = self.0.waking_on.load(Ordering::Relaxed);
        if core != NO_CORE && core == sched_getcpu() {
            self.0.waking_on.store(NO_CORE, Ordering::Relaxed);
            std::thread::yield_now();
        }
    }

    pub(super) fn post(&self, mail: Mail) {
        if !self.0.process.has_forked() {
            self.0.inbox.push(mail);
        }
    }

    pub(super) fn publish(&self, operations: usize, tasks: usize) {
        self.0.operations.store(operations, Ordering::Relaxed);
        self.0.tasks.store(tasks, Ordering::Relaxed);
    }

    pub(super) fn inbox(&self) -> &Inbox<Mail> {
        &self.0.inbox
    }

    pub(crate) fn process(&self) -> Process {
        self.0.process
    }
}

impl PartialEq for Handle {
    fn eq(&self, other: &Handle) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("driver", &self.0.driver).finish_non_exhaustive()
    }
}
