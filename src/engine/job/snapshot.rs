//! The counters and gauges of a client, for an operator.

use super::tenant::Tenant;
use crate::endpoint::LinkStats;
use crate::histogram::Histogram;
use objring_runtime::RingStats;
use std::sync::atomic::Ordering::Relaxed;

/// A client's state at one moment. Counters run from its start, and cover all clients that share its threads.
/// The retry budget and the `window` figures are those of its own endpoint.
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
    /// Open replies that wait for their caller, as those of slow readers do. They hold only a socket.
    pub requests_suspended: usize,
    /// Requests that wait for a permit.
    pub requests_waiting: usize,
    /// Attempts after a request's first.
    pub retries: u64,
    /// Replies that asked for fewer requests: 503 and 429.
    pub throttled: u64,
    /// Requests that were sent because another was slow.
    pub hedges: u64,
    /// Those among them that were answered first, or that took over a crawling body.
    pub hedges_won: u64,
    /// The retries that the endpoint's budget still allows.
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
    /// Object bytes received, counted as each chunk or part ends.
    pub bytes_received: u64,
    /// Object bytes sent, counted as each part ends.
    pub bytes_sent: u64,
    /// Bytes that the kernel sent from their own pages, with no copy.
    pub zero_copy_bytes: u64,
    /// Connections that went back to plain sends, as the kernel copied after all or locked memory ran out.
    pub zero_copy_fallbacks: u64,
    /// The sum of [`Report::copied_bytes`](crate::Report::copied_bytes) over the calls that have ended.
    pub bytes_copied: u64,
    /// Bytes that count against the memory limit.
    pub memory_used: u64,
    /// Those among them that wait for the caller: unread results and chunks, and writers' unfinished parts.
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
    /// How long successful requests took from their permit to the head of their reply.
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
        let (engine, counters) = (&self.engine, &self.engine.counters);
        let gauges = self.unless_forked(|| engine.scheduler.gauges());
        let (window, window_parts, window_adjustments) = self.unless_forked(|| self.endpoint.limit.gauges());
        let (connections, connections_idle, connections_opened) = self.unless_forked(|| engine.pool.counts());
        let (nics, endpoints) =
            self.unless_forked(|| self.sender.paths().map(|paths| paths.stats()).unwrap_or_default());
        Snapshot {
            calls: counters.calls.load(Relaxed),
            failed_calls: counters.failed_calls.load(Relaxed),
            calls_active: engine.activity.count(),
            calls_waiting: counters.calls_waiting.load(Relaxed),
            requests_active: gauges.requests_active,
            requests_suspended: gauges.requests_suspended,
            requests_waiting: gauges.requests_waiting,
            retries: counters.retries.load(Relaxed),
            throttled: counters.throttled.load(Relaxed),
            hedges: counters.hedges.load(Relaxed),
            hedges_won: counters.hedges_won.load(Relaxed),
            retry_budget: self.endpoint.budget.retries_left(),
            window,
            window_limit: engine.scheduler.sockets(),
            window_parts,
            window_adjustments,
            connections,
            connections_idle,
            connections_peak: engine.pool.peak(),
            connections_opened,
            bytes_received: counters.bytes_received.load(Relaxed),
            bytes_sent: counters.bytes_sent.load(Relaxed),
            zero_copy_bytes: engine.pool.sockets.zero_copy_bytes.load(Relaxed),
            zero_copy_fallbacks: engine.pool.sockets.zero_copy_fallbacks.load(Relaxed),
            bytes_copied: counters.bytes_copied.load(Relaxed),
            memory_used: gauges.memory_used,
            memory_parked: gauges.memory_parked,
            memory_peak: gauges.memory_peak,
            memory_limit: engine.scheduler.memory_limit(),
            memory_waiting: gauges.memory_waiting,
            buffer_bytes: objring_runtime::pool::bytes_in_use(),
            call_latency: counters.call_latency.read(),
            first_byte_latency: counters.first_byte_latency.read(),
            rings: engine.rings.iter().map(|ring| ring.handle().stats()).collect(),
            nics,
            endpoints,
            rdma_devices: self.unless_forked(|| self.rdma().map(|rdma| rdma.sender.stats()).unwrap_or_default()),
        }
    }

    /// In a child, a lock may be held by a thread that is not there.
    fn unless_forked<T: Default>(&self, read_under_lock: impl FnOnce() -> T) -> T {
        if self.engine.process.has_forked() { T::default() } else { read_under_lock() }
    }
}
