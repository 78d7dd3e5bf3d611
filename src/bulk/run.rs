//! A run: a planner on a thread of its own, whose steps are carried out as the caller takes their results.

use super::record::{Failure, Operation, Outcome, Record, Summary};
use super::scan::Liveness;
use super::settings::Settings;
use super::step::Step;
use crate::{Error, ErrorKind, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::{fmt, panic, thread};
use tokio::sync::{mpsc, oneshot};

/// Transfers that wait beyond the client's window, so that it never runs dry.
const TRANSFERS_WAITING: usize = 64;
/// Each holds a reader and a writer.
const RELAYS_AT_ONCE: usize = 64;
const DELETIONS_AT_ONCE: usize = 4;
const TRANSFERS_QUEUED: usize = 256;

/// A `Stream` of what is done, in any order. A failure does not end it. Dropping it cancels whatever is under way.
///
/// What needed no transfer is counted in the summary, and has no record.
#[must_use = "a run does nothing until it is polled"]
pub struct Run {
    outcomes: BoxStream<'static, Outcome>,
    summary: Tally,
    _liveness: mpsc::Receiver<Infallible>,
}

#[derive(Clone, Default)]
pub(super) struct Tally(Arc<Mutex<Summary>>);

/// Steps that may overlap. The next phase starts when all have ended.
struct Phase {
    steps: mpsc::Receiver<Step>,
    width: usize,
    ended: oneshot::Sender<()>,
}

/// The planner's end of a run.
pub(super) struct Queue {
    pub(super) liveness: Liveness,
    pub(super) summary: Tally,
    transfers_at_once: usize,
    started: Option<oneshot::Sender<Result<()>>>,
    phases: mpsc::Sender<Phase>,
    phase: Option<(mpsc::Sender<Step>, oneshot::Receiver<()>)>,
}

impl Run {
    /// What `plan` fails with before its first step is the error of the whole call.
    pub(super) async fn start(
        settings: Arc<Settings>,
        plan: impl FnOnce(&mut Queue) -> Result<()> + Send + 'static,
    ) -> Result<Run> {
        settings.check()?;
        let ((liveness, _liveness), (phases, planned)) = (mpsc::channel(1), mpsc::channel(1));
        let ((started, start), summary) = (oneshot::channel(), Tally::default());
        let transfers_at_once = match settings.source_client {
            Some(_) => RELAYS_AT_ONCE,
            None => settings.client.snapshot().window_limit + TRANSFERS_WAITING,
        };
        let (liveness, started) = (Liveness(liveness), Some(started));
        let queue = Queue { liveness, summary: summary.clone(), transfers_at_once, started, phases, phase: None };
        let planner = thread::Builder::new().name("objring-plan".to_owned()).spawn(move || queue.fill(plan));
        planner.map_err(|why| Error::caused(ErrorKind::Io, "cannot start a thread", why))?;
        start.await.unwrap_or(Ok(()))?;

        let tally = summary.clone();
        let outcomes = received(planned).flat_map(move |Phase { steps, width, ended }| {
            let (settings, tally) = (Arc::clone(&settings), tally.clone());
            let perform = move |step: Step| {
                let settings = Arc::clone(&settings);
                async move { stream::iter(step.perform(&settings).await) }
            };
            let outcomes = received(steps).map(perform).buffer_unordered(width).flatten();
            let end = stream::once(async move { ended.send(()) }).filter_map(|_| ready(None));
            outcomes.inspect(move |outcome| tally.lock().count(outcome)).chain(end)
        });
        let is_kept = |outcome: &Outcome| outcome.as_ref().is_ok_and(|it| it.operation == Operation::Keep && !it.moved);
        Ok(Run {
            outcomes: outcomes.filter(move |outcome| ready(!is_kept(outcome))).fuse().boxed(),
            summary,
            _liveness,
        })
    }

    /// The next record or failure, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Record, Box<Failure>>> {
        self.outcomes.next().await
    }

    /// The totals so far.
    pub fn summary(&self) -> Summary {
        *self.summary.lock()
    }

    /// Stops at the first failure.
    pub(super) async fn finish(mut self) -> Result<Summary> {
        while self.next().await.transpose()?.is_some() {}
        Ok(self.summary())
    }
}

impl Queue {
    fn fill(mut self, plan: impl FnOnce(&mut Queue) -> Result<()>) {
        // A plan that breaks off must not pass for one that has ended.
        let planned = panic::catch_unwind(panic::AssertUnwindSafe(|| plan(&mut self)));
        let Err(error) = planned.unwrap_or_else(|_| Err(Error::new(ErrorKind::Stopped, "the planner panicked"))) else {
            return;
        };
        match self.started.take() {
            Some(started) => drop(started.send(Err(error))),
            None => drop(self.fail(Failure::new(error, None, None))),
        }
    }

    pub(super) fn push(&mut self, step: Step) -> Result<()> {
        let cut_off = || Error::new(ErrorKind::Cancelled, "the run was dropped");
        if let Some(started) = self.started.take() {
            started.send(Ok(())).map_err(|_| cut_off())?;
        }
        let (sender, _) = match &mut self.phase {
            Some(phase) => phase,
            none => {
                let (width, queued) = match step {
                    Step::DeleteObjects(_) => (DELETIONS_AT_ONCE, 1),
                    _ => (self.transfers_at_once, TRANSFERS_QUEUED),
                };
                let ((sender, steps), (ended, end)) = (mpsc::channel(queued), oneshot::channel());
                self.phases.blocking_send(Phase { steps, width, ended }).map_err(|_| cut_off())?;
                none.insert((sender, end))
            }
        };
        sender.blocking_send(step).map_err(|_| cut_off())
    }

    pub(super) fn fail(&mut self, failure: Box<Failure>) -> Result<()> {
        self.push(Step::Settled(Box::new(Err(failure))))
    }

    /// Waits for every step so far, and tells whether none has failed.
    pub(super) fn drain(&mut self) -> Result<bool> {
        if let Some((sender, end)) = self.phase.take() {
            drop(sender);
            end.blocking_recv().map_err(|_| Error::new(ErrorKind::Cancelled, "the run was dropped"))?;
        }
        self.liveness.check()?;
        Ok(self.summary.lock().failed == 0)
    }
}

impl Tally {
    pub(super) fn lock(&self) -> MutexGuard<'_, Summary> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn received<T>(mut receiver: mpsc::Receiver<T>) -> impl Stream<Item = T> {
    stream::poll_fn(move |cx| receiver.poll_recv(cx))
}

impl Stream for Run {
    type Item = Result<Record, Box<Failure>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.outcomes.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("summary", &self.summary()).finish_non_exhaustive()
    }
}

/// Lets builders that have a `run` be awaited.
macro_rules! awaitable {
    ($($builder:ident),*) => {$(
        impl IntoFuture for $builder {
            type Output = $crate::Result<$crate::bulk::Summary>;
            type IntoFuture = futures_util::future::BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(async move { self.run().await?.finish().await })
            }
        }
    )*};
}

pub(super) use awaitable;
