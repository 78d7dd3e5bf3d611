//! The one scheduler: who may send a request, and who may hold memory.
//!
//! `requests`, `memory` and `state` decide, with no clock and no I/O. `permit` puts them behind one lock, and turns
//! their answers into futures and into permits that are given back when dropped.

mod concurrency;
mod headroom;
mod memory;
mod meter;
mod permit;
mod requests;
mod share;
mod shared;
mod state;
#[cfg(test)]
mod tests;
mod tuner;
mod tuning;

// The loom models compile these files again, with their own lock under this name.
use std::sync;

pub(crate) use concurrency::ConcurrencyLimit;
pub(crate) use memory::{Class, Need};
pub(crate) use permit::{BufferPermit, Holder};
pub(crate) use requests::Kind;
pub use requests::Priority;
pub(crate) use share::{Grant, RequestPermit, Share};
pub(crate) use shared::Scheduler;
pub(crate) use tuning::tune;
