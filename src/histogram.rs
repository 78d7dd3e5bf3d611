//! Durations, counted in buckets.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Four buckets for each doubling, from 1 µs to over an hour.
const BUCKETS: usize = 128;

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
    pub(crate) fn record<'a>(recorders: impl IntoIterator<Item = &'a Recorder>, time: Duration) {
        let micros = time.as_secs_f64() * 1e6;
        let bucket = ((micros.log2() * 4.0).ceil() as usize).min(BUCKETS - 1);
        for recorder in recorders {
            recorder.counts[bucket].fetch_add(1, Relaxed);
            recorder.sum_micros.fetch_add(micros as u64, Relaxed);
        }
    }

    pub(crate) fn read(&self) -> Histogram {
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
    pub(crate) fn empty() -> Histogram {
        Histogram { counts: vec![0; BUCKETS], sum: Duration::ZERO }
    }

    /// What was recorded after an `earlier` reading.
    pub(crate) fn since(&self, earlier: &Histogram) -> Histogram {
        let counts = self.counts.iter().zip(&earlier.counts).map(|(now, then)| now.saturating_sub(*then)).collect();
        Histogram { counts, sum: self.sum.saturating_sub(earlier.sum) }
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
