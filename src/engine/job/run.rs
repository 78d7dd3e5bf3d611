//! A job is admitted, runs as a task on a ring, and is reported when it is collected.
//!
//! Dropping it at any point drops its task, and with it its parts, permits, memory and connections.

use super::call::{Call, overdue};
use super::control::Control;
use super::tenant::Tenant;
use crate::engine::scheduler::Priority;
use crate::report::Report;
use crate::{Error, ErrorKind, Location, Result};
use objring_runtime::{Task, sleep_until};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::sync::OwnedSemaphorePermit;

/// How long cleaning up may hold back an error, or the end of a process.
pub(crate) const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// A call that has not begun.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) operation: &'static str,
    pub(crate) location: Location,
    pub(crate) timeout: Option<Duration>,
    pub(crate) priority: Priority,
    pub(crate) control: Option<Control>,
    /// It cleans up after others, and so goes on when the client is closed.
    pub(crate) outlives_close: bool,
}

/// The caller's end of a call. Any executor can await it.
pub(crate) struct Running<T> {
    pub(crate) call: Arc<Call>,
    task: Task<Result<T>>,
}

/// When a job's time is up, and how much it had.
type Deadline = Option<(Instant, Duration)>;

impl Job {
    pub(crate) fn new(tenant: &Arc<Tenant>, operation: &'static str, location: Location) -> Job {
        let (tenant, priority) = (Arc::clone(tenant), Priority::Normal);
        Job { tenant, operation, location, timeout: None, priority, control: None, outlives_close: false }
    }

    /// Waits for admission, and runs `work` on a ring.
    pub(crate) async fn run<T, F>(self, work: impl FnOnce(Arc<Call>) -> F + Send + 'static) -> Result<(T, Report)>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        self.check_process()?;
        let started = Instant::now();
        let running = match self.tenant.admission(self.priority).try_acquire_owned() {
            Ok(permit) => self.launch(started, Some(permit), work),
            Err(_) => Box::pin(self.queue(started, work)).await?,
        };
        running.await
    }

    /// Starts a stream, or a call within one. It takes no admission, as it lasts for as long as the caller likes.
    pub(crate) fn start<T, F>(self, work: impl FnOnce(Arc<Call>) -> F + Send + 'static) -> Result<Running<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        self.check_process()?;
        Ok(self.launch(Instant::now(), None, work))
    }

    fn check_process(&self) -> Result<()> {
        self.tenant.check_process().map_err(|error| error.during(self.operation, &self.location))
    }

    fn deadline(&self, started: Instant) -> Deadline {
        let limit = self.timeout.or(self.tenant.tuning.call_timeout)?;
        Some((started.checked_add(limit)?, limit))
    }

    /// Launches the call when it is admitted.
    ///
    /// A ring does the waiting: a permit given to a future that its owner has stopped polling would be lost to all.
    async fn queue<T, F>(
        self,
        started: Instant,
        work: impl FnOnce(Arc<Call>) -> F + Send + 'static,
    ) -> Result<Running<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        let (engine, operation, location) = (Arc::clone(&self.tenant.engine), self.operation, self.location.clone());
        let queued = engine.nearest_ring().spawn(async move || {
            let permit = self.wait_for_admission(started).await?;
            let waited = started.elapsed();
            let running = self.launch(started, Some(permit), work);
            running.call.trace.update(|report| report.timings.admission += waited);
            Ok(running)
        });
        queued.await.unwrap_or_else(|error| Err(Error::from(error))).map_err(|error| error.during(operation, &location))
    }

    async fn wait_for_admission(&self, started: Instant) -> Result<OwnedSemaphorePermit> {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        let waiting = Waiting(&self.tenant.engine.counters.calls_waiting);
        waiting.0.fetch_add(1, Relaxed);
        let acquiring = pin!(self.tenant.admission(self.priority).acquire_owned());
        let permit =
            until_stopped(acquiring, Some(&self.tenant), self.control.as_ref(), self.deadline(started), overdue);
        Ok(permit.await?.expect("it is never closed"))
    }

    fn launch<T, F>(
        self,
        started: Instant,
        permit: Option<OwnedSemaphorePermit>,
        work: impl FnOnce(Arc<Call>) -> F + Send + 'static,
    ) -> Running<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        let deadline = self.deadline(started);
        let Job { tenant, operation, location, priority, control, outlives_close, .. } = self;
        let call = Arc::new(Call::new(tenant, operation, location, priority, control, started));
        // A task that is dropped before it starts must let go of the caller's memory before a cancel can end. A tuple
        // drops in order, and what a closure captures need not.
        let (own, parcel) = (Arc::clone(&call), (work, (permit, call.active())));
        let task = call.engine().nearest_ring().spawn(move || async move {
            let (work, _held) = { parcel };
            let mut work = pin!(work(Arc::clone(&own)));
            // `instrument` would copy the whole future.
            let work = pin!(poll_fn(|cx| own.span.in_scope(|| work.as_mut().poll(cx))));
            let closable = (!outlives_close).then_some(&*own.tenant);
            until_stopped(work, closable, own.control.as_ref(), deadline, |limit| own.overdue(limit)).await?
        });
        Running { call, task }
    }
}

/// Runs `work` until its tenant is closed, its control cancelled or its deadline passed.
fn until_stopped<F: Future>(
    mut work: Pin<&mut F>,
    tenant: Option<&Tenant>,
    control: Option<&Control>,
    deadline: Deadline,
    overdue: impl Fn(Duration) -> Error,
) -> impl Future<Output = Result<F::Output>> {
    let mut cancelled = control.map(|control| Box::pin(control.cancelled()));
    let mut timer = deadline.map(|(time, limit)| Box::new((sleep_until(time), limit)));
    poll_fn(move |cx| {
        if tenant.is_some_and(Tenant::is_closed) {
            return Poll::Ready(Err(Error::new(ErrorKind::Cancelled, "the client is closed")));
        }
        if cancelled.as_mut().is_some_and(|cancelled| cancelled.as_mut().poll(cx).is_ready()) {
            return Poll::Ready(Err(Error::new(ErrorKind::Cancelled, "the call was cancelled")));
        }
        match (work.as_mut().poll(cx), timer.as_deref_mut()) {
            (Poll::Ready(output), _) => Poll::Ready(Ok(output)),
            (Poll::Pending, Some((timer, limit))) => Pin::new(timer).poll(cx).map(|()| Err(overdue(*limit))),
            (Poll::Pending, None) => Poll::Pending,
        }
    })
}

impl<T> Running<T> {
    pub(crate) fn detach(self) {
        self.task.detach();
    }
}

impl<T> Future for Running<T> {
    type Output = Result<(T, Report)>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.task)
            .poll(cx)
            .map(|outcome| self.call.finish(outcome.unwrap_or_else(|error| Err(error.into()))))
    }
}
