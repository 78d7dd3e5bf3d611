//! Tells a forked child from the process that made a ring or a socket.
//!
//! A child shares its parent's sockets but has none of its threads, so it must leave all of them alone.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

/// The process in which something was made. Checking it costs no system call.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    forks: u32,
}

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Process {
    /// The calling process.
    pub fn current() -> Process {
        static WATCH: Once = Once::new();
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        WATCH.call_once(|| {
            // SAFETY: the handler only adds to an atomic, which is allowed between fork and exec.
            unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        });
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
