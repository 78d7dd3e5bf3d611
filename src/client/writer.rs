//! An upload as a sink.

use super::Written;
use crate::data::{Part, PartBuffer};
use crate::engine::scheduler::{BufferPermit, Class, Holder, Need};
use crate::engine::{Call, Job, Running, upload};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{GrowingParts, part_size};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::Stored;
use crate::{Buffer, Error, ErrorKind, GpuBytes, Result};
use objring_runtime::{ParentOnly, Task};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{fmt, io};
use tokio::io::AsyncWrite;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// Chunks double with what has been written, between these sizes. The first is assured.
const CHUNK_MIN_BYTES: u64 = 16 << 10;
const CHUNK_MAX_BYTES: u64 = 256 << 10;
/// Larger parts get larger chunks, since a process may hold only so many mappings.
const CHUNKS_PER_PART_MAX: u64 = 64;
/// A shorter `Bytes` is copied, which costs less than sending it apart, and frees whatever it is a view of.
const SHARED_MIN_BYTES: u64 = 4096;

/// Uploads data that comes bit by bit, in parallel parts. It is an [`AsyncWrite`] that waits when the server is slower.
///
/// It holds about as much memory as it has been given and not yet sent. The object appears only on [`Writer::finish`]
/// or `shutdown`; a flush cannot send less than a part. Dropping the writer before then aborts the upload.
pub struct Writer {
    call: Arc<Call>,
    state: State,
    /// Taken when the last part has been sent.
    parts: Option<mpsc::UnboundedSender<Part>>,
    filling: Option<Filling>,
    part_sizes: GrowingParts,
    /// One for each part that it may hold.
    slots: Arc<Semaphore>,
    holder: Holder,
    grown: Arc<Grown>,
    /// These wait on a ring: a permit that went to a future which nobody polls would be lost to all.
    next_slot: Option<Task<OwnedSemaphorePermit>>,
    next_chunk: Option<Task<Result<BufferPermit>>>,
    written: u64,
    /// Those among them that it has copied, by which its chunks grow.
    copied: u64,
    size: Size,
    /// When the caller was last free to write more.
    accepted_at: Option<Instant>,
}

#[derive(Clone, Copy)]
pub(super) enum Size {
    Unknown,
    About(u64),
    Exactly(u64),
}

enum State {
    Running(Running<Stored>),
    Ended(Box<Result<Written>>),
}

struct Filling {
    buffer: PartBuffer,
    slot: ParentOnly<OwnedSemaphorePermit>,
    assured: Option<BufferPermit>,
    /// What it counts against the memory limit, which is never more than its size.
    charged: u64,
}

/// The permit of the part that is being filled. It goes when the upload ends, even if nobody polls the writer.
#[derive(Default)]
struct Grown(Mutex<Option<BufferPermit>>);

struct ReleaseAtTheEnd(Arc<Grown>);

impl Grown {
    fn lock(&self) -> MutexGuard<'_, Option<BufferPermit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ReleaseAtTheEnd {
    fn drop(&mut self) {
        drop(self.0.lock().take());
    }
}

impl Size {
    fn exact(self) -> Option<u64> {
        if let Size::Exactly(size) = self { Some(size) } else { None }
    }

    fn stated(self) -> Option<u64> {
        if let Size::About(size) = self { Some(size) } else { self.exact() }
    }
}

