//! The primitives that the inbox and completions are built from, swapped for loom's in its model.

#[cfg(not(all(test, objring_loom)))]
pub(super) use {
    crossbeam_queue::SegQueue as Queue,
    std::sync::atomic::{AtomicBool, Ordering, fence},
    std::sync::{Arc, Mutex, MutexGuard},
};

#[cfg(all(test, objring_loom))]
pub(super) use {
    super::model::Queue,
    loom::sync::atomic::{AtomicBool, Ordering, fence},
    loom::sync::{Arc, Mutex, MutexGuard},
};
