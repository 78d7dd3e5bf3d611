//! Hands out the calls of a run in order, to workers on any thread.

use super::workload::{Object, Workload};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one call moves: an object, or a range of one.
#[derive(Clone, PartialEq, Eq)]
pub struct Piece {
    pub object: Object,
    pub range: Range<u64>,
}

pub struct Schedule {
    workload: Workload,
    piece_bytes: u64,
    /// The pieces before each object in a round of the mix, and lastly those of the whole round.
    starts: Vec<u64>,
    /// The pieces of one pass over this rank's objects.
    pass: u64,
    end: u64,
    deadline: Option<Instant>,
    next: AtomicU64,
}

impl Schedule {
    /// It ends after `requests` objects, or once `duration` has passed from now.
    pub fn new(workload: &Workload, piece_bytes: u64, requests: u64, duration: Option<Duration>) -> Schedule {
        let (piece_bytes, sizes) = (piece_bytes.max(1), workload.mix.round());
        let mut starts = vec![0];
        for size in sizes {
            starts.push(starts[starts.len() - 1] + size.div_ceil(piece_bytes).max(1));
        }
        let round = sizes.len() as u64;
        let pieces_of_first = |objects: u64| {
            (objects / round).saturating_mul(starts[sizes.len()]).saturating_add(starts[(objects % round) as usize])
        };
        let objects = workload.own_objects();
        let pass = pieces_of_first(objects);
        let end = (requests / objects).saturating_mul(pass).saturating_add(pieces_of_first(requests % objects));
        let deadline = duration.map(|duration| Instant::now() + duration);
        Schedule { workload: workload.clone(), piece_bytes, starts, pass, end, deadline, next: AtomicU64::new(0) }
    }

    pub fn pieces(&self) -> u64 {
        self.end
    }

    /// When time is up, an object that was begun is still finished, so that bytes and objects agree.
    pub fn take(&self) -> Option<Piece> {
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let is_due = |index: u64| index < self.end && !(late && index > 0 && self.piece(index).range.start == 0);
        let index = self.next.fetch_update(Relaxed, Relaxed, |index| is_due(index).then(|| index + 1)).ok()?;
        Some(self.piece(index))
    }

    pub fn stop(&self) {
        self.next.store(self.end, Relaxed);
    }

    fn piece(&self, index: u64) -> Piece {
        let round = self.starts.len() - 1;
        let (rounds, rest) = (index % self.pass / self.starts[round], index % self.pass % self.starts[round]);
        let place = self.starts.partition_point(|&start| start <= rest) - 1;
        let object = self.workload.own_object(rounds * round as u64 + place as u64);
        let offset = (rest - self.starts[place]) * self.piece_bytes;
        Piece { object, range: offset..object.size.min(offset + self.piece_bytes) }
    }
}

impl Piece {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn ends_object(&self) -> bool {
        self.range.end == self.object.size
    }
}
