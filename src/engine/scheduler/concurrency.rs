//! How many requests one endpoint may have under way. The limit is what its tuner wants, halves when the server
//! throttles or the way to it is congested, and grows back with success.

use super::meter::Meter;
use super::shared::Scheduler;
use super::tuner::{PARTS, REQUESTS};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// This long after the last halving, the limit grows fast again, and tuning and hedging go on.
const CALM_AFTER_THROTTLING: Duration = Duration::from_secs(2);
/// On a slow link a request takes seconds to show that there are too many.
const CALM_AFTER_CONGESTION: Duration = Duration::from_secs(10);
/// Congestion is signs of it with fewer successes than this between them. One by itself is chance.
const SUCCESSES_BETWEEN_SIGNS_MAX: u64 = 8;
const CONGESTED_HALVING_PERIOD: Duration = Duration::from_millis(500);
/// So few fill a link that is congested, and no longer crowd each other out.
const CONGESTED_SIZE_MIN: usize = 8;
/// The limit stays this much above that on parts.
const BESIDE_PARTS: usize = 32;
const SMALL_MAX_BYTES: u64 = 128 << 10;
/// So many small transfers in so short a time are a load of their own.
const SMALL_LOAD: (u64, Duration) = (16, Duration::from_millis(500));

pub(crate) struct ConcurrencyLimit {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) endpoint: usize,
    pub(super) self_tuning: bool,
    /// Of all requests, and of parts.
    pub(super) meters: [Meter; 2],
    /// Lets requests skip the lock while nothing has narrowed it.
    narrowed: AtomicBool,
    state: Mutex<State>,
    /// Wakes the tuner, which has nothing to do while nobody waits.
    pub(super) queued: Notify,
    adjustments: AtomicU64,
    small_transfers: AtomicU64,
    /// When the last two loads of small transfers ended, the earlier first.
    small_loads: Mutex<[Option<Instant>; 2]>,
}

struct State {
    size: usize,
    parts: usize,
    /// The size when nothing narrows it.
    wanted: usize,
    successes: usize,
    halved_at: Option<Instant>,
    calm_at: Option<Instant>,
    /// The count of successes at the last sign of congestion.
    last_sign: Option<u64>,
}

impl ConcurrencyLimit {
    pub(crate) fn new(scheduler: Arc<Scheduler>, self_tuning: bool) -> Arc<ConcurrencyLimit> {
        let (most, self_tuning) = (scheduler.sockets(), self_tuning && scheduler.sockets() > PARTS.first);
        let (size, parts) = if self_tuning { (REQUESTS.first.min(most), PARTS.first) } else { (most, most) };
        let endpoint = scheduler.lock().requests.add_endpoint(size, parts);
        Arc::new(ConcurrencyLimit {
            scheduler,
            endpoint,
            self_tuning,
            meters: [Meter::new(), Meter::new()],
            narrowed: AtomicBool::new(false),
            state: Mutex::new(State {
                size,
                parts,
                wanted: size,
                successes: 0,
                halved_at: None,
                calm_at: None,
                last_sign: None,
            }),
            queued: Notify::new(),
            adjustments: AtomicU64::new(0),
            small_transfers: AtomicU64::new(0),
            small_loads: Mutex::default(),
        })
    }

    /// A request sent at `sent_at` was throttled. Those sent before the last halving say nothing new.
    pub(crate) fn throttled(&self, sent_at: Instant) {
        let mut state = self.lock();
        if state.halved_at.is_none_or(|time| sent_at >= time) {
            state.halve(1, CALM_AFTER_THROTTLING);
            self.apply(state);
        }
    }

    /// A request has timed out, or its packets stand in a queue. The endpoint has had this many `successes`.
    pub(crate) fn congested(&self, successes: u64) {
        let mut state = self.lock();
        let is_repeated =
            state.last_sign.replace(successes).is_some_and(|last| successes < last + SUCCESSES_BETWEEN_SIGNS_MAX);
        let is_due = state.halved_at.is_none_or(|time| time.elapsed() > CONGESTED_HALVING_PERIOD);
        if self.self_tuning && is_repeated && is_due {
            state.halve(CONGESTED_SIZE_MIN, CALM_AFTER_CONGESTION);
            self.apply(state);
        }
    }

    pub(super) fn succeeded(&self, is_part: bool, sent_at: Instant) {
        self.meters[..=usize::from(is_part)].iter().for_each(|meter| meter.record(sent_at));
        if !self.narrowed.load(Relaxed) {
            return;
        }
        let mut state = self.lock();
        state.successes += 1;
        if state.size < state.wanted && (state.is_calm() || state.successes >= state.size) {
            (state.size, state.successes) = (state.size + 1, 0);
            self.apply(state);
        }
    }

    /// A transfer of `len` bytes in all has ended.
    pub(crate) fn transferred(&self, len: u64) {
        if len <= SMALL_MAX_BYTES && self.small_transfers.fetch_add(1, Relaxed).is_multiple_of(SMALL_LOAD.0) {
            let mut loads = self.small_loads.lock().unwrap_or_else(PoisonError::into_inner);
            *loads = [loads[1], Some(Instant::now())];
        }
    }

    pub(super) fn has_small_requests(&self, now: Instant) -> bool {
        self.small_loads.lock().unwrap_or_else(PoisonError::into_inner)[0].is_some_and(|time| now < time + SMALL_LOAD.1)
    }

    /// Takes the tuner's sizes. While something narrows the limit, it only works its way towards them.
    pub(super) fn adjust(&self, requests: usize, parts: usize) {
        let mut state = self.lock();
        (state.wanted, state.parts) = (requests.max(parts + BESIDE_PARTS).min(self.scheduler.sockets()), parts);
        state.size = if state.is_calm() { state.wanted } else { state.wanted.min(state.size) };
        self.adjustments.fetch_add(1, Relaxed);
        self.apply(state);
    }

    #[cfg(test)]
    pub(crate) fn set(&self, size: usize, parts: usize) {
        let mut state = self.lock();
        (state.size, state.parts) = (size, parts);
        self.apply(state);
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        !self.lock().is_calm()
    }

    /// The limit on all requests, that on parts, and how often the tuner has changed them.
    pub(crate) fn gauges(&self) -> (usize, usize, u64) {
        let state = self.lock();
        (state.size, state.parts.min(state.size), self.adjustments.load(Relaxed))
    }

    fn apply(&self, state: MutexGuard<'_, State>) {
        self.narrowed.store(state.size < state.wanted, Relaxed);
        self.scheduler.update(move |shared| {
            let endpoint = &mut shared.requests.endpoints[self.endpoint];
            (endpoint.requests.limit, endpoint.parts.limit) = (state.size, state.parts);
            drop(state);
        });
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn is_calm(&self) -> bool {
        self.calm_at.is_none_or(|time| Instant::now() > time)
    }

    fn halve(&mut self, least: usize, calm_after: Duration) {
        let now = Instant::now();
        (self.size, self.successes) = (self.size.div_ceil(2).max(least).min(self.size), 0);
        (self.halved_at, self.calm_at) = (Some(now), self.calm_at.max(Some(now + calm_after)));
    }
}

impl Drop for ConcurrencyLimit {
    fn drop(&mut self) {
        self.scheduler.give_back(|state| drop(state.requests.endpoints.remove(self.endpoint)));
    }
}
