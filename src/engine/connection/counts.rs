//! What all the sockets of a client add up to.

use std::sync::atomic::{AtomicU64, AtomicUsize};

#[derive(Default)]
pub(crate) struct SocketCounts {
    pub(super) open: AtomicUsize,
    pub(crate) zero_copy_bytes: AtomicU64,
    pub(crate) zero_copy_fallbacks: AtomicU64,
}
