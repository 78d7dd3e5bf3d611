//! Keeps a task in its ring's queues at most once, however many threads wake it.

use super::sync::{AtomicBool, Ordering};

/// Raised by the wake-up that queues a task, and taken just before the task's poll.
///
/// Both steps are swaps, so a poll also sees what was written before a wake-up that found the flag raised.
pub(crate) struct WakeFlag(AtomicBool);

impl WakeFlag {
    pub(crate) fn raised() -> WakeFlag {
        WakeFlag(AtomicBool::new(true))
    }

    /// Returns whether the caller is the one to queue the task.
    pub(crate) fn raise(&self) -> bool {
        !self.0.swap(true, Ordering::AcqRel)
    }

    /// Lowers the flag, and returns whether it was raised.
    pub(crate) fn take(&self) -> bool {
        self.0.swap(false, Ordering::AcqRel)
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}
