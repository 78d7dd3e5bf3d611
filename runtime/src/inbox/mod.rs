//! How other threads reach a loop: a queue, and a doorbell that is rung only while the loop sleeps.
//!
//! A sender pushes and then reads `sleeping`; the loop sets `sleeping` and then reads the queue. With a fence
//! between the two steps on each side, at least one of them sees the other. Closing works the same way.
//!
//! The queue holds at most one wake-up for each live task, plus one start for each call that has been made.

pub(crate) mod completion;
#[cfg(all(test, objring_loom))]
mod model;
mod sync;
mod wake_flag;

pub(crate) use wake_flag::WakeFlag;

use rustix::event::{EventfdFlags, eventfd};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use sync::{AtomicBool, Ordering, Queue, fence};

pub(crate) struct Inbox<T, B = EventFd> {
    queue: Queue<T>,
    sleeping: AtomicBool,
    closed: AtomicBool,
    doorbell: B,
}

pub(crate) trait Doorbell {
    fn ring(&self);
}

impl<T, B: Doorbell> Inbox<T, B> {
    pub(crate) fn new(doorbell: B) -> Inbox<T, B> {
        Inbox { queue: Queue::new(), sleeping: AtomicBool::new(false), closed: AtomicBool::new(false), doorbell }
    }

    /// Delivers `message`, or drops it if the loop has ended.
    pub(crate) fn push(&self, message: T) {
        // A discarded message's destructor may push, which must not start another discard inside the first.
        if self.is_closed() {
            return;
        }
        self.queue.push(message);
        fence(Ordering::SeqCst);
        if self.closed.load(Ordering::Relaxed) {
            self.discard_all();
        } else if self.sleeping.load(Ordering::Relaxed) && self.sleeping.swap(false, Ordering::Relaxed) {
            self.doorbell.ring();
        }
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.queue.pop()
    }

    pub(crate) fn len(&self) -> usize {
        self.queue.len()
    }

    /// Runs `wait`, telling it whether it may block. If it may, the next push rings the doorbell.
    pub(crate) fn sleep<R>(&self, wait: impl FnOnce(bool) -> R) -> R {
        // Stores would do, but loom lets a sender's earlier swap overtake a plain store, which no processor does.
        self.sleeping.swap(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        let result = wait(self.queue.is_empty());
        self.sleeping.swap(false, Ordering::Relaxed);
        result
    }

    /// Drops every message, now and from now on, which fails whoever waits for one.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.discard_all();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(crate) fn doorbell(&self) -> &B {
        &self.doorbell
    }

    fn discard_all(&self) {
        while let Some(message) = self.queue.pop() {
            // A panic here would leave the waiters of the other messages hanging.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(message)));
        }
    }
}

pub(crate) struct EventFd(OwnedFd);

impl EventFd {
    pub(crate) fn new() -> io::Result<EventFd> {
        Ok(EventFd(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub(crate) fn silence(&self) {
        // The only failure is that it is silent already.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl Doorbell for EventFd {
    fn ring(&self) {
        // The only failure is a full counter, which is already ringing.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsRawFd for EventFd {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
