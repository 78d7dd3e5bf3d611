//! The states of a download in several ranges, and the loop that follows them. No socket and no clock is needed.

use crate::Result;
use crate::data::{Missing, Sink, Urgency};
use crate::engine::pipeline::{Pipeline, RunningPart};
use crate::engine::plan::first_piece;
use crate::engine::scheduler::{BufferPermit, Class, Grant, Holder, Scheduler};
use crate::protocol::s3::checksum::Checksum;
use futures_util::future::{Either, select};
use std::future::poll_fn;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::Arc;

/// It matters only while ranges wait for something other than the server, such as a GPU's staging.
const RUNNING_MAX: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Launching,
    /// There was no memory to read ahead. It asks again once a range has landed or the reader has moved.
    Declined,
    /// Every range is under way, or has landed.
    Draining,
}

pub(in crate::engine) struct Fetch {
    phase: Phase,
    unlaunched: Range<u64>,
    /// Those after `unlaunched`, in a download that has some of its bytes from an earlier run.
    later_gaps: std::vec::IntoIter<Range<u64>>,
    end: u64,
    part_size: u64,
    running: usize,
    /// What has landed adds this to the checksum of the whole.
    checksum: Option<Checksum>,
}

/// The bytes up to `end` from where a range began.
pub(in crate::engine) struct Landed {
    pub(in crate::engine) end: u64,
    pub(in crate::engine) checksum: Option<Checksum>,
}

enum Event {
    Launched,
    Declined,
    ReaderMoved,
    Landed(Landed),
}

enum Step {
    Launch(Range<u64>),
    Wait,
    Finish,
}

impl Fetch {
    /// `earlier` is the checksum of what precedes `bytes`.
    pub(in crate::engine) fn new(bytes: Range<u64>, part_size: u64, earlier: Option<Checksum>) -> Fetch {
        let mut checksum = None;
        earlier.inspect(|earlier| Checksum::include(&mut checksum, *earlier, bytes.end - bytes.start));
        let (end, later_gaps) = (bytes.end, Default::default());
        Fetch { phase: Phase::Launching, unlaunched: bytes, later_gaps, end, part_size, running: 0, checksum }
    }

    /// Fetches only the gaps in a download that stops at `end`. `None` if there are none.
    pub(super) fn of_missing(missing: Missing, end: u64, part_size: u64) -> Option<Fetch> {
        let mut later_gaps = missing.gaps.into_iter();
        let first = Fetch::new(later_gaps.next()?, part_size, None);
        Some(Fetch { later_gaps, end, checksum: missing.checksum, ..first })
    }

    /// The range that the caller is to begin, and give to [`Fetch::run`].
    pub(super) fn first_range(&self) -> Range<u64> {
        first_piece(&self.unlaunched, self.part_size)
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    fn on(&mut self, event: Event) {
        let declined = matches!(event, Event::Declined);
        match event {
            Event::Launched => {
                self.unlaunched.start = first_piece(&self.unlaunched, self.part_size).end;
                if self.unlaunched.is_empty()
                    && let Some(gap) = self.later_gaps.next()
                {
                    self.unlaunched = gap;
                }
                self.running += 1;
            }
            Event::Landed(Landed { end, checksum }) => {
                checksum.inspect(|piece| Checksum::include(&mut self.checksum, *piece, self.end - end));
                self.running -= 1;
            }
            Event::Declined | Event::ReaderMoved => {}
        }
        self.phase = match self.unlaunched.is_empty() {
            true => Phase::Draining,
            false if declined => Phase::Declined,
            false => Phase::Launching,
        };
    }

    fn step(&self, horizon: u64, running_max: usize) -> Step {
        match self.phase {
            Phase::Launching if self.unlaunched.start < horizon && self.running < running_max => {
                Step::Launch(first_piece(&self.unlaunched, self.part_size))
            }
            Phase::Draining if self.running == 0 => Step::Finish,
            _ => Step::Wait,
        }
    }

    /// Launches the ranges after the `first`, each with its share of `sink`, and gives the checksum of all.
    pub(in crate::engine) async fn run<'a, S: Sink>(
        mut self,
        mut pipeline: Pipeline<'a, Landed>,
        first: RunningPart<'a, Landed>,
        (sink, holder): (&mut S, Holder),
        mut launch: impl AsyncFnMut(Range<u64>, S, Grant) -> RunningPart<'a, Landed>,
    ) -> Result<Option<Checksum>> {
        pipeline.push(first);
        self.on(Event::Launched);
        loop {
            let event = match self.step(sink.horizon(), sink.ranges_max().min(RUNNING_MAX)) {
                Step::Launch(bytes) => {
                    let read_ahead = S::IS_PACED.then(|| holder.needs(Class::ReadAhead, bytes.end - bytes.start));
                    match pipeline.grant(read_ahead, |landed| self.on(Event::Landed(landed))).await? {
                        Some(grant) => {
                            let launching = launch(bytes.clone(), sink.split_to(bytes.end), grant);
                            let running = pipeline.beside(launching, |landed| self.on(Event::Landed(landed))).await?;
                            pipeline.push(running);
                            Event::Launched
                        }
                        None => Event::Declined,
                    }
                }
                Step::Wait => match pipeline.next_or(pin!(poll_fn(|cx| sink.poll_moved(cx)))).await? {
                    Either::Left(landed) => Event::Landed(landed),
                    Either::Right(()) => Event::ReaderMoved,
                },
                Step::Finish => return Ok(self.checksum),
            };
            self.on(event);
        }
    }
}

/// The memory for a range's next chunk of at most `len` bytes. Without any, the range waits for the reader to move.
pub(in crate::engine) fn chunk_permit(
    scheduler: &Arc<Scheduler>,
    holder: Holder,
    granted: &mut Option<BufferPermit>,
    (len, urgency): (u64, Urgency),
) -> Option<BufferPermit> {
    granted.as_mut().and_then(|granted| granted.split(len)).or_else(|| match urgency {
        Urgency::Now => Some(scheduler.assured(len)),
        Urgency::Soon => scheduler.try_reserve(holder.needs(Class::ReadAhead, len)),
        Urgency::Later => None,
    })
}

/// Gives `None` if others need the read-ahead of `holder` before `round` has ended.
pub(in crate::engine) async fn until_reclaimed<F: Future>(
    scheduler: &Scheduler,
    holder: Holder,
    round: Pin<&mut F>,
) -> Option<F::Output> {
    match select(round, pin!(scheduler.reclaimed(holder))).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
