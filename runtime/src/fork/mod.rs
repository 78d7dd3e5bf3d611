//! Tells a forked child from the process that made a ring or a socket.
//!
//! A child has none of its parent's threads, and any lock may be held by one of them. So it must leave alone whatever
//! it inherits.

mod socket;

pub(crate) use socket::Socket;

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

/// The process in which something was made. Checking it costs no system call.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    forks: u32,
}

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Process {
    /// The calling process.
    pub fn current() -> Process {
        // A `Once` is a lock too. Threads that race here install a handler each, which does no harm.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn begin_as_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
            socket::let_go_of_all();
        }
        if !WATCHING.load(Ordering::Acquire) {
            // SAFETY: the handler uses only atomics and plain system calls, which are allowed between fork and exec.
            unsafe { libc::pthread_atfork(None, None, Some(begin_as_child)) };
            WATCHING.store(true, Ordering::Release);
        }
        Process { forks: FORKS.load(Ordering::Relaxed) }
    }

    /// Whether this is a forked child, in which a lock may be held by a thread that no longer exists.
    pub(crate) fn is_a_fork(self) -> bool {
        self.forks > 0
    }

    /// Whether the caller is a forked child of this process.
    pub fn has_forked(self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.forks
    }
}

/// Holds a value whose use or destructor takes a lock. A forked child can neither reach it nor drop it.
pub struct ParentOnly<T> {
    /// Taken only by drop.
    value: Option<T>,
    process: Process,
}

impl<T> ParentOnly<T> {
    /// Ties `value` to the calling process.
    pub fn new(value: T) -> ParentOnly<T> {
        ParentOnly { value: Some(value), process: Process::current() }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.process.has_forked())
    }
}

impl<T> Drop for ParentOnly<T> {
    fn drop(&mut self) {
        if self.process.has_forked() {
            std::mem::forget(self.value.take());
        }
    }
}

/// A static with a lock in it, of which a forked child gets a new one.
pub(crate) struct PerProcess<T>(AtomicPtr<(Process, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    pub(crate) const fn new() -> PerProcess<T> {
        PerProcess(AtomicPtr::new(ptr::null_mut()))
    }

    pub(crate) fn get(&'static self) -> &'static T {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            // SAFETY: it is null or comes from a box that is never freed once it has been published.
            if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(process, _)| !process.has_forked()) {
                return value;
            }
            let new = Box::into_raw(Box::new((Process::current(), T::default())));
            if self.0.compare_exchange(seen, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: it was never published, so this is its only pointer.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
