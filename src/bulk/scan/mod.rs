//! Reads a folder or a prefix as names in the order of keys, in bounded memory.

mod entry;
mod listing;
mod markers;
mod sorter;
mod walk;

pub(super) use entry::{Entry, Found, Link, nanoseconds};
pub(super) use listing::{Listing, Liveness};
pub(super) use markers::without_bare_markers;
pub(super) use sorter::Sorter;
pub(super) use walk::Walk;
