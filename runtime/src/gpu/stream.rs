//! Work on a stream, as an entry in the table of operations that the stream's callback completes.
//!
//! The entry owns the memory until then, so any future here can be dropped at any moment.

use super::api::{Api, NOT_READY, Raw, Refusal, Status};
use super::copy::Held;
use super::session::Session;
use super::{Gpu, GpuError, GpuVendor};
use crate::driver::{Operation, Pending};
use crate::executor::Local;
use crate::inbox::completion::{self, Sender};
use crate::{Handle, Task, TaskError, spawn, timeout, unblock};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

/// A library that is stuck may not even say why.
const QUERY_TIMEOUT: Duration = Duration::from_secs(1);

/// A stream of the caller's, for an upload to wait for.
#[derive(Clone)]
pub struct GpuStream {
    gpu: Gpu,
    raw: Raw,
    _owner: Arc<dyn Any + Send + Sync>,
}

impl GpuStream {
    /// Wraps a `CUstream`, `cudaStream_t` or `hipStream_t`. Null is the legacy default stream.
    ///
    /// # Safety
    /// `stream` must belong to `gpu`'s context, and not be destroyed before `owner` is dropped. It must not be the
    /// per-thread default stream, which names another stream on each thread.
    pub unsafe fn from_raw(gpu: &Gpu, stream: *mut c_void, owner: impl Send + Sync + 'static) -> GpuStream {
        GpuStream { gpu: gpu.clone(), raw: Raw::of(stream), _owner: Arc::new(owner) }
    }

    /// Waits for the work that is on the stream when this is first polled. Any executor can await it.
    pub fn finished(&self) -> impl Future<Output = Result<(), GpuError>> + Send + use<> {
        let (stream, gpu) = (self.clone(), self.gpu.clone());
        async move {
            let waiting = gpu.0.ring.handle().spawn(async move || {
                let (gpu, raw) = (stream.gpu.clone(), stream.raw);
                enqueue(&gpu, Some(raw), Held::stream(stream), |_, _| Ok(())).await?.map(drop)
            });
            waiting.await?
        }
    }
}

impl fmt::Debug for GpuStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GpuStream").field("gpu", &self.gpu).finish_non_exhaustive()
    }
}

/// The callback's argument. Dropping it completes the entry, so it must outlive the work.
struct Ticket {
    ring: Handle,
    key: u64,
    outcome: Arc<OnceLock<Status>>,
}

/// Queues `work` on the caller's stream, or else on one of ours, at once. It gives `held` back when that is done.
pub(super) fn enqueue(
    gpu: &Gpu,
    foreign: Option<Raw>,
    held: Held,
    work: impl FnOnce(&dyn Api, Raw) -> Status + Send + 'static,
) -> Task<Result<Held, GpuError>> {
    let (gpu, ring) = (gpu.clone(), Local::current().handle.clone());
    let (result, task) = Task::new(ring.process());
    if let Err(error) = gpu.check_process().and_then(|()| gpu.0.staging.check_not_stuck()) {
        result.send(Err(error));
        return task;
    }
    let turn = gpu.0.next_stream.fetch_add(1, Ordering::Relaxed);
    let stream = move |session: &Session| foreign.unwrap_or(session.streams[turn % session.streams.len()]);
    let (mut entry, outcome) = (Pending::start(Operation::Stream(Box::new(held))), Arc::new(OnceLock::new()));
    let ticket = Box::new(Ticket { ring, key: entry.id(), outcome: Arc::clone(&outcome) });
    let (tell_lost, lost) = completion::channel();
    gpu.0.copier.post(move |session| submit(session, stream(session), foreign.is_none(), work, ticket, tell_lost));

    // The deadline runs whether or not anyone waits, since a lender may be waiting for the memory.
    let supervise = async move {
        let (library, mut lost) = (gpu.0.library, Some(lost));
        let ended = poll_fn(|cx| {
            match lost.as_ref().map(|lost| lost.poll(cx)) {
                Some(Poll::Ready(Some(refusal))) => return Poll::Ready(Err(refusal)),
                Some(Poll::Ready(None)) => lost = None,
                _ => {}
            }
            Pin::new(&mut entry).poll(cx).map(Ok)
        });
        let error = match timeout(gpu.0.settings.copy_timeout, ended).await {
            Ok(Ok((operation, _))) => {
                let Operation::Stream(held) = operation else { unreachable!("an operation comes back as it went in") };
                let outcome = outcome.get().map_or(Err(TaskError::Stopped.into()), |status| library.explain(*status));
                let outcome = match outcome {
                    Ok(()) if library.vendor == GpuVendor::Hip => {
                        check_stream(&gpu, stream, held.callers_stream()).await
                    }
                    outcome => outcome,
                };
                return result.send(outcome.map(|()| *held));
            }
            Ok(Err(Refusal(call, code))) => {
                library.error(&format!("a copy on GPU {} may never end, since {call} failed", gpu.index()), code)
            }
            Err(_) => {
                let callers = entry.inspect(|operation| operation.held().and_then(Held::callers_stream));
                explain_stuck(&gpu, stream, callers).await
            }
        };
        entry.inspect(|operation| operation.held().map(|held| held.give_up(&error)));
        result.send(Err(error));
    };
    spawn(supervise).detach();
    task
}

