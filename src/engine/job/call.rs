//! A job that is under way, shared by its parts.

use super::activity::Active;
use super::control::Control;
use super::source_hold::SourceHold;
use super::span::{close_span, open_span};
use super::tenant::Tenant;
use super::workers::Engine;
use crate::endpoint::capabilities::BucketCapabilities;
use crate::endpoint::{PathLease, Purpose};
use crate::engine::scheduler::{BufferPermit, Class, Holder, Kind, Need, Priority, RequestPermit, Scheduler};
use crate::histogram::Recorder;
use crate::report::{Report, Trace};
use crate::{Error, ErrorKind, Location, Result};
use futures_util::future::OptionFuture;
use objring_runtime::{Buffer, Task, pool, timeout};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tracing::{Instrument, Span};

/// The scheduler tells idle callers from slow ones by ticks of a second.
const MEMORY_PATIENCE_MIN: Duration = Duration::from_secs(3);

pub(crate) struct Call {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) trace: Trace,
    /// A write has gone out whose fate matters and is not known.
    pub(crate) in_doubt: AtomicBool,
    /// The bytes are a GPU's, and even a few are to go by RDMA.
    pub(crate) rdma_at_any_size: AtomicBool,
    pub(crate) location: Location,
    pub(crate) priority: Priority,
    pub(crate) control: Option<Control>,
    /// There is one if there is a control.
    pub(crate) source_hold: Option<Arc<SourceHold>>,
    /// What it has added to its control's progress.
    progress: AtomicU64,
    operation: &'static str,
    started: Instant,
    counted: AtomicBool,
    pub(super) span: Span,
}

pub(super) fn overdue(limit: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("the call passed its deadline of {limit:?}"))
}

impl Call {
    pub(super) fn new(
        tenant: Arc<Tenant>,
        operation: &'static str,
        location: Location,
        priority: Priority,
        control: Option<Control>,
        started: Instant,
    ) -> Call {
        Call {
            span: open_span(operation, &location),
            tenant,
            trace: Trace::default(),
            in_doubt: AtomicBool::new(false),
            rdma_at_any_size: AtomicBool::new(false),
            location,
            priority,
            source_hold: control.clone().map(SourceHold::new),
            control,
            progress: AtomicU64::new(0),
            operation,
            started,
            counted: AtomicBool::new(false),
        }
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.tenant.engine
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.tenant.engine.scheduler
    }

    pub(crate) fn capabilities(&self) -> Arc<BucketCapabilities> {
        self.tenant.capabilities.of(self.location.bucket())
    }

    /// Whether the bucket does as AWS documents.
    pub(crate) fn is_on_aws(&self) -> bool {
        self.does_as_aws(&self.location)
    }

    /// A server that grants sessions is taken to have directory buckets. Any server may accept such a name.
    fn does_as_aws(&self, at: &Location) -> bool {
        self.tenant.capabilities.is_aws || (at.is_directory_bucket() && self.tenant.sender.uses_sessions())
    }

    pub(crate) fn may_probe(&self) -> bool {
        self.may_probe_at(&self.location)
    }

    pub(crate) fn may_probe_at(&self, at: &Location) -> bool {
        self.tenant.tuning.probe_server && !self.does_as_aws(at)
    }

    /// The error of a call that has had its `limit` of time. It names what held the call up, if that is known.
    pub(crate) fn overdue(&self, limit: Duration) -> Error {
        match self.trace.update(|report| report.last_failure.take()) {
            Some(cause) => cause.meaning(ErrorKind::TimedOut, &format!("{}, after this failure", overdue(limit))),
            None => overdue(limit),
        }
    }

    pub(crate) async fn permit(&self, kind: Kind) -> RequestPermit {
        let share = &self.tenant.share;
        match share.try_acquire(kind) {
            Some(permit) => permit,
            None => Box::pin(self.trace.timed(|time| &mut time.admission, share.acquire(kind, self.priority))).await,
        }
    }

    /// Waits for a permit to have a local file open. A tenant leaves a quarter of them to the others.
    pub(crate) async fn file_slot(&self) -> Result<impl Sized> {
        let tenant = &self.tenant;
        if !tenant.sender.credentials.is_ready(false) {
            tenant.sender.credentials.wait(&self.trace).await?;
        }
        let acquiring = async {
            let own = OptionFuture::from(tenant.share.is_shared().then(|| tenant.open_files.acquire())).await;
            (own, tenant.engine.open_files.acquire().await)
        };
        Ok(self.trace.timed(|time| &mut time.admission, acquiring).await)
    }

