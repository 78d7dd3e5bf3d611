//! What all calls on one set of threads add to.

use crate::histogram::Recorder;
use std::sync::atomic::{AtomicU64, AtomicUsize};

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) calls: AtomicU64,
    pub(crate) failed_calls: AtomicU64,
    pub(crate) retries: AtomicU64,
    pub(crate) throttled: AtomicU64,
    pub(crate) hedges: AtomicU64,
    pub(crate) hedges_won: AtomicU64,
    pub(crate) bytes_received: AtomicU64,
    pub(crate) bytes_sent: AtomicU64,
    pub(crate) bytes_copied: AtomicU64,
    pub(crate) calls_waiting: AtomicUsize,
    pub(crate) call_latency: Recorder,
    pub(crate) first_byte_latency: Recorder,
}
