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
const CALM_AFTER: Duration = Duration::from_secs(2);
/// The limit stays this much above that on parts.
const BESIDE_PARTS: usize = 32;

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
}

struct State {
    size: usize,
    parts: usize,
    /// The size when nothing narrows it.
    wanted: usize,
    successes: usize,
    halved_at: Option<Instant>,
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
            state: Mutex::new(State { size, parts, wanted: size, successes: 0, halved_at: None }),
            queued: Notify::new(),
            adjustments: AtomicU64::new(0),
        })
    }

    /// A request sent at `sent_at` was throttled. Those sent before the last halving say nothing new.
    pub(crate) fn throttled(&self, sent_at: Instant) {
        let mut state = self.lock();
        if state.halved_at.is_none_or(|time| sent_at >= time) {
            (state.size, state.successes, state.halved_at) = (state.size.div_ceil(2), 0, Some(Instant::now()));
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

    /// Takes the tuner's sizes. While something narrows the limit, it only works its way towards them.
    pub(super) fn adjust(&self, requests: usize, parts: usize) {
        let mut state = self.lock();
        (state.wanted, state.parts) = (requests.max(parts + BESIDE_PARTS).min(self.scheduler.sockets()), parts);
        state.size = if state.is_calm() { state.wanted } else { state.wanted.min(state.size) };
        self.adjustments.fetch_add(1, Relaxed);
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
        self.halved_at.is_none_or(|time| time.elapsed() > CALM_AFTER)
    }
}

impl Drop for ConcurrencyLimit {
    fn drop(&mut self) {
        self.scheduler.give_back(|state| drop(state.requests.endpoints.remove(self.endpoint)));
    }
}