    /// Refuses at once what could never fit.
    pub(crate) fn need(&self, holder: Holder, class: Class, len: u64) -> Result<Need> {
        let limit = self.tenant.check_memory(len)?;
        Ok(self.tenant.share.own(holder.needs(class, limit.min(pool::footprint(len as usize) as u64))))
    }

    /// Waits for memory. It gives up only if callers sit on what it needs, and do nothing for a whole stall timeout.
    pub(crate) async fn reserve(&self, need: Need) -> Result<BufferPermit> {
        match self.scheduler().try_reserve(need) {
            Some(permit) => Ok(permit),
            None => Box::pin(self.wait_for_memory(need)).await,
        }
    }

    async fn wait_for_memory(&self, need: Need) -> Result<BufferPermit> {
        let (scheduler, patience) = (self.scheduler(), self.tenant.tuning.stall_timeout.max(MEMORY_PATIENCE_MIN));
        let (mut reserving, mut pause) = (pin!(scheduler.reserve(need)), patience);
        // The time of its own earlier parts is counted where it is spent.
        let phase = !scheduler.waits_for_its_own(need);
        loop {
            let waiting = timeout(std::mem::replace(&mut pause, patience / 4), reserving.as_mut());
            let waited = if phase { self.trace.timed(|time| &mut time.memory, waiting).await } else { waiting.await };
            if let Ok(permit) = waited {
                return Ok(permit);
            }
            if scheduler.is_stopped_by_idle_callers(need, patience.as_secs()) {
                let (held, limit) = (scheduler.gauges().memory_parked, scheduler.memory_limit());
                let cause = format!("unread results and unfinished writers hold {held} of the memory limit of {limit}");
                return Err(Error::new(ErrorKind::MemoryFull, format!("no room for {} bytes: {cause}", need.bytes)));
            }
        }
    }

    /// Runs a part of this call on the next ring of the NIC whose path it gets, or else on the next of all.
    pub(crate) async fn spawn_part<F>(
        self: &Arc<Call>,
        download: bool,
        work: impl FnOnce(Arc<Call>, Option<Box<PathLease>>) -> F + Send + 'static,
    ) -> Task<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let path = self.tenant.sender.book(Purpose { part: true, download, endpoint: None }, &self.trace).await;
        let (call, span, active) = (Arc::clone(self), self.span.clone(), self.active());
        self.engine().next_ring_of(path.as_deref().map(PathLease::nic)).spawn(move || async move {
            let _active = active;
            work(call, path).instrument(span).await
        })
    }

    /// Keeps the client from counting as idle, and a cancel from ending.
    pub(super) fn active(&self) -> (Active, Option<Active>) {
        (self.tenant.active(), self.control.as_ref().map(Control::active))
    }

    pub(crate) fn expect_bytes(&self, len: u64) {
        self.control.iter().for_each(|control| control.add_total(len));
    }

    pub(crate) fn add_progress(&self, len: u64) {
        if let Some(control) = &self.control {
            self.progress.fetch_add(len, Ordering::Relaxed);
            control.add_bytes(len);
        }
    }

    pub(crate) fn set_progress(&self, len: u64) {
        if let Some(control) = &self.control {
            control.add_bytes(len.wrapping_sub(self.progress.swap(len, Ordering::Relaxed)));
        }
    }

    /// Copies `pieces` into `whole`, which has their length.
    pub(crate) fn join<'a>(&self, mut whole: Buffer, pieces: impl Iterator<Item = &'a [u8]>) -> Buffer {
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

    pub(super) fn finish<T>(&self, outcome: Result<T>) -> Result<(T, Report)> {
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
        let (mut report, counters) = (self.trace.take(), &self.engine().counters);
        report.0.timings.total = self.started.elapsed();
        counters.calls.fetch_add(1, Ordering::Relaxed);
        counters.bytes_copied.fetch_add(report.copied_bytes(), Ordering::Relaxed);
        Recorder::record([&counters.call_latency], report.0.timings.total);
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
