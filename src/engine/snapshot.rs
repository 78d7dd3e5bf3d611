//! The counters and gauges of a client, for an operator.

use super::{Engine, Tenant};
use crate::endpoint::LinkStats;
use objring_runtime::RingStats;
use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Four buckets for each doubling, from 1 µs to over an hour.
const BUCKETS: usize = 128;

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) calls: AtomicU64,
    pub(crate) failed_calls: AtomicU64,
    pub(crate) successes: AtomicU64,
    pub(crate) retries: AtomicU64,
    pub(crate) throttled: AtomicU64,
    pub(crate) hedges: AtomicU64,
    pub(crate) hedges_won: AtomicU64,
    pub(crate) bytes_received: AtomicU64,
    pub(crate) bytes_sent: AtomicU64,
    pub(crate) bytes_copied: AtomicU64,
    pub(crate) calls_waiting: AtomicUsize,
    pub(crate) call_latency: Recorder,
    /// Reads of objects are apart from the rest, since hedging learns from them.
    pub(crate) read_first_byte_latency: Recorder,
    pub(crate) other_first_byte_latency: Recorder,
}

/// A client's state at one moment. Counters run from its start, and cover all clients that share its threads.
///
/// In a forked child, an inherited client shows no requests, connections, memory or links.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Calls that have ended, dropped ones included.
    pub calls: u64,
    /// Those among them that failed.
    pub failed_calls: u64,
    /// Calls on the ring threads, and clean-ups.
    pub calls_active: usize,
    /// Calls that wait to be admitted.
    pub calls_waiting: usize,
    /// Requests under way.
    pub requests_active: usize,
    /// Requests that wait for room in the window.
    pub requests_waiting: usize,
    /// Attempts after a request's first.
    pub retries: u64,
    /// Replies that asked for fewer requests: 503 and 429.
    pub throttled: u64,
    /// Requests that were sent because another was slow.
    pub hedges: u64,
    /// Those among them that were answered first, or that took over a crawling body.
    pub hedges_won: u64,
    /// The retries that the shared budget still allows.
    pub retry_budget: u64,
    /// How many requests may be under way now.
    pub window: usize,
    /// The most that the window can be: the concurrency or the connections, whichever is lower.
    pub window_limit: usize,
    /// How many of the requests may be parts of large transfers, beyond one for each transfer.
    pub window_parts: usize,
    /// How often self-tuning has changed `window` or `window_parts`.
    pub window_adjustments: u64,
    /// Open sockets.
    pub connections: usize,
    /// The idle ones among them.
    pub connections_idle: usize,
    /// The most that were open at once.
    pub connections_peak: usize,
    /// Sockets ever opened.
    pub connections_opened: u64,
    /// Object bytes received, counted as each part ends.
    pub bytes_received: u64,
    /// Object bytes sent, counted as each part ends.
    pub bytes_sent: u64,
    /// The sum of [`Report::copied_bytes`](crate::Report::copied_bytes) over the calls that have ended.
    pub bytes_copied: u64,
    /// Bytes that count against the memory limit.
    pub memory_used: u64,
    /// Those among them that wait for the caller: unread results, and writers' unfinished parts.
    pub memory_parked: u64,
    /// The most that `memory_used` has been.
    pub memory_peak: u64,
    /// The memory limit.
    pub memory_limit: u64,
    /// Calls that wait for memory.
    pub memory_waiting: usize,
    /// Bytes in all live [`Buffer`](crate::Buffer)s of the process, the caller's too.
    pub buffer_bytes: usize,
    /// How long calls took.
    pub call_latency: Histogram,
    /// How long successful requests took from their turn in the window to the head of their reply.
    pub first_byte_latency: Histogram,
    /// Each ring thread.
    pub rings: Vec<RingStats>,
    /// Each NIC that was named, with this client's own TCP traffic.
    pub nics: Vec<LinkStats>,
    /// Each endpoint if there are several, with this client's own TCP traffic.
    pub endpoints: Vec<LinkStats>,
    /// Each RDMA device that is open, with the object bytes of this client's finished transfers.
    pub rdma_devices: Vec<LinkStats>,
}

impl Tenant {
    pub(crate) fn snapshot(&self) -> Snapshot {
        if self.engine.process.has_forked() {
            return self.engine.snapshot();
        }
        let (nics, endpoints) = self.sender.paths().map(|paths| paths.stats()).unwrap_or_default();
        let rdma_devices = self.rdma().map(|rdma| rdma.stats()).unwrap_or_default();
        Snapshot { nics, endpoints, rdma_devices, ..self.engine.snapshot() }
    }
}

