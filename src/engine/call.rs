//! The life of one call: admitted, run as a task on a ring, and reported when it is collected.
//!
//! Dropping a call at any point drops its task, and with it its parts, lanes, memory and connections.

use super::engine::Active;
use super::limits::{Counted, Holder, OwnPart, RequestPermit, Reservation};
use super::{Engine, RdmaState};
use crate::endpoint::availability::Availability;
use crate::endpoint::capabilities::Capabilities;
use crate::endpoint::{PathLease, Purpose};
use crate::engine::connection::Sender;
use crate::protocol::s3::put::Integrity;
use crate::report::{Report, Trace};
use crate::{Error, ErrorKind, Location, Result};
use objring_runtime::{Buffer, Task, TaskError, timeout_at};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::sync::OwnedSemaphorePermit;
use tracing::{Instrument, Span, field};

/// How long a call that has moved nothing yet waits for memory that idle callers hold.
const FIRST_MEMORY_PATIENCE: Duration = Duration::from_secs(2);

/// All that a client is.
pub(crate) struct Tenant {
    pub(crate) sender: Arc<Sender>,
    pub(crate) rdma: RdmaState,
    pub(crate) tuning: Tuning,
    pub(crate) engine: Arc<Engine>,
    pub(super) capabilities: Capabilities,
    pub(super) availability: Availability,
}

pub(crate) struct Tuning {
    pub(crate) part_size: u64,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) retry_for: Option<Duration>,
    pub(crate) stall_timeout: Duration,
    pub(crate) call_timeout: Option<Duration>,
    pub(crate) integrity: Integrity,
    /// Whether an upload that no CRC guards gets an MD5.
    pub(crate) upload_digests: bool,
    pub(crate) verify_downloads: bool,
    pub(crate) hedging: bool,
    pub(crate) gpu_staging: bool,
    pub(crate) probe_server: bool,
}

/// A call that has not begun.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) operation: &'static str,
    pub(crate) location: Location,
    pub(crate) timeout: Option<Duration>,
}

/// A call under way, shared by its parts.
pub(crate) struct Call {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) trace: Trace,
    /// A write has gone out whose fate matters and is not known.
    pub(crate) in_doubt: AtomicBool,
    /// The bytes are a GPU's, and even a few are to go by RDMA.
    pub(crate) rdma_at_any_size: AtomicBool,
    pub(crate) location: Location,
    own_part: OwnPart,
    operation: &'static str,
    started: Instant,
    counted: AtomicBool,
    span: Span,
}

/// The caller's end of a call. Any executor can await it.
pub(crate) struct Running<T> {
    pub(crate) call: Arc<Call>,
    task: Task<Result<T>>,
}

impl Tenant {
    pub(crate) fn new(sender: Arc<Sender>, rdma: RdmaState, tuning: Tuning, engine: Arc<Engine>) -> Tenant {
        let capabilities = Capabilities::new(sender.endpoint().is_aws());
        Tenant { sender, rdma, tuning, engine, capabilities, availability: Availability::default() }
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        if self.engine.process.has_forked() { Err(TaskError::Forked.into()) } else { Ok(()) }
    }
}

