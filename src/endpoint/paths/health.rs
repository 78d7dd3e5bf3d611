//! What is known of one link: whether it works, and what it delivers. Time is a parameter.

use std::time::{Duration, Instant};

const REST_FIRST: Duration = Duration::from_secs(1);
const REST_MAX: Duration = Duration::from_secs(30);
const SLIGHT_FAULTS_IN_A_ROW_MAX: u32 = 3;
/// The time of a smaller request is latency, and says nothing of the rate.
const SAMPLE_MIN_BYTES: u64 = 64 << 10;
/// What the earlier samples still count for, after each new one.
const DECAY: f64 = 0.875;

/// How much a failure says against a link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Sound links have these too: a cut connection, or an internal error.
    Slight,
    /// No connection, or silence.
    Grave,
}

/// Sound, then set aside for a rest, then on trial with one request. A trial that fails doubles the rest.
#[derive(Default)]
pub(super) struct Health {
    rest: Option<Rest>,
    slight_faults: u32,
    /// Changes with each rest, since a request that began before it tells nothing new.
    pub(super) epoch: u32,
}

struct Rest {
    until: Instant,
    length: Duration,
}

impl Health {
    pub(super) fn is_sound(&self) -> bool {
        self.rest.is_none()
    }

    pub(super) fn is_due_for_trial(&self, now: Instant) -> bool {
        self.rest.as_ref().is_some_and(|rest| rest.until <= now)
    }

    /// Returns whether this failure has set the link aside.
    pub(super) fn failed(&mut self, fault: Fault, trial: bool, now: Instant) -> bool {
        self.slight_faults += 1;
        let length = match &self.rest {
            None if fault == Fault::Slight && self.slight_faults < SLIGHT_FAULTS_IN_A_ROW_MAX => return false,
            None => REST_FIRST,
            Some(rest) if trial => REST_MAX.min(rest.length * 2),
            // It was used for want of a better one, which an outage of the whole store must not be held against.
            Some(_) => return false,
        };
        self.epoch = self.epoch.wrapping_add(1);
        self.rest.replace(Rest { until: now + length, length }).is_none()
    }

    /// Returns whether this success has brought the link back.
    pub(super) fn succeeded(&mut self) -> bool {
        self.slight_faults = 0;
        self.rest.take().is_some()
    }
}

/// The rate of a link whose requests share it. With n under way, each is charged 1/n of the time, so that one
/// finished request tells the whole link's rate.
pub(super) struct Delivery {
    pub(super) in_use: u32,
    /// The seconds that a request would have been charged, had it run all along.
    charged: f64,
    charged_at: Instant,
    bytes: f64,
    seconds: f64,
}

impl Delivery {
    pub(super) fn new(now: Instant) -> Delivery {
        Delivery { in_use: 0, charged: 0.0, charged_at: now, bytes: 0.0, seconds: 0.0 }
    }

    /// Returns the mark to give to [`Delivery::end`].
    pub(super) fn begin(&mut self, now: Instant) -> f64 {
        self.advance(now);
        self.in_use += 1;
        self.charged
    }

    pub(super) fn end(&mut self, mark: f64, delivered: u64, now: Instant) {
        self.advance(now);
        self.in_use -= 1;
        if delivered >= SAMPLE_MIN_BYTES {
            self.bytes = self.bytes * DECAY + delivered as f64;
            self.seconds = self.seconds * DECAY + (self.charged - mark);
        }
    }

    /// In bytes a second, once there is a sample.
    pub(super) fn rate(&self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.bytes / self.seconds)
    }

    fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(std::mem::replace(&mut self.charged_at, now));
        self.charged += elapsed.as_secs_f64() / f64::from(self.in_use.max(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn failed_trials_double_the_rest_up_to_its_limit() {
        let (mut health, mut now) = (Health::default(), Instant::now());
        assert!(health.failed(Fault::Grave, false, now));
        for seconds in [1, 2, 4, 8, 16, 30, 30] {
            health.failed(Fault::Grave, false, now);
            now += seconds * SECOND;
            assert!(!health.is_due_for_trial(now - SECOND / 10) && health.is_due_for_trial(now), "{seconds}");
            health.failed(Fault::Slight, true, now);
        }
        assert!(health.succeeded() && health.is_sound());
    }

    #[test]
    fn slight_faults_count_only_in_a_row() {
        let (mut health, now) = (Health::default(), Instant::now());
        for _ in 0..3 {
            health.succeeded();
            assert!(!health.failed(Fault::Slight, false, now) && !health.failed(Fault::Slight, false, now));
        }
        assert!(health.failed(Fault::Slight, false, now));
    }

    #[test]
    fn one_request_of_four_tells_the_links_rate() {
        let start = Instant::now();
        let mut delivery = Delivery::new(start);
        let marks = [(); 4].map(|()| delivery.begin(start));
        delivery.end(marks[0], 1 << 20, start + 2 * SECOND);
        assert_eq!(delivery.rate(), Some(f64::from(2 << 20)));
    }
}
