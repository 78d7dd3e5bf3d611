//! The limits that all calls of a client share, on every thread.

mod budget;
mod memory;
mod window;

pub(crate) use budget::RetryBudget;
pub(crate) use memory::{Holder, Memory, Reservation};
pub(crate) use window::{Lane, Window};

use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts itself in a gauge for as long as it lives.
pub(crate) struct Counted<'a>(&'a AtomicUsize);

impl Counted<'_> {
    pub(crate) fn new(gauge: &AtomicUsize) -> Counted<'_> {
        gauge.fetch_add(1, Ordering::Relaxed);
        Counted(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
