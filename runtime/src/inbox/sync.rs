//! The primitives that the inbox and completions are built from, swapped for loom's in its model.

// Nothing here relies on a reference count for ordering, and loom's `Arc` aborts a model that is meant to fail.
pub(super) use std::sync::Arc;

#[cfg(not(all(test, objring_loom)))]
pub(super) use {
    crossbeam_queue::SegQueue as Queue,
    std::sync::atomic::{AtomicBool, Ordering, fence},
    std::sync::{Mutex, MutexGuard},
};

#[cfg(all(test, objring_loom))]
pub(super) use {
    super::model::Queue,
    loom::sync::atomic::{AtomicBool, Ordering, fence},
    loom::sync::{Mutex, MutexGuard},
};
