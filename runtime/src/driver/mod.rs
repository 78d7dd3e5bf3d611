//! Operations, the table that owns them, and the two drivers that carry them out.

mod epoll;
mod gather;
mod operation;
mod outstanding;
mod pending;
mod refusal;
mod table;
mod uring;

pub(crate) use operation::{Message, Operation};
pub use outstanding::{Outstanding, outstanding};
pub(crate) use pending::Pending;
pub use refusal::UringRefusal;

use crate::contain_panic;
use crate::gpu::Held;
use crate::inbox::EventFd;
use crossbeam_queue::SegQueue;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fmt, io};
use table::{Key, Table};

/// Which kernel interface a loop uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Driver {
    /// io_uring, or epoll where the kernel refuses it.
    #[default]
    Auto,
    /// io_uring, or an error.
    Uring,
    /// epoll.
    Epoll,
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Driver::Auto => "auto",
            Driver::Uring => "uring",
            Driver::Epoll => "epoll",
        })
    }
}

/// The driver that a loop ended up with.
#[derive(Clone, Debug)]
pub struct DriverInfo {
    driver: Driver,
    fallback_reason: Option<String>,
    has_zero_copy: bool,
}

impl DriverInfo {
    /// [`Driver::Uring`] or [`Driver::Epoll`].
    pub fn driver(&self) -> Driver {
        self.driver
    }

    /// Why [`Driver::Auto`] could not use io_uring.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.fallback_reason.as_deref()
    }

    /// Whether the kernel can send from the caller's own pages, as io_uring can from Linux 6.1.
    pub fn has_zero_copy(&self) -> bool {
        self.has_zero_copy
    }
}

/// A key, and a byte count, descriptor or negated errno.
type Completion = (Key, i32);

/// The key under which a driver reports the doorbell. The table never issues it.
const DOORBELL: Key = Key(u64::MAX);

enum Backend {
    Uring(Box<uring::Uring>),
    Epoll(epoll::Epoll),
}

/// A table of operations joined to a driver.
pub(crate) struct Reactor {
    backend: Backend,
    table: Table,
    completions: Vec<Completion>,
    pub(crate) called_back: Arc<CalledBack>,
}

/// The keys of operations that a stream's callback has completed, each at most once. Unlike the inbox, it is still
/// read while a ring stops.
pub(crate) type CalledBack = SegQueue<u64>;

/// What a turn leaves to do once the reactor is no longer borrowed: either can run anyone's code.
#[derive(Default)]
pub(crate) struct Reaped {
    pub(crate) wakers: Vec<Waker>,
    pub(crate) orphans: Vec<Operation>,
    unwoken: Vec<Waker>,
}

impl Reaped {
    /// Wakes and drops everything.
    pub(crate) fn dispatch(&mut self) {
        self.unwoken.drain(..).for_each(|waker| contain_panic(|| drop(waker)));
        self.orphans.drain(..).for_each(|orphan| contain_panic(|| drop(orphan)));
        self.wakers.drain(..).for_each(|waker| contain_panic(|| waker.wake()));
    }
}

const DRAIN_LIMIT: Duration = Duration::from_secs(10);
/// Far longer waits need `epoll_pwait2`, which older filters refuse, and could overflow the kernel's deadline.
const WAIT_MAX: Duration = Duration::from_secs(3600);

impl Reactor {
    pub(crate) fn new(choice: Driver, doorbell: &EventFd) -> io::Result<(Reactor, DriverInfo)> {
        let uring = (choice != Driver::Epoll).then(|| uring::Uring::new(doorbell.as_raw_fd()));
        let (backend, driver, fallback_reason) = match uring {
            Some(Ok(uring)) => (Backend::Uring(Box::new(uring)), Driver::Uring, None),
            Some(Err(error)) if choice == Driver::Uring => return Err(error),
            refused => {
                let reason = refused.and_then(Result::err).map(|error| error.to_string());
                (Backend::Epoll(epoll::Epoll::new(doorbell.as_raw_fd())?), Driver::Epoll, reason)
            }
        };
        let has_zero_copy = matches!(&backend, Backend::Uring(uring) if uring.has_zero_copy);
        let reactor =
            Reactor { backend, table: Table::default(), completions: Vec::new(), called_back: Arc::default() };
        Ok((reactor, DriverInfo { driver, fallback_reason, has_zero_copy }))
    }

    pub(crate) fn operations(&self) -> usize {
        self.table.len()
    }

    /// How long to let replies pile up before the next wait, if that is worth it.
    pub(crate) fn pause(&self) -> Option<Duration> {
        let gather = &self.table.gather;
        debug_assert!(
            gather.replies + gather.others <= self.table.len(),
            "an operation has gone, and is still counted"
        );
        gather.pause()
    }

    fn submit(&mut self, operation: Operation) -> Key {
        let (key, operation) = self.table.insert(operation);
        match &mut self.backend {
            _ if !operation.is_for_the_driver() => {}
            // SAFETY: the operation is in the table, which releases it only on this key's completion.
            Backend::Uring(uring) => unsafe { uring.submit(key, operation) },
            Backend::Epoll(epoll) => epoll.submit(key, operation),
        }
        key
    }

    /// Gives up on an operation. One that has finished is returned, for the caller to drop with `stale`.
    fn abandon(&mut self, key: Key, stale: &mut Option<Waker>) -> Option<Operation> {
        let finished = self.table.abandon(key, stale);
        if finished.is_none() && self.table.get(key).is_some_and(Operation::is_for_the_driver) {
            self.cancel(key);
        }
        finished
    }

    fn cancel(&mut self, key: Key) {
        match &mut self.backend {
            Backend::Uring(uring) => uring.cancel(key),
            Backend::Epoll(epoll) => epoll.cancel(key, &self.table),
        }
    }

    /// Submits what is queued, waits up to `limit` (`None`: for ever) for a completion, and reaps. Gives the time.
    pub(crate) fn turn(
        &mut self,
        limit: Option<Duration>,
        doorbell: &EventFd,
        reaped: &mut Reaped,
    ) -> io::Result<Instant> {
        let limit =
            if self.called_back.is_empty() { limit.map(|limit| limit.min(WAIT_MAX)) } else { Some(Duration::ZERO) };
        match &mut self.backend {
            Backend::Uring(uring) => uring.wait(limit, &mut self.completions)?,
            Backend::Epoll(epoll) => epoll.wait(limit, &self.table, &mut self.completions)?,
        }
        let now = *self.table.now.insert(Instant::now());
        self.completions.extend(std::iter::from_fn(|| self.called_back.pop()).map(|key| (Key(key), 0)));
        for (key, result) in self.completions.drain(..) {
            if key == DOORBELL {
                doorbell.silence();
            } else {
                self.table.complete(key, result, reaped);
            }
        }
        if let Backend::Uring(uring) = &mut self.backend {
            uring.repeat_missed_cancels(&self.table);
        }
        Ok(now)
    }

    /// Cancels everything and waits for it. What the kernel does not give back is leaked with the table.
    pub(crate) fn drain(&mut self, doorbell: &EventFd, reaped: &mut Reaped) {
        for key in self.table.keys() {
            let mut stale = None;
            reaped.orphans.extend(self.abandon(key, &mut stale));
            reaped.wakers.extend(stale);
        }
        let deadline = Instant::now() + DRAIN_LIMIT;
        while self.table.operations().any(|operation| !operation.held().is_some_and(Held::is_given_up))
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && self.turn(Some(left), doorbell, reaped).is_ok()
        {}
    }
}