impl Writer {
    pub(super) fn start(job: Job, headers: Headers, size: Size) -> Result<Writer> {
        // An estimate may be low, and some servers need all parts to have one size.
        let ample = size.exact().or(size.stated().map(|size| size.saturating_add(size / 4)));
        let sized = part_size(job.tenant.tuning.part_size, size.stated()).and_then(|least| {
            let part_size = part_size(least, ample).unwrap_or(least);
            Ok((part_size, job.tenant.check_memory(part_size.min(size.exact().unwrap_or(u64::MAX)))?))
        });
        let (part_size, memory_limit) = sized.map_err(|error| error.during(job.operation, &job.location))?;
        // Several parts must fit the memory, or nothing is sent while one is filled.
        let size_max = if job.tenant.sender.endpoint().needs_equal_parts() { part_size } else { memory_limit / 4 };
        let (parts, received) = mpsc::unbounded_channel();
        let grown = Arc::new(Grown::default());
        let release = ReleaseAtTheEnd(Arc::clone(&grown));
        let running = job.start(async move |call| {
            let _release = release;
            upload::from_stream(call, headers, received, size.exact()).await
        })?;
        Ok(Writer {
            call: Arc::clone(&running.call),
            slots: Arc::new(Semaphore::new(running.call.tenant.parts_held_max())),
            state: State::Running(running),
            parts: Some(parts),
            filling: None,
            part_sizes: GrowingParts::new(part_size, ample.unwrap_or(0), size_max),
            holder: Holder::new(),
            grown,
            next_slot: None,
            next_chunk: None,
            written: 0,
            copied: 0,
            size,
            accepted_at: Some(Instant::now()),
        })
    }

