//! Hedging: a read that is slow is sent again on another connection. This file says when one is slow, and how many
//! may be hedged.

mod body;
mod head;

pub(super) use body::StragglerMonitor;
pub(super) use head::{if_overdue, is_hedgeable};

use super::snapshot::Histogram;
use super::{Call, Engine};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// Shorter waits are the noise of a busy machine, which a second request would only add to.
const DELAY_MIN: Duration = Duration::from_millis(50);
/// Each hedge is paid for by this many requests that succeeded before it.
const SUCCESSES_PER_HEDGE: u64 = 25;
const SAVED_HEDGES_MAX: u64 = 32;
/// The delay follows from the latest reads: once there are that many, from this number to twice as many.
const RECENT_READS: u64 = 200;

pub(crate) struct Hedging {
    delay_micros: AtomicU64,
    /// The times of all reads as they stood at two moments, the earlier first.
    marks: Mutex<[Histogram; 2]>,
    /// The client's successes up to this count have been spent.
    spent: AtomicU64,
    bodies: body::Paces,
}

impl Hedging {
    pub(crate) fn new() -> Hedging {
        Hedging {
            delay_micros: AtomicU64::new(DELAY_MIN.as_micros() as u64),
            marks: Mutex::new([Histogram::empty(), Histogram::empty()]),
            spent: AtomicU64::new(0),
            bodies: body::Paces::default(),
        }
    }

    /// How long a head may take before its request is looked at.
    pub(super) fn delay(&self) -> Duration {
        Duration::from_micros(self.delay_micros.load(Relaxed))
    }
}

impl Engine {
    /// Sets the delay to twice the time in which nine of ten recent reads had their heads.
    pub(super) fn learn_hedge_delay(&self) -> Duration {
        let mut marks = self.hedging.marks.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.counters.read_first_byte_latency.read();
        if now.count() >= marks[1].count() + RECENT_READS {
            marks[0] = std::mem::replace(&mut marks[1], now.clone());
        }
        let delay = DELAY_MIN.max(2 * now.since(&marks[0]).quantile(0.9));
        self.hedging.delay_micros.store(delay.as_micros() as u64, Relaxed);
        delay
    }

    fn may_hedge(&self) -> bool {
        self.after_one_more_hedge(self.hedging.spent.load(Relaxed)).is_some() && !self.window.is_throttled()
    }

    fn after_one_more_hedge(&self, spent: u64) -> Option<u64> {
        let earned = self.counters.successes.load(Relaxed);
        let lapsed = earned.saturating_sub(SAVED_HEDGES_MAX * SUCCESSES_PER_HEDGE);
        Some(spent.max(lapsed) + SUCCESSES_PER_HEDGE).filter(|spent| *spent <= earned)
    }
}

impl Call {
    /// Pays for a hedge and counts it, if one is allowed now.
    fn begin_hedge(&self) -> bool {
        let engine = self.engine();
        let pay = |spent| engine.after_one_more_hedge(spent);
        let allowed = engine.may_hedge() && engine.hedging.spent.fetch_update(Relaxed, Relaxed, pay).is_ok();
        if allowed {
            engine.counters.hedges.fetch_add(1, Relaxed);
            self.trace.update(|report| report.hedges += 1);
        }
        allowed
    }
}