async fn explain_stuck(
    gpu: &Gpu,
    stream: impl Fn(&Session) -> Raw + Send + 'static,
    callers: Option<GpuStream>,
) -> GpuError {
    let asked = gpu.clone();
    let query = unblock(move || {
        let (session, _kept) = (asked.session(), callers);
        // SAFETY: the GPU keeps our streams alive, and `_kept` the caller's.
        session.enter(|api| unsafe { api.query(stream(&session)) })
    });
    let code = match timeout(QUERY_TIMEOUT, query).await {
        Ok(Ok(Err(Refusal(_, code)))) => code,
        _ => NOT_READY,
    };
    let (index, limit) = (gpu.index(), gpu.0.settings.copy_timeout);
    gpu.0.library.error(&format!("a stream of GPU {index} is stuck after {limit:?}"), code)
}

/// HIP tells a callback of success whatever has happened, so only the stream knows whether its work failed.
async fn check_stream(
    gpu: &Gpu,
    stream: impl Fn(&Session) -> Raw + Send + 'static,
    callers: Option<GpuStream>,
) -> Result<(), GpuError> {
    let query = gpu.0.copier.run(move |session| {
        let _kept = callers;
        // SAFETY: the session keeps our streams alive, and `_kept` the caller's.
        session.enter(|api| unsafe { api.query(stream(session)) })
    });
    match gpu.unless_stuck("a query of a stream", query).await?? {
        // Later work is on it.
        Err(Refusal(_, NOT_READY)) => Ok(()),
        status => gpu.0.library.explain(status),
    }
}

/// `lost` is told if the work is queued and nothing can show its end. The entry then keeps its memory for good.
fn submit(
    session: &Session,
    stream: Raw,
    ours: bool,
    work: impl FnOnce(&dyn Api, Raw) -> Status,
    ticket: Box<Ticket>,
    lost: Sender<Refusal>,
) {
    let (ticket, mut waited) = (Box::into_raw(ticket), Ok(()));
    let queued = session.enter(|api| {
        work(api, stream)?;
        // SAFETY: the entry keeps the stream alive. The ticket is the callback's, unless it is refused.
        let added = unsafe { api.add_callback(stream, finished, ticket.cast()) };
        // Without a callback, only waiting here can tell when a copy's memory is free. A caller's stream has no copy of
        // ours, and waiting for it would hold up every other.
        if added.is_err() && ours {
            // SAFETY: the session keeps our streams alive.
            waited = unsafe { api.synchronise(stream) };
        }
        added
    });
    if let Err(refusal) = waited {
        // Dropping the ticket would complete the entry.
        lost.send(refusal);
    } else if let Err(refusal) = queued {
        // SAFETY: no callback was added, so the ticket is still ours.
        let _ = unsafe { Box::from_raw(ticket) }.outcome.set(Err(refusal));
    }
}

/// It runs on a thread of the library's, which it holds up and which may not call the library.
unsafe extern "C" fn finished(_: *mut c_void, status: c_int, ticket: *mut c_void) {
    // SAFETY: `submit` gave the ticket to this callback, which is called once.
    let ticket = unsafe { Box::from_raw(ticket.cast::<Ticket>()) };
    let _ = ticket.outcome.set(super::api::check("work on a stream", status));
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.ring.complete(self.key);
    }
}
