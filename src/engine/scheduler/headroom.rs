//! Keeps parts from taking all of the CPU while small requests run beside them. It has no clock and does no I/O.
//!
//! How late a ring wakes is what a small request loses at each of its steps. It says nothing of the server, whose
//! delays vary too much to steer by.

use super::tuner::PARTS;
use std::time::Duration;

const LATE: Duration = Duration::from_millis(1);
const PUNCTUAL_LOOKS_PER_PART: u32 = 6;

pub(super) struct Headroom {
    parts_max: usize,
    punctual_looks: u32,
}

impl Headroom {
    pub(super) fn new() -> Headroom {
        Headroom { parts_max: PARTS.first, punctual_looks: 0 }
    }

    /// Takes one look, for which the ring woke `late`, and gives the most parts that may run.
    pub(super) fn observe(&mut self, beside_small: bool, parts: usize, late: Duration) -> usize {
        if !beside_small {
            self.parts_max = parts.max(PARTS.first);
            return usize::MAX;
        }
        if late > LATE {
            (self.parts_max, self.punctual_looks) = ((self.parts_max - self.parts_max / 4).max(PARTS.first), 0);
        } else if parts == self.parts_max {
            self.punctual_looks += 1;
            self.parts_max += usize::from(self.punctual_looks.is_multiple_of(PUNCTUAL_LOOKS_PER_PART));
        }
        self.parts_max
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limits over ten seconds, on rings that are late from `saturated_from` parts on.
    fn limits(beside_small: bool, saturated_from: usize) -> Vec<usize> {
        let (mut headroom, mut parts) = (Headroom::new(), PARTS.first);
        let look = |_| {
            parts = headroom.observe(beside_small, parts, LATE * if parts < saturated_from { 0 } else { 3 }).min(100);
            parts
        };
        (0..2000).map(look).collect()
    }

    #[test]
    fn parts_stay_just_under_what_makes_the_rings_late() {
        assert!(limits(true, 24)[200..].iter().all(|parts| (18..=24).contains(parts)));
        assert!(limits(true, 1).iter().all(|parts| *parts == PARTS.first));
    }

    #[test]
    fn punctual_rings_or_no_small_requests_leave_them_free() {
        assert_eq!(limits(true, usize::MAX)[600], 100);
        assert_eq!(limits(false, 1)[0], 100);
    }
}