impl Job {
    /// Waits for admission, and runs `work` on a ring.
    pub(crate) async fn run<T, F>(self, work: impl FnOnce(Arc<Call>) -> F + Send + 'static) -> Result<(T, Report)>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        self.check_process()?;
        let started = Instant::now();
        let running = match Arc::clone(&self.tenant.engine.admission).try_acquire_owned() {
            Ok(permit) => self.launch(started, Some(permit), work),
            Err(_) => self.queue(started, work).await?,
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

    fn deadline(&self, started: Instant) -> Option<(Instant, Duration)> {
        let limit = self.timeout.or(self.tenant.tuning.call_timeout)?;
        Some((started.checked_add(limit)?, limit))
    }

    /// Launches the call when its turn comes.
    ///
    /// A ring does the waiting: a turn given to a future that its owner has stopped polling would be lost to all.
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
        let engine = &self.tenant.engine;
        let _waiting = Counted::new(&engine.counters.calls_waiting);
        let acquiring = Arc::clone(&engine.admission).acquire_owned();
        let permit = match self.deadline(started) {
            Some((deadline, limit)) => Box::pin(timeout_at(deadline, acquiring)).await.map_err(|_| overdue(limit))?,
            None => acquiring.await,
        };
        Ok(permit.expect("it is never closed"))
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
        let call = Arc::new(Call::new(self, started));
        let (own, active) = (Arc::clone(&call), call.active());
        let task = call.tenant.engine.nearest_ring().spawn(move || async move {
            let _held = (permit, active);
            let span = own.span.clone();
            let deadline = deadline.map(|(deadline, limit)| (deadline, limit, Arc::clone(&own)));
            let work = pin!(work(own).instrument(span));
            match deadline {
                Some((deadline, limit, call)) => {
                    timeout_at(deadline, work).await.unwrap_or_else(|_| Err(call.overdue(limit)))
                }
                None => work.await,
            }
        });
        Running { call, task }
    }
}

fn overdue(limit: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("the call passed its deadline of {limit:?}"))
}

/// Declares the span of a call, and the function that fills it in, from one list of phases.
macro_rules! spans {
    ($($phase:ident),*) => {
        fn open_span(operation: &str, location: &Location) -> Span {
            tracing::debug_span!(
                "call", operation, object = ?location, bytes = field::Empty, attempts = field::Empty,
                transport = field::Empty, rdma_bytes = field::Empty, fallback_reason = field::Empty,
                peer = field::Empty, request_id = field::Empty, retry_reasons = field::Empty,
                gpu_path = field::Empty, limited_by = field::Empty, $($phase = field::Empty),*
            )
        }

        fn close_span(span: &Span, report: &Report, error: Option<&Error>) {
            tracing::record_all!(
                span, bytes = report.bytes, attempts = report.attempts, peer = report.peer.map(field::display),
                request_id = report.request_id.as_deref(), retry_reasons = ?report.retry_reasons,
                transport = %report.transport(), rdma_bytes = report.rdma_bytes,
                fallback_reason = report.fallback_reason(), gpu_path = report.gpu_path().map(field::display),
                limited_by = report.timings.limited_by(), $($phase = ?report.timings.$phase),*
            );
            let (error, verified) = (error.map(field::display), report.verified.map(field::display));
            tracing::debug!(parent: span, error, verified, "finished");
        }
    };
}

spans!(total, admission, memory, credentials, dns, connect, tls, first_byte, body, backoff, disk, gpu, caller);