    /// Copies all of `bytes`. If this future is dropped, only some of them may have been taken.
    pub async fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[poll_fn(|cx| self.poll_put(cx, bytes)).await?..];
        }
        Ok(())
    }

    /// As [`Writer::put`], with no copy: the bytes are shared until their parts have been sent. Meanwhile host bytes
    /// count against the memory limit.
    ///
    /// Under 4 KiB are copied all the same. So are those of a GPU's bytes that do not make up a whole part, through
    /// its staging.
    pub async fn put_bytes(&mut self, bytes: impl Into<Payload>) -> Result<()> {
        let mut rest: Payload = bytes.into();
        while !rest.is_empty() {
            let before = rest.len();
            poll_fn(|cx| self.poll_part(cx, before)).await?;
            let part = &mut self.filling.as_mut().expect("it has just been made").buffer;
            match rest.on_gpu().cloned() {
                Some(bytes) if part.missing() < part.size() || before < part.size() => {
                    let len = rest.split_to(part.missing()).len() as usize;
                    let copied = self.copy_to_host(bytes.slice(..len)).await.map_err(|error| self.fail(error))?;
                    self.put(&copied).await?;
                }
                None if before < SHARED_MIN_BYTES => {
                    return self.put(&rest.slices().collect::<Vec<_>>().concat()).await;
                }
                on_gpu => {
                    let len = if on_gpu.is_some() { 0 } else { before.min(part.missing()) };
                    poll_fn(|cx| self.poll_charge(cx, len)).await.map_err(|error| self.fail(error))?;
                    self.filling.as_mut().expect("it is still there").buffer.share(&mut rest);
                    (self.written, self.accepted_at) = (self.written + before - rest.len(), Some(Instant::now()));
                }
            }
        }
        Ok(())
    }

    /// Sends the rest and makes the object. After a `shutdown`, this only gives the result.
    pub async fn finish(mut self) -> Result<Written> {
        poll_fn(|cx| self.poll_finish(cx)).await
    }

    fn copy_to_host(&self, bytes: GpuBytes) -> impl Future<Output = Result<Buffer>> + use<> {
        let call = Arc::clone(&self.call);
        async move {
            if !call.tenant.tuning.gpu_staging {
                return Err(Error::new(ErrorKind::Gpu, "staging is forbidden, and these bytes are not a whole part"));
            }
            call.trace.update(|report| report.staged_bytes += bytes.len() as u64);
            call.on_gpu(bytes.read()).await
        }
    }

    fn poll_put(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        ready!(self.poll_part(cx, bytes.len() as u64))?;
        while let Some(part) = self.filling.as_mut().filter(|_| !bytes.is_empty()) {
            if let count @ 1.. = part.buffer.copy(bytes) {
                (self.written, self.accepted_at) = (self.written + count as u64, Some(Instant::now()));
                self.copied += count as u64;
                return Poll::Ready(Ok(count));
            }
            ready!(self.poll_chunk(cx, bytes.len() as u64)).map_err(|error| self.fail(error))?;
        }
        Poll::Ready(Ok(0))
    }

    /// Makes `filling` a part that is not full, if `len` more bytes are coming.
    fn poll_part(&mut self, cx: &mut Context<'_>, len: u64) -> Poll<Result<()>> {
        self.count_callers_time();
        if let Poll::Ready(Err(error)) = self.poll_outcome(cx) {
            return Poll::Ready(Err(error));
        }
        if self.parts.is_none() {
            return Poll::Ready(Err(self.call.explain(Error::invalid("the writer has been shut down"))));
        }
        let left = self.size.exact().map_or(u64::MAX, |size| size - self.written);
        if len > left {
            return Poll::Ready(Err(self.wrong_size(self.written.saturating_add(len))));
        }
        // A full part waits for the next byte, since only that shows that it is not the last.
        if len > 0 && self.filling.as_ref().is_some_and(|part| part.buffer.missing() == 0) {
            self.send_part(false);
        }
        if len > 0 && self.filling.is_none() {
            let slot = ParentOnly::new(ready!(self.poll_slot(cx)).map_err(|error| self.fail(error))?);
            let buffer = PartBuffer::new(self.part_sizes.next_size().min(left));
            self.filling = Some(Filling { buffer, slot, assured: None, charged: 0 });
        }
        Poll::Ready(Ok(()))
    }

    fn poll_slot(&mut self, cx: &mut Context<'_>) -> Poll<Result<OwnedSemaphorePermit>> {
        let slots = Arc::clone(&self.slots);
        if self.next_slot.is_none()
            && let Ok(slot) = Arc::clone(&slots).try_acquire_owned()
        {
            return Poll::Ready(Ok(slot));
        }
        let acquire = async move || slots.acquire_owned().await.expect("it is never closed");
        let slot = ready!(
            Pin::new(self.next_slot.get_or_insert_with(|| self.call.engine().nearest_ring().spawn(acquire))).poll(cx)
        );
        self.next_slot = None;
        Poll::Ready(Ok(slot?))
    }

    /// Adds a chunk to the part that is being filled, for `wanted` bytes and those that are likely to follow.
    fn poll_chunk(&mut self, cx: &mut Context<'_>, wanted: u64) -> Poll<Result<()>> {
        let (call, part) = (&self.call, self.filling.as_mut().expect("the caller has made one"));
        let (part_size, missing) = (part.buffer.size(), part.buffer.missing());
        // A NIC takes one run of memory, so a part in chunks would have to be joined.
        let is_for_a_nic =
            call.tenant.rdma().is_some() && self.copied.max(wanted).max(self.size.stated().unwrap_or(0)) >= part_size;
        let chunk_max = CHUNK_MAX_BYTES.max(part_size / CHUNKS_PER_PART_MAX);
        let len = if is_for_a_nic {
            missing
        } else {
            self.copied.max(wanted).next_power_of_two().clamp(CHUNK_MIN_BYTES, chunk_max).min(missing)
        };
        if self.copied == 0 && len <= CHUNK_MIN_BYTES {
            part.assured = Some(call.scheduler().assured(len));
        } else {
            ready!(self.poll_charge(cx, len))?;
        }
        let no_memory = |cause| Error::caused(ErrorKind::Io, format!("cannot allocate {len} bytes"), cause);
        let chunk = Buffer::for_overwrite(len as usize).map_err(no_memory)?;
        self.filling.as_mut().expect("it is still there").buffer.add_chunk(chunk);
        Poll::Ready(Ok(()))
    }

    /// Counts `len` more bytes of the part that is being filled against the memory limit.
    fn poll_charge(&mut self, cx: &mut Context<'_>, len: u64) -> Poll<Result<()>> {
        let (call, part) = (&self.call, self.filling.as_mut().expect("the caller has made one"));
        let (part_size, bytes) = (part.buffer.size(), len.min(part.buffer.size() - part.charged));
        if bytes == 0 {
            return Poll::Ready(Ok(()));
        }
        let need = call.tenant.share.own(Need { part_size, ..self.holder.needs(Class::Filling, bytes) });
        let permit = match self.next_chunk.is_none().then(|| call.scheduler().try_reserve(need)).flatten() {
            Some(permit) => permit,
            None => {
                let own = Arc::clone(call);
                let reserve = || call.engine().nearest_ring().spawn(async move || own.reserve(need).await);
                let reserved = Pin::new(self.next_chunk.get_or_insert_with(reserve)).poll(cx);
                // The upload may be cancelled while this waits.
                if let (Poll::Pending, Poll::Ready(Err(error))) = (&reserved, self.poll_outcome(cx)) {
                    return Poll::Ready(Err(error));
                }
                let reserved = ready!(reserved);
                self.next_chunk = None;
                reserved??
            }
        };
        let Some(part) = &mut self.filling else { return self.poll_outcome(cx).map_ok(drop) };
        part.charged += permit.bytes();
        match &mut *self.grown.lock() {
            Some(grown) => grown.merge(permit),
            none => *none = Some(permit),
        }
        Poll::Ready(Ok(()))
    }

    fn send_part(&mut self, last: bool) {
        let Some(parts) = &self.parts else { return };
        let mut part = Part { payload: Payload::default(), last, held: None };
        self.next_chunk = None;
        if let Some(Filling { buffer, slot, assured, .. }) = self.filling.take() {
            let mut grown = self.grown.lock().take();
            grown.iter_mut().for_each(|permit| permit.reclassify(Class::Whole));
            part.payload = buffer.into_payload();
            part.held = Some(Box::new((assured, grown, slot)));
        }
        // An upload that has failed says so through its task.
        let _ = parts.send(part);
    }

    fn poll_finish(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written>> {
        self.count_callers_time();
        if self.parts.is_some()
            && self.size.exact().is_some_and(|size| size != self.written)
            && self.poll_outcome(cx).is_pending()
        {
            self.wrong_size(self.written);
        }
        if self.call.tenant.check_process().is_ok() {
            self.send_part(true);
        }
        (self.parts, self.next_slot) = (None, None);
        self.poll_outcome(cx)
    }

    fn wrong_size(&mut self, given: u64) -> Error {
        let size = self.size.exact().unwrap_or_default();
        self.fail(Error::invalid(format!("the writer was given {given} bytes, where its exact size is {size}")))
    }

    /// The caller may go on after an error, and the object must not then be made with bytes missing.
    fn fail(&mut self, error: Error) -> Error {
        let error = self.call.explain(error);
        self.end(Err(error.clone()));
        error
    }

    fn poll_outcome(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written>> {
        match &mut self.state {
            State::Ended(outcome) => Poll::Ready((**outcome).clone()),
            State::Running(running) => {
                let outcome = ready!(Pin::new(running).poll(cx));
                self.end(outcome.map(|stored| Written::new(self.call.location.clone(), stored)));
                self.poll_outcome(cx)
            }
        }
    }

    fn end(&mut self, outcome: Result<Written>) {
        (self.state, self.filling) = (State::Ended(Box::new(outcome)), None);
        (self.next_slot, self.next_chunk, self.grown) = (None, None, Arc::default());
        // The task may not have seen its cancellation yet, and must not get a last part.
        self.parts = None;
    }

    fn count_callers_time(&mut self) {
        if let Some(since) = self.accepted_at.take().filter(|_| self.call.tenant.check_process().is_ok()) {
            self.call.trace.spent(|time| &mut time.caller, since);
        }
    }
}

impl AsyncWrite for Writer {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_put(cx, bytes).map_err(io::Error::from)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.poll_outcome(cx) {
            Poll::Ready(Err(error)) => Poll::Ready(Err(error.into())),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_finish(cx).map(|outcome| outcome.map(drop).map_err(io::Error::from))
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("location", &self.call.location).finish_non_exhaustive()
    }
}