impl Engine {
    fn snapshot(&self) -> Snapshot {
        let counters = &self.counters;
        let (window, requests_active, requests_waiting) = self.unless_forked(|| self.window.gauges());
        let (connections, connections_idle, connections_opened) = self.unless_forked(|| self.pool.counts());
        let (memory_used, memory_parked, memory_peak, memory_waiting) = self.unless_forked(|| self.memory.gauges());
        Snapshot {
            calls: counters.calls.load(Relaxed),
            failed_calls: counters.failed_calls.load(Relaxed),
            calls_active: self.activity.count(),
            calls_waiting: counters.calls_waiting.load(Relaxed),
            requests_active,
            requests_waiting,
            retries: counters.retries.load(Relaxed),
            throttled: counters.throttled.load(Relaxed),
            hedges: counters.hedges.load(Relaxed),
            hedges_won: counters.hedges_won.load(Relaxed),
            retry_budget: self.budget.retries_left(),
            window,
            window_limit: self.window.full_size(),
            window_parts: self.window.parts_size(),
            window_adjustments: self.window.adjustments(),
            connections,
            connections_idle,
            connections_peak: self.pool.peak(),
            connections_opened,
            bytes_received: counters.bytes_received.load(Relaxed),
            bytes_sent: counters.bytes_sent.load(Relaxed),
            bytes_copied: counters.bytes_copied.load(Relaxed),
            memory_used,
            memory_parked,
            memory_peak,
            memory_limit: self.memory.limit(),
            memory_waiting,
            buffer_bytes: objring_runtime::pool::bytes_in_use(),
            call_latency: counters.call_latency.read(),
            first_byte_latency: counters.read_first_byte_latency.read().plus(&counters.other_first_byte_latency.read()),
            rings: self.rings.iter().map(|ring| ring.handle().stats()).collect(),
            nics: Vec::new(),
            endpoints: Vec::new(),
            rdma_devices: Vec::new(),
        }
    }

    /// In a child, a lock may be held by a thread that is not there.
    fn unless_forked<T: Default>(&self, read_under_lock: impl FnOnce() -> T) -> T {
        if self.process.has_forked() { T::default() } else { read_under_lock() }
    }
}

/// A histogram that any thread adds to without a lock.
pub(crate) struct Recorder {
    counts: [AtomicU64; BUCKETS],
    sum_micros: AtomicU64,
}

impl Default for Recorder {
    fn default() -> Recorder {
        Recorder { counts: [const { AtomicU64::new(0) }; BUCKETS], sum_micros: AtomicU64::new(0) }
    }
}

impl Recorder {
    pub(crate) fn record(&self, time: Duration) {
        let micros = time.as_secs_f64() * 1e6;
        self.counts[((micros.log2() * 4.0).ceil() as usize).min(BUCKETS - 1)].fetch_add(1, Relaxed);
        self.sum_micros.fetch_add(micros as u64, Relaxed);
    }

    pub(super) fn read(&self) -> Histogram {
        let counts = self.counts.iter().map(|count| count.load(Relaxed)).collect();
        Histogram { counts, sum: Duration::from_micros(self.sum_micros.load(Relaxed)) }
    }
}

/// Durations, in buckets that are each about a fifth wider than the last.
#[derive(Clone)]
pub struct Histogram {
    counts: Vec<u64>,
    sum: Duration,
}

impl Histogram {
    pub(super) fn empty() -> Histogram {
        Histogram { counts: vec![0; BUCKETS], sum: Duration::ZERO }
    }

    /// What was recorded after an `earlier` reading.
    pub(super) fn since(&self, earlier: &Histogram) -> Histogram {
        let counts = self.counts.iter().zip(&earlier.counts).map(|(now, then)| now.saturating_sub(*then)).collect();
        Histogram { counts, sum: self.sum.saturating_sub(earlier.sum) }
    }

    fn plus(&self, other: &Histogram) -> Histogram {
        let counts = self.counts.iter().zip(&other.counts).map(|(one, other)| one + other).collect();
        Histogram { counts, sum: self.sum + other.sum }
    }

    /// How many durations were recorded.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their sum, with each rounded down to a microsecond.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The upper bound of the bucket in which `quantile`, from 0 to 1, falls. Zero if nothing was recorded.
    pub fn quantile(&self, quantile: f64) -> Duration {
        let rank = (self.count() as f64 * quantile.clamp(0.0, 1.0)).ceil() as u64;
        let mut seen = 0;
        let reached = self.buckets().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        reached.map_or(Duration::ZERO, |(bound, _)| bound)
    }

    /// The upper bound and count of each bucket that is not empty, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let bound = |index: usize| Duration::from_secs_f64((index as f64 / 4.0).exp2() / 1e6);
        self.counts
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0)
            .map(move |(index, count)| (bound(index), *count))
    }
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Histogram");
        fields.field("count", &self.count()).field("p50", &self.quantile(0.5)).field("p99", &self.quantile(0.99));
        fields.finish()
    }
}
