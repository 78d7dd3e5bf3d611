//! Finds the fewest permits that give the full rate, by trying other sizes. It has no clock and does no I/O.
//!
//! A round lasts until as many requests as there are permits have begun and ended in it. Its rate is the permits in use
//! over the time that a request took (Little's law), which needs no more than one wave of requests to be exact.

use std::time::Duration;

/// The limit on all requests. One that starts wide lets a short burst through in one round trip.
pub(super) const REQUESTS: Bounds = Bounds { least: 128, first: 256, unmeasured: 256, frees_a_stuck_queue: true };
/// The limit on parts. A few fill loopback, and S3 needs dozens.
pub(super) const PARTS: Bounds = Bounds { least: 4, first: 8, unmeasured: 32, frees_a_stuck_queue: false };

const ROUND_MIN: Duration = Duration::from_millis(25);
/// A queue that has stood still for this long is behind requests that are slow, not behind work.
const STUCK_AFTER: Duration = Duration::from_millis(200);
/// Demand that has been gone for this long is not merely between two waves.
const SLACK_AFTER: Duration = Duration::from_millis(25);
const ROUNDS_BETWEEN_TRIALS: u32 = 6;
/// Ring threads as busy as this have no use for more connections.
const BUSY_FULL: f64 = 0.9;
/// Below this, they have time for twice the work, or nearly.
const BUSY_LIGHT: f64 = 0.6;
/// More permits are wanted if there was a queue for this share of a round.
const QUEUED_MIN: f64 = 0.25;
/// A wider trial goes on widening if the rate grew by at least this power of the permits.
const STEEP: f64 = 0.6;
/// A smaller gain is noise.
const GAIN_MIN: f64 = 1.05;
/// A narrower trial stands if it keeps this share of the rate. Any stricter, and noise walks the size upwards.
const KEPT_MIN: f64 = 0.95;

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    least: usize,
    pub(super) first: usize,
    /// Until the first round has ended, it opens this far on the strength of idle ring threads alone.
    unmeasured: usize,
    frees_a_stuck_queue: bool,
}

/// What one look at the permits showed.
#[derive(Clone, Copy)]
pub(super) struct Look {
    pub(super) since_last: Duration,
    pub(super) in_use: usize,
    pub(super) has_queue: bool,
    pub(super) queue_moved: bool,
    /// The share of the time since the last look for which the ring threads ran.
    pub(super) busy: f64,
    /// The requests that began and ended in this round, and their typical time.
    pub(super) finished: usize,
    pub(super) seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Next {
    SameRound,
    NewRound,
    /// There is nothing to measure until somebody waits.
    Pause,
}

pub(super) struct Tuner {
    bounds: Bounds,
    most: usize,
    size: usize,
    /// How things were before the size that is on trial.
    before: Option<Measured>,
    round: Round,
    measured_once: bool,
    rounds_to_rest: u32,
    widen_next: bool,
    stuck_for: Duration,
    slack_for: Duration,
}

/// Sums over time, in seconds.
#[derive(Default)]
struct Round {
    time: f64,
    in_use: f64,
    busy: f64,
    queued: f64,
}

#[derive(Clone, Copy)]
struct Measured {
    size: usize,
    in_use: f64,
    rate: f64,
}

impl Tuner {
    pub(super) fn new(bounds: Bounds, most: usize) -> Tuner {
        Tuner {
            bounds,
            most,
            size: bounds.first.min(most),
            before: None,
            round: Round::default(),
            measured_once: false,
            rounds_to_rest: 0,
            widen_next: true,
            stuck_for: Duration::ZERO,
            slack_for: Duration::ZERO,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn observe(&mut self, look: Look) -> Next {
        let in_demand = look.has_queue || self.before.is_some_and(|before| look.in_use > before.size);
        let stuck = look.has_queue && !look.queue_moved && look.busy < BUSY_FULL;
        self.slack_for = if in_demand { Duration::ZERO } else { self.slack_for + look.since_last };
        self.stuck_for = if stuck { self.stuck_for + look.since_last } else { Duration::ZERO };
        if !in_demand && (self.slack_for >= SLACK_AFTER || self.round.time == 0.0 && self.before.is_none()) {
            return self.pause();
        }
        let opening = !self.measured_once && self.size < self.bounds.unmeasured && look.busy < BUSY_LIGHT;
        let freeing = self.bounds.frees_a_stuck_queue && self.stuck_for >= STUCK_AFTER;
        if look.has_queue && (opening || freeing) {
            (self.before, self.stuck_for) = (None, Duration::ZERO);
            return self.begin_round(2.0 * self.size as f64);
        }
        let step = look.since_last.as_secs_f64();
        self.round.time += step;
        self.round.in_use += step * look.in_use as f64;
        self.round.busy += step * look.busy;
        self.round.queued += step * f64::from(look.has_queue);
        let in_use = self.round.in_use / self.round.time;
        if self.round.time < ROUND_MIN.as_secs_f64() || (look.finished as f64) < in_use.max(1.0) {
            return Next::SameRound;
        }
        self.measured_once = true;
        let Round { time, busy, queued, .. } = self.round;
        let can_widen = self.size < self.most && queued / time > QUEUED_MIN && busy / time < BUSY_FULL;
        let size = self.choose(Measured { size: self.size, in_use, rate: in_use / look.seconds }, can_widen);
        self.begin_round(size)
    }

    /// Ends the round with no verdict, and so takes back a size that was on trial.
    pub(super) fn pause(&mut self) -> Next {
        let size = self.before.take().map_or(self.size, |before| before.size);
        self.begin_round(size as f64);
        Next::Pause
    }

    /// The size for the next round.
    fn choose(&mut self, now: Measured, can_widen: bool) -> f64 {
        let (size, can_narrow) = (now.size as f64, now.size > self.bounds.least);
        let Some(before) = self.before.take() else {
            if self.rounds_to_rest > 0 {
                self.rounds_to_rest -= 1;
                return size;
            }
            let widen = can_widen && (self.widen_next || !can_narrow);
            return match (widen, can_narrow) {
                (true, _) if now.size <= self.bounds.unmeasured && self.widen_next => self.trial(now, 2.0),
                (true, _) => self.trial(now, 1.5),
                (false, true) => self.trial(now, 0.75),
                (false, false) => size,
            };
        };
        let (gain, old) = (now.rate / before.rate, before.size as f64);
        (self.rounds_to_rest, self.widen_next) = (ROUNDS_BETWEEN_TRIALS, now.size < before.size);
        if now.size < before.size {
            return match gain >= KEPT_MIN {
                true if can_narrow => self.trial(now, 0.75),
                true => size,
                false => old,
            };
        }
        match gain >= (now.in_use / before.in_use).powf(STEEP).max(GAIN_MIN) {
            true if can_widen => self.trial(now, 2.0),
            true => size,
            // The rate levels off at about `old * gain` permits, and a margin keeps it there.
            false if gain >= GAIN_MIN => size.min(old * gain * gain),
            false => old,
        }
    }

    fn trial(&mut self, now: Measured, factor: f64) -> f64 {
        self.before = Some(now);
        now.size as f64 * factor
    }

    fn begin_round(&mut self, size: f64) -> Next {
        self.size = (size as usize).max(self.bounds.least).min(self.most);
        self.round = Round::default();
        Next::NewRound
    }
}
