//! The limits that all calls of a client share, on every thread.

mod lanes;
mod memory;
#[cfg(test)]
mod tests;
mod tuner;
mod tuning;
mod window;

pub(crate) use memory::{Holder, Memory, Reservation};
pub(crate) use tuning::tune;
pub(crate) use window::{OwnPart, RequestPermit, Window};

use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts itself in a gauge for as long as it lives.
pub(crate) struct Counted<'a>(&'a AtomicUsize);

impl Counted<'_> {
    pub(crate) fn new(gauge: &AtomicUsize) -> Counted<'_> {
        Counted::behind(gauge).0
    }

    /// Also returns how many were counted before.
    fn behind(gauge: &AtomicUsize) -> (Counted<'_>, usize) {
        (Counted(gauge), gauge.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
