//! When to let replies pile up. Going to sleep and being woken costs about as much as a small request, so a loop that
//! waits only for many replies pauses for a small share of their usual time, and then takes several at once.

use std::time::Duration;

/// A pause is this many times shorter than the usual wait for a reply.
const PAUSES_PER_WAIT: u32 = 32;
/// With fewer, a pause would gather less than two.
const AWAITED_MIN: usize = 2 * PAUSES_PER_WAIT as usize;
/// The kernel's timers are about this coarse.
const PAUSE_MIN: Duration = Duration::from_micros(50);
const PAUSE_MAX: Duration = Duration::from_millis(1);
/// About how many of the latest replies make up the usual wait.
const REMEMBERED: u32 = 32;

/// What a loop's unfinished operations are waiting for.
#[derive(Default)]
pub(super) struct Gather {
    pub(super) replies: usize,
    /// A pause would hold these up: bodies, sends and devices, for example.
    pub(super) others: usize,
    usual_wait: Duration,
}

impl Gather {
    pub(super) fn reply_came(&mut self, waited: Duration) {
        self.replies -= 1;
        // One very late reply must not slow down those after it.
        let waited = waited.min(2 * PAUSES_PER_WAIT * PAUSE_MAX);
        self.usual_wait = (self.usual_wait * (REMEMBERED - 1) + waited) / REMEMBERED;
    }

    pub(super) fn pause(&self) -> Option<Duration> {
        let pause = (self.usual_wait / PAUSES_PER_WAIT).min(PAUSE_MAX);
        (self.others == 0 && self.replies >= AWAITED_MIN && pause >= PAUSE_MIN).then_some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(waits: impl IntoIterator<Item = Duration>) -> Gather {
        let mut gather = Gather { replies: 10_000, ..Gather::default() };
        waits.into_iter().for_each(|waited| gather.reply_came(waited));
        gather
    }

    #[test]
    fn a_pause_is_a_small_share_of_the_usual_wait() {
        let pause = |millis| after([Duration::from_millis(millis); 500]).pause().map(|pause| pause.as_micros());
        assert_eq!([pause(1), pause(8), pause(5000)], [None, Some(249), Some(1000)]);
    }

    #[test]
    fn one_late_reply_is_soon_forgotten() {
        let quick = [Duration::from_millis(1); 20];
        assert_eq!(after([Duration::from_secs(900)].into_iter().chain(quick).chain(quick)).pause(), None);
    }

    #[test]
    fn few_replies_or_other_work_are_never_held_up() {
        let slow = || after([Duration::from_millis(30); 500]);
        assert!(Gather { replies: 64, ..slow() }.pause().is_some());
        assert_eq!(Gather { replies: 63, ..slow() }.pause(), None);
        assert_eq!(Gather { others: 1, ..slow() }.pause(), None);
    }
}