impl Call {
    fn new(job: Job, started: Instant) -> Call {
        let Job { tenant, operation, location, .. } = job;
        let span = open_span(operation, &location);
        Call {
            tenant,
            trace: Trace::default(),
            in_doubt: AtomicBool::new(false),
            rdma_at_any_size: AtomicBool::new(false),
            location,
            own_part: OwnPart::default(),
            operation,
            started,
            counted: AtomicBool::new(false),
            span,
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.tenant.engine
    }

    /// The error of a call that has had its `limit` of time. It names what held the call up, if that is known.
    pub(super) fn overdue(&self, limit: Duration) -> Error {
        match self.trace.update(|report| report.last_failure.take()) {
            Some(cause) => cause.meaning(ErrorKind::TimedOut, &format!("{}, after this failure", overdue(limit))),
            None => overdue(limit),
        }
    }

    /// Keeps the client from counting as idle.
    pub(super) fn active(&self) -> Active {
        self.engine().activity.begin()
    }

    pub(super) async fn permit(&self) -> RequestPermit {
        let window = &self.engine().window;
        match window.try_enter() {
            Some(permit) => permit,
            None => self.trace.timed(|time| &mut time.admission, window.enter()).await,
        }
    }

    /// Waits for a turn to have a local file open.
    pub(super) async fn file_slot(&self) -> impl Sized {
        self.trace.timed(|time| &mut time.admission, self.engine().open_files.acquire()).await
    }

    /// Reserves room for a buffer. A call that has `begun` to move bytes has more to lose, and waits longer.
    pub(crate) async fn reserve(&self, len: u64, holder: Option<&Holder>, begun: bool) -> Result<Reservation> {
        let memory = &self.engine().memory;
        if let Some(reservation) = memory.try_reserve(len, holder) {
            return Ok(reservation);
        }
        let patience =
            if begun { self.tenant.tuning.stall_timeout.max(FIRST_MEMORY_PATIENCE) } else { FIRST_MEMORY_PATIENCE };
        let waiting = Box::pin(memory.reserve(len, holder, patience));
        match holder {
            // It waits for its own earlier parts, whose time is counted where it is spent.
            Some(holder) if holder.holds_any() && begun => waiting.await,
            _ => self.trace.timed(|time| &mut time.memory, waiting).await,
        }
    }

    /// A permit for one of the parts of an object, with the path that it is to take.
    pub(super) async fn lane_for_part(&self, download: bool) -> RequestPermit {
        let entering = self.engine().window.enter_as_part(&self.own_part);
        let mut permit = self.trace.timed(|time| &mut time.admission, entering).await;
        permit.path = self.tenant.sender.book(Purpose { part: true, download, endpoint: None }, &self.trace).await;
        permit
    }

    /// Runs a piece of this call in `permit`: on the next ring of the permit's NIC, or else on the next of all.
    pub(super) fn spawn<F>(
        self: &Arc<Call>,
        permit: RequestPermit,
        work: impl FnOnce(Arc<Call>, RequestPermit) -> F + Send + 'static,
    ) -> Task<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let (call, span, active) = (Arc::clone(self), self.span.clone(), self.active());
        self.engine().next_ring_of(permit.path.as_deref().map(PathLease::nic)).spawn(move || async move {
            let _active = active;
            work(call, permit).instrument(span).await
        })
    }

    /// Copies `pieces` into `whole`, which has their length.
    pub(super) fn join<'a>(&self, mut whole: Buffer, pieces: impl Iterator<Item = &'a [u8]>) -> Buffer {
        let len = pieces.fold(0, |at, piece| {
            whole[at..][..piece.len()].copy_from_slice(piece);
            at + piece.len()
        });
        self.trace.update(|report| report.copied_bytes += len as u64);
        whole
    }

    /// Names this call in an error that arose outside its task.
    pub(crate) fn explain(&self, error: Error) -> Error {
        error.during(self.operation, &self.location)
    }

    fn finish<T>(&self, outcome: Result<T>) -> Result<(T, Report)> {
        let outcome = outcome.map_err(|error| match self.in_doubt.load(Ordering::Relaxed) {
            true => {
                self.explain(error.meaning(ErrorKind::OutcomeUnknown, "the write may or may not have been applied"))
            }
            false => self.explain(error),
        });
        if self.engine().process.has_forked() {
            return outcome.map(|value| (value, Report::default()));
        }
        let report = self.count();
        if outcome.is_err() {
            self.engine().counters.failed_calls.fetch_add(1, Ordering::Relaxed);
        }
        if !self.span.is_disabled() {
            close_span(&self.span, &report, outcome.as_ref().err());
        }
        outcome.map(|value| (value, report))
    }

    /// Adds the call to the client's counters, and gives its report.
    fn count(&self) -> Report {
        self.counted.store(true, Ordering::Relaxed);
        let (mut report, counters) = (self.trace.update(std::mem::take), &self.engine().counters);
        report.timings.total = self.started.elapsed();
        counters.calls.fetch_add(1, Ordering::Relaxed);
        counters.bytes_copied.fetch_add(report.copied_bytes, Ordering::Relaxed);
        counters.call_latency.record(report.timings.total);
        report
    }
}

/// A call that nobody collects has ended too. An HTTP server drops a reader at its last byte.
impl Drop for Call {
    fn drop(&mut self) {
        if !*self.counted.get_mut() && !self.engine().process.has_forked() {
            self.count();
        }
    }
}

impl<T> Running<T> {
    pub(super) fn detach(self) {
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
