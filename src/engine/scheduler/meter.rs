//! A meter of how long requests take.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The meter's one word holds a count above these bits, and a sum of logarithms in them.
const SUM_BITS: u32 = 40;
const STEPS_PER_DOUBLING: f32 = 128.0;
const METER_OFF: u64 = u64::MAX;

/// Times the requests that were sent since it was last started.
pub(super) struct Meter {
    epoch: Instant,
    /// In microseconds from the epoch.
    began: AtomicU64,
    total: AtomicU64,
}

impl Meter {
    pub(super) fn new() -> Meter {
        Meter { epoch: Instant::now(), began: METER_OFF.into(), total: 0.into() }
    }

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
