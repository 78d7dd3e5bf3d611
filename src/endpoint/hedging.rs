//! When a read from one server counts as slow, and how many such reads may be sent again.

use crate::histogram::{Histogram, Recorder};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// Shorter waits are the noise of a busy machine, which a second request would only add to.
const DELAY_MIN: Duration = Duration::from_millis(50);
/// Each hedge is paid for by this many requests that succeeded before it.
const SUCCESSES_PER_HEDGE: u64 = 25;
const SAVED_HEDGES_MAX: u64 = 32;
/// The delay follows from the latest reads: once there are that many, from this number to twice as many.
const RECENT_READS: u64 = 200;
const PEERS_MIN: usize = 3;
const PEERS_MAX: usize = 16;
/// A body crawls once it has had this many times what its peers needed for as many bytes.
const FAR_BEHIND: f32 = 4.0;
/// A much shorter body can arrive in one burst, at a pace that no long one keeps up.
const PEER_SHARE_MIN: f32 = 0.25;

pub(crate) struct Hedging {
    /// How long reads of objects have waited for their heads.
    pub(crate) latency: Recorder,
    delay_micros: AtomicU64,
    /// Those times as they stood at two moments, the earlier first.
    marks: Mutex<[Histogram; 2]>,
    /// The successes up to this count have been spent.
    spent: AtomicU64,
    /// The length of each of the latest bodies, and below it their seconds for each byte, as the bits of two `f32`.
    paces: [AtomicU64; PEERS_MAX],
    bodies: AtomicUsize,
}

impl Hedging {
    pub(crate) fn new() -> Hedging {
        Hedging {
            latency: Recorder::default(),
            delay_micros: AtomicU64::new(DELAY_MIN.as_micros() as u64),
            marks: Mutex::new([Histogram::empty(), Histogram::empty()]),
            spent: AtomicU64::new(0),
            paces: Default::default(),
            bodies: AtomicUsize::new(0),
        }
    }

    /// How long a head may take before its request is looked at.
    pub(crate) fn delay(&self) -> Duration {
        Duration::from_micros(self.delay_micros.load(Relaxed))
    }

    /// Sets the delay to twice the time in which nine of ten recent reads had their heads.
    pub(crate) fn learn_delay(&self) -> Duration {
        let (mut marks, now) = (self.marks.lock().unwrap_or_else(PoisonError::into_inner), self.latency.read());
        if now.count() >= marks[1].count() + RECENT_READS {
            marks[0] = std::mem::replace(&mut marks[1], now.clone());
        }
        let delay = DELAY_MIN.max(2 * now.since(&marks[0]).quantile(0.9));
        self.delay_micros.store(delay.as_micros() as u64, Relaxed);
        delay
    }

    pub(crate) fn can_afford(&self, successes: u64) -> bool {
        after_one_more(self.spent.load(Relaxed), successes).is_some()
    }

    pub(crate) fn try_spend(&self, successes: u64) -> bool {
        self.spent.fetch_update(Relaxed, Relaxed, |spent| after_one_more(spent, successes)).is_ok()
    }

    /// How many bodies have been timed.
    pub(crate) fn bodies(&self) -> usize {
        self.bodies.load(Relaxed)
    }

    pub(crate) fn record_body(&self, len: usize, time: Duration) {
        let both = u64::from((len as f32).to_bits()) << 32 | u64::from((time.as_secs_f32() / len as f32).to_bits());
        self.paces[self.bodies.fetch_add(1, Relaxed) % PEERS_MAX].store(both, Relaxed);
    }

    /// Whether `len` bytes that have `taken` so long are far behind the bodies after the first `earlier`.
    pub(crate) fn is_crawling(&self, len: usize, taken: Duration, earlier: usize) -> bool {
        let latest = (earlier..self.bodies()).rev().take(PEERS_MAX).map(|at| self.paces[at % PEERS_MAX].load(Relaxed));
        let alike = |both: &u64| f32::from_bits((both >> 32) as u32) >= PEER_SHARE_MIN * len as f32;
        let mut peers: Vec<f32> = latest.filter(alike).map(|both| f32::from_bits(both as u32)).collect();
        peers.sort_by(f32::total_cmp);
        // The delay stands for what a new request costs.
        let taken = taken.saturating_sub(self.delay()).as_secs_f32();
        peers.len() >= PEERS_MIN && taken > FAR_BEHIND * peers[peers.len() / 2] * len as f32
    }
}

fn after_one_more(spent: u64, earned: u64) -> Option<u64> {
    let lapsed = earned.saturating_sub(SAVED_HEDGES_MAX * SUCCESSES_PER_HEDGE);
    Some(spent.max(lapsed) + SUCCESSES_PER_HEDGE).filter(|spent| *spent <= earned)
}
