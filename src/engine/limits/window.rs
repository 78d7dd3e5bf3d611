//! How many requests may be under way. The window has the size that its tuner wants, halves when the server throttles,
//! and grows back with success.
//!
//! Requests queue in order, and a transfer queues one part at a time, so a small request waits behind at most one
//! part of each large one. In a window that tunes itself, parts also have a lower limit, which leaves room for others.

use super::lanes::Lanes;
use super::tuner::{PARTS, REQUESTS};
use crate::endpoint::PathLease;
use futures_util::future::{Either, select};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// With no throttling for this long, the window grows fast again, and tuning and hedging go on.
const CALM_AFTER: Duration = Duration::from_secs(2);
/// The window stays this much wider than the limit on parts.
const BESIDE_PARTS: usize = 32;

pub(crate) struct Window {
    pub(super) requests: Lanes,
    /// `None` in a fixed window.
    pub(super) parts: Option<Lanes>,
    full_size: usize,
    /// Lets requests skip the lock while throttling has left no mark.
    narrowed: AtomicBool,
    state: Mutex<State>,
    /// Wakes the tuner, which has nothing to do while nobody waits.
    pub(super) queued: Notify,
    adjustments: AtomicU64,
}

struct State {
    /// The size when nothing throttles.
    wanted: usize,
    successes: usize,
    halved_at: Option<Instant>,
}

/// The right to have one request under way.
pub(crate) struct RequestPermit {
    window: Arc<Window>,
    part: Option<Box<PartTurn>>,
    /// The path that a part was launched for, until its first attempt takes it.
    pub(crate) path: Option<Box<PathLease>>,
}

/// The one part that a transfer may have beyond the limit on parts, so that other transfers can never starve it.
#[derive(Default)]
pub(crate) struct OwnPart(OnceLock<Arc<Semaphore>>);

enum PartTurn {
    Shared(Arc<Window>),
    Own { _permit: OwnedSemaphorePermit },
}

impl Window {
    pub(crate) fn new(full_size: usize, self_tuning: bool) -> Arc<Window> {
        let wanted = if self_tuning { REQUESTS.first.min(full_size) } else { full_size };
        Arc::new(Window {
            requests: Lanes::new(wanted),
            parts: (self_tuning && full_size > PARTS.first).then(|| Lanes::new(PARTS.first)),
            full_size,
            narrowed: AtomicBool::new(false),
            state: Mutex::new(State { wanted, successes: 0, halved_at: None }),
            queued: Notify::new(),
            adjustments: AtomicU64::new(0),
        })
    }

    pub(crate) fn try_enter(self: &Arc<Window>) -> Option<RequestPermit> {
        self.requests.try_take().then(|| self.permit())
    }

    pub(crate) async fn enter(self: &Arc<Window>) -> RequestPermit {
        self.requests.take(|| self.queued.notify_one()).await;
        self.permit()
    }

    /// Enters for one of the parts of a transfer.
    pub(crate) async fn enter_as_part(self: &Arc<Window>, own: &OwnPart) -> RequestPermit {
        let mut turn = None;
        if let Some(parts) = &self.parts {
            let own = Arc::clone(own.0.get_or_init(|| Arc::new(Semaphore::new(1)))).acquire_owned();
            turn = Some(Box::new(match select(pin!(own), pin!(parts.take(|| self.queued.notify_one()))).await {
                Either::Left((permit, _)) => PartTurn::Own { _permit: permit.expect("it is never closed") },
                Either::Right(_) => PartTurn::Shared(Arc::clone(self)),
            }));
        }
        let mut permit = match self.try_enter() {
            Some(permit) => permit,
            None => self.enter().await,
        };
        permit.part = turn;
        permit
    }

    /// Enters ahead of the queue, unless the window is at its full size.
    pub(crate) async fn enter_as_hedge(self: &Arc<Window>) -> RequestPermit {
        let borrow = || {
            let _resizing = self.lock();
            self.requests.try_borrow(self.full_size)
        };
        if self.requests.try_take() || borrow() { self.permit() } else { self.enter().await }
    }

    /// A request sent at `sent_at` was throttled. Those sent before the last halving say nothing new.
    pub(crate) fn throttled(&self, sent_at: Instant) {
        let mut state = self.lock();
        if state.halved_at.is_some_and(|time| sent_at < time) {
            return;
        }
        self.narrowed.store(true, Relaxed);
        self.requests.resize(self.requests.size().div_ceil(2));
        (state.successes, state.halved_at) = (0, Some(Instant::now()));
    }

    /// A request that was sent in `permit` at `sent_at` has had the whole of its reply.
    pub(crate) fn succeeded(&self, permit: Option<&RequestPermit>, sent_at: Instant) {
        self.requests.meter.record(sent_at);
        if let (Some(parts), Some(RequestPermit { part: Some(_), .. })) = (&self.parts, permit) {
            parts.meter.record(sent_at);
        }
        if !self.narrowed.load(Relaxed) {
            return;
        }
        let (mut state, size) = (self.lock(), self.requests.size());
        state.successes += 1;
        if size < state.wanted && (state.is_calm() || state.successes >= size) {
            self.requests.resize(size + 1);
            state.successes = 0;
        }
        self.narrowed.store(self.requests.size() < state.wanted, Relaxed);
    }

    /// Takes the tuner's sizes. While the server throttles, the window only works its way towards them.
    pub(super) fn adjust(&self, requests: usize, parts: usize) {
        let mut state = self.lock();
        state.wanted = requests.max(parts + BESIDE_PARTS).min(self.full_size);
        self.requests.resize(if state.is_calm() { state.wanted } else { state.wanted.min(self.requests.size()) });
        self.narrowed.store(self.requests.size() < state.wanted, Relaxed);
        self.parts.iter().for_each(|lanes| lanes.resize(parts));
        self.adjustments.fetch_add(1, Relaxed);
    }

    pub(crate) fn is_throttled(&self) -> bool {
        !self.lock().is_calm()
    }

    pub(crate) fn full_size(&self) -> usize {
        self.full_size
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.requests.waiting() > 0
    }

    /// The present size, the requests under way, and those that wait.
    pub(crate) fn gauges(&self) -> (usize, usize, usize) {
        let _resizing = self.lock();
        let waiting = self.requests.waiting() + self.parts.as_ref().map_or(0, Lanes::waiting);
        (self.requests.size(), self.requests.in_use(), waiting)
    }

    pub(crate) fn parts_size(&self) -> usize {
        self.parts.as_ref().map_or(usize::MAX, Lanes::size).min(self.requests.size())
    }

    pub(crate) fn adjustments(&self) -> u64 {
        self.adjustments.load(Relaxed)
    }

    fn permit(self: &Arc<Window>) -> RequestPermit {
        RequestPermit { window: Arc::clone(self), part: None, path: None }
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

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.window.requests.give(1);
    }
}

impl Drop for PartTurn {
    fn drop(&mut self) {
        if let PartTurn::Shared(window) = self {
            window.parts.iter().for_each(|parts| parts.give(1));
        }
    }
}
