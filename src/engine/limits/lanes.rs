//! A first-come queue for a number of places that can change, and a meter of how long they are held.

use super::Counted;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// The meter's one word holds a count above these bits, and a sum of logarithms in them.
const SUM_BITS: u32 = 40;
const STEPS_PER_DOUBLING: f32 = 128.0;
const METER_OFF: u64 = u64::MAX;

/// Taking and giving back need no lock. Whoever resizes or borrows must hold the window's.
pub(super) struct Lanes {
    free: Semaphore,
    size: AtomicUsize,
    /// Lanes in use that go away when they are given up.
    surplus: AtomicUsize,
    waiting: AtomicUsize,
    /// Waits that have ended, as a sign that the queue moves.
    served: AtomicU64,
    pub(super) meter: Meter,
}

impl Lanes {
    pub(super) fn new(size: usize) -> Lanes {
        Lanes {
            free: Semaphore::new(size),
            size: size.into(),
            surplus: 0.into(),
            waiting: 0.into(),
            served: 0.into(),
            meter: Meter { epoch: Instant::now(), began: METER_OFF.into(), total: 0.into() },
        }
    }

    pub(super) fn try_take(&self) -> bool {
        self.free.try_acquire().map(|permit| permit.forget()).is_ok()
    }

    /// Calls `first_in_line` if nobody was waiting before.
    pub(super) async fn take(&self, first_in_line: impl FnOnce()) {
        let (_waiting, ahead) = Counted::behind(&self.waiting);
        if ahead == 0 {
            first_in_line();
        }
        self.free.acquire().await.expect("it is never closed").forget();
        self.served.fetch_add(1, Relaxed);
    }

    /// Takes a permit beyond the size, unless that would make more than `most`. The next one given up pays for it.
    pub(super) fn try_borrow(&self, most: usize) -> bool {
        self.surplus.fetch_update(Relaxed, Relaxed, |lent| (self.size() + lent < most).then_some(lent + 1)).is_ok()
    }

    pub(super) fn give(&self, count: usize) {
        let lessen = |surplus: usize| (surplus > 0).then(|| surplus.saturating_sub(count));
        self.free.add_permits(count.saturating_sub(self.surplus.fetch_update(Relaxed, Relaxed, lessen).unwrap_or(0)));
    }

    pub(super) fn resize(&self, size: usize) {
        let before = self.size.swap(size, Relaxed);
        let removed = before.saturating_sub(size);
        self.surplus.fetch_add(removed - self.free.forget_permits(removed), Relaxed);
        self.give(size.saturating_sub(before));
    }

    pub(super) fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    pub(super) fn in_use(&self) -> usize {
        (self.size() + self.surplus.load(Relaxed)).saturating_sub(self.free.available_permits())
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.load(Relaxed)
    }

    pub(super) fn served(&self) -> u64 {
        self.served.load(Relaxed)
    }
}

/// Times the requests that were sent since it was last started.
pub(super) struct Meter {
    epoch: Instant,
    /// In microseconds from the epoch.
    began: AtomicU64,
    total: AtomicU64,
}

impl Meter {
    pub(super) fn start(&self) {
        self.began.store(self.epoch.elapsed().as_micros() as u64, Relaxed);
        self.total.store(0, Relaxed);
    }

    pub(super) fn stop(&self) {
        self.began.store(METER_OFF, Relaxed);
        self.total.store(0, Relaxed);
    }

    pub(super) fn record(&self, sent_at: Instant) {
        let began = self.began.load(Relaxed);
        if began != METER_OFF && sent_at >= self.epoch + Duration::from_micros(began) {
            let steps = (sent_at.elapsed().as_secs_f32() * 1e6).log2() * STEPS_PER_DOUBLING;
            self.total.fetch_add((1 << SUM_BITS) + steps as u64, Relaxed);
        }
    }

    /// How many have finished, and the geometric mean of their seconds, which a few stragglers hardly move.
    pub(super) fn read(&self) -> (usize, f64) {
        let total = self.total.load(Relaxed);
        let (count, steps) = (total >> SUM_BITS, total & ((1 << SUM_BITS) - 1));
        (count as usize, (steps as f64 / count.max(1) as f64 / f64::from(STEPS_PER_DOUBLING)).exp2() / 1e6)
    }
}
