//! Reads one version of an object from a position on, over as many requests as that takes.
//!
//! A reply gets at the destination only after its head has matched the version and the position.

use crate::data::checksum_by_chunks;
use crate::engine::Call;
use crate::engine::connection::{Failure, Reply};
use crate::engine::rdma::{self, GpuRoute, Target};
use crate::engine::request::{Attempts, StragglerMonitor};
use crate::protocol::http::{ByteRange, Head};
use crate::protocol::s3::checksum::RunningChecksum;
use crate::protocol::s3::get::{Extent, Identity, ObjectRef};
use crate::{Error, ErrorKind, Result};
use objring_runtime::{Buffer, pool, timeout};
use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

/// How long a reply is kept open while nobody reads it. Servers give up after 20 s or so.
const IDLE_MAX: Duration = Duration::from_secs(5);
const SKIP_STEP_BYTES: u64 = 64 << 10;

/// The object, and the version of it that the first reply showed.
pub(super) struct Version {
    pub(super) source: ObjectRef,
    pub(super) identity: Identity,
    /// Whether each part is offered to RDMA first.
    pub(super) by_rdma: bool,
    pub(super) gpu_route: OnceLock<GpuRoute>,
    /// A range has got the whole object, so all must come in one reply.
    pub(super) ranges_ignored: AtomicBool,
}

pub(super) struct RangeReader {
    pub(super) attempts: Attempts,
    pub(super) version: Arc<Version>,
    /// The offset of the next byte to deliver.
    pub(super) position: u64,
    /// Where to stop. It is `None` until a body of no stated length has ended.
    pub(super) end: Option<u64>,
    pub(super) body: Option<Body>,
    /// The server ignores ranges, so reading goes on by fetching the whole object and skipping.
    pub(super) unranged: bool,
    /// Bytes have left this reader. Without an ETag, no other reply may then be joined to them.
    pub(super) delivered: bool,
    /// The latest reply ends when its connection does, so a cut would pass for the end of the object.
    pub(super) unframed: bool,
    /// It has failed only because a reply that was cut cannot be resumed.
    pub(super) cut_off: bool,
    /// It is one of several, and so fails if the server ignores its range.
    pub(super) is_part: bool,
    /// Its reply was closed because others needed the socket.
    pub(super) was_parked: bool,
    pub(super) asks_for_one_chunk: bool,
    /// Of the bytes that it has delivered.
    pub(super) checksum: Option<RunningChecksum>,
}

/// An open reply.
pub(super) struct Body {
    pub(super) reply: Reply,
    /// The offset of its next byte.
    pub(super) position: u64,
    pub(super) end: Option<u64>,
}

impl Version {
    pub(super) fn new(source: ObjectRef, identity: Identity, by_rdma: bool) -> Arc<Version> {
        Arc::new(Version { source, identity, by_rdma, gpu_route: OnceLock::new(), ranges_ignored: false.into() })
    }

    /// What a later reply holds, if it is of this version. `None` if the server ignored the range.
    fn extent_of(&self, head: &Head, asked: Option<ByteRange>) -> Result<Option<Extent>> {
        self.identity.check(head, None)?;
        let extent = Extent::of(head, asked)?;
        if extent.range_ignored {
            return Ok(None);
        }
        self.identity.check(head, extent.size).map(|()| Some(extent))
    }

    /// Asks once for `bytes`, which another reply is slow to bring. Any failure leaves them to that one.
    async fn hedge(&self, call: &Call, bytes: Range<u64>) -> Option<Body> {
        let range = Some(ByteRange::Bounded { start: bytes.start, end: bytes.end });
        let request = self.source.pinned(&self.identity).get(range).without_checksums();
        let (head, reply) = call.tenant.sender.send(&request, None, false, &call.trace).await.ok()?;
        let extent = self.extent_of(&head, range).ok()??;
        Some(Body { reply, position: extent.start, end: extent.end })
    }
}

impl RangeReader {
    /// A reader over `bytes`, which has no reply open yet.
    pub(super) fn new(attempts: Attempts, version: Arc<Version>, bytes: Range<u64>) -> RangeReader {
        let (position, end) = (bytes.start, Some(bytes.end));
        RangeReader {
            attempts,
            version,
            position,
            end,
            body: None,
            unranged: false,
            delivered: false,
            unframed: false,
            cut_off: false,
            is_part: false,
            was_parked: false,
            asks_for_one_chunk: false,
            checksum: None,
        }
    }

    pub(super) fn call(&self) -> Arc<Call> {
        Arc::clone(&self.attempts.call)
    }

    /// Fills `buffer` from the position on, and gives it back cut to the bytes that there were.
    pub(super) async fn fill(&mut self, buffer: Buffer) -> Result<Buffer> {
        let (start, pinned) = (self.position, self.version.identity.etag.is_some());
        let mut buffer = pool::swap_for_local(buffer);
        if self.version.by_rdma && self.body.is_none() {
            buffer = Box::pin(self.fill_by_rdma(buffer)).await?;
            if let Some(checksum) = &mut self.checksum {
                Box::pin(checksum_by_chunks(checksum, [&buffer[..(self.position - start) as usize]])).await;
            }
        }
        while self.position - start < buffer.len() as u64 && Some(self.position) != self.end {
            if self.body.is_none() {
                Box::pin(self.reopen(start + buffer.len() as u64)).await?;
            }
            let before = self.position;
            let (back, result) = self.read(buffer, start).await;
            buffer = back;
            if let Err(error) = result {
                self.body = None;
                if pinned && self.position > before {
                    self.attempts.progressed();
                } else if !pinned && self.delivered {
                    self.cut_off = error.is_transient();
                    return Err(error);
                } else if !pinned {
                    self.position = start;
                    self.checksum = self.checksum.map(|checksum| RunningChecksum::new(checksum.finish().algorithm()));
                }
                Box::pin(self.attempts.recover(Failure::unanswered(error))).await?;
            }
        }
        self.close_if_ended().await?;
        if Some(self.position) == self.end {
            self.release();
        }
        self.delivered = true;
        buffer.truncate((self.position - start) as usize);
        self.count_received(buffer.len());
        Ok(buffer)
    }

    pub(super) fn count_received(&self, len: usize) {
        self.attempts.call.engine().counters.bytes_received.fetch_add(len as u64, Ordering::Relaxed);
    }

    /// Moves the position past whatever RDMA can put at the front of `buffer`.
    pub(super) async fn fill_by_rdma<T: Target>(&mut self, buffer: T) -> Result<T> {
        let bytes = self.position..self.end.unwrap_or(self.position).min(self.position + buffer.size());
        let Version { source, identity, .. } = &*self.version;
        let (buffer, moved) = rdma::read(&mut self.attempts, source, identity, bytes, buffer).await?;
        self.position += moved;
        Ok(buffer)
    }

    /// Reads what the open reply has for `buffer`, whose first byte is at the offset `start`.
    async fn read(&mut self, buffer: Buffer, start: u64) -> (Buffer, Result<()>) {
        if let Err(error) = self.skip_to_position().await {
            return (buffer, Err(error));
        }
        let body = self.body.as_mut().expect("the caller has opened one");
        let stop = [body.end, self.end].into_iter().flatten().fold(start + buffer.len() as u64, u64::min);
        let mut unfilled = (self.position - start) as usize..(stop - start) as usize;
        let call = &*self.attempts.call;
        let resumable = self.version.identity.etag.is_some() && !self.unranged && body.end.is_some();
        let monitor = StragglerMonitor::new(call, &body.reply, unfilled.len()).filter(|_| resumable);
        let ((buffer, result), replacement) = {
            let progress = Cell::new(unfilled.start);
            let read =
                pin!(body.reply.read(buffer, &mut unfilled, Some(&progress), self.checksum.as_mut(), &call.trace));
            let replace = async || self.version.hedge(call, start + progress.get() as u64..self.end?).await;
            match &monitor {
                Some(monitor) => Box::pin(monitor.watch(call, read, replace)).await,
                None => (read.await, None),
            }
        };
        self.position = start + unfilled.start as u64;
        body.position = self.position;
        if replacement.is_some() {
            self.body = replacement;
            return (buffer, Ok(()));
        }
        if let Some(monitor) = monitor.filter(|_| unfilled.is_empty()) {
            monitor.finished(call);
        }
        (buffer, if result.is_ok() { self.close_if_ended().await } else { result })
    }

    async fn skip_to_position(&mut self) -> Result<()> {
        let body = self.body.as_mut().expect("the caller has opened one");
        while body.position < self.position {
            if body.reply.is_done() {
                return Err(ended_early());
            }
            let mut unfilled = 0..(self.position - body.position).min(SKIP_STEP_BYTES) as usize;
            let scratch = Buffer::new(unfilled.len());
            body.reply.read(scratch, &mut unfilled, None, None, &self.attempts.call.trace).await.1?;
            body.position += unfilled.start as u64;
        }
        Ok(())
    }

    async fn close_if_ended(&mut self) -> Result<()> {
        let Some(body) = self.body.take_if(|body| body.reply.is_done() || Some(body.position) == body.end) else {
            return Ok(());
        };
        if body.end.or(self.end).is_some_and(|end| body.position < end) {
            return Err(ended_early());
        }
        // Every byte is here, so only a reply that goes on is a fault, and not one whose framing is cut.
        let finished = body.reply.finish(&self.attempts.call.engine().pool).await;
        finished.or_else(|error| if error.is_transient() { Ok(()) } else { Err(error) })?;
        if body.end.is_none() {
            self.end = self.end.or(Some(body.position));
        }
        self.attempts.succeeded();
        self.attempts.release_permit();
        Ok(())
    }

    /// Asks for the rest, of which the bytes up to `chunk_end` are needed now.
    async fn reopen(&mut self, chunk_end: u64) -> Result<()> {
        let version = Arc::clone(&self.version);
        if version.identity.etag.is_none() && self.delivered {
            self.cut_off = true;
            return Err(Error::protocol("the object has no ETag, so an interrupted download cannot be resumed"));
        }
        loop {
            let pinned = version.source.pinned(&version.identity);
            let end = self.end.map(|end| if self.asks_for_one_chunk { end.min(chunk_end) } else { end });
            match self.reopen_at(&pinned, &version, end).await {
                Err(error) if version.identity.goes_on_by_id(&pinned, &error) => {}
                Ok(false) if self.is_part => {
                    version.ranges_ignored.store(true, Ordering::Relaxed);
                    return Err(Error::protocol("the server ignored the range"));
                }
                Ok(false) => self.unranged = true,
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Returns false if the bytes cannot be had with a range.
    async fn reopen_at(&mut self, pinned: &ObjectRef, version: &Version, end: Option<u64>) -> Result<bool> {
        let identity = &version.identity;
        let range = match (self.position, end) {
            _ if self.unranged => None,
            (0, end) if end == identity.size => None,
            (start, Some(end)) => Some(ByteRange::Bounded { start, end }),
            (start, None) => Some(ByteRange::From(start)),
        };
        let request = pinned.get(range);
        let (head, reply) = match self.attempts.send(&request).await {
            // A body of no stated length may have been cut after its last byte.
            Err(error) if error.kind() == ErrorKind::InvalidRange && matches!(range, Some(ByteRange::From(_))) => {
                return Ok(false);
            }
            answer => answer.map_err(|error| identity.explain_refusal(error))?,
        };
        let Some(extent) = version.extent_of(&head, range)? else { return Ok(false) };
        if extent.end.is_some_and(|reached| reached < end.unwrap_or(self.position)) {
            return Err(Error::protocol("the object is shorter than an earlier reply showed"));
        }
        self.end = self.end.or(extent.end);
        self.unframed = head.framing.ends_at_close() && self.end.is_none();
        self.body = Some(Body { reply, position: extent.start, end: extent.end });
        Ok(true)
    }

    /// Gives up the open reply and the permit. The next fill asks again.
    pub(super) fn release(&mut self) {
        self.body = None;
        self.attempts.release_permit();
    }

    /// Waits for something other than the server, which may in turn be waiting for our socket.
    pub(super) async fn idle_while<T>(&mut self, waiting: impl Future<Output = T>) -> T {
        let mut waiting = pin!(waiting);
        match poll_fn(|cx| Poll::Ready(waiting.as_mut().poll(cx))).await {
            Poll::Ready(output) => output,
            Poll::Pending => Box::pin(self.suspend_while(waiting)).await,
        }
    }

    async fn suspend_while<F: Future>(&mut self, mut waiting: Pin<&mut F>) -> F::Output {
        // Without an ETag the reply cannot be had again, so it is given up only if the client is stuck behind it.
        let (call, may_park) = (self.call(), self.version.identity.etag.is_some() || !self.delivered);
        let patience = if may_park { IDLE_MAX } else { call.tenant.tuning.stall_timeout };
        let successes = || call.tenant.endpoint.successes.load(Ordering::Relaxed);
        while let Some(permit) = &mut self.attempts.permit {
            let before = successes();
            match timeout(patience, permit.suspend_while(waiting.as_mut(), may_park)).await {
                Ok(Some(output)) => return output,
                Ok(None) => self.was_parked = true,
                Err(_) if may_park || (call.scheduler().gauges().requests_waiting > 0 && successes() == before) => {}
                Err(_) => continue,
            }
            self.release();
        }
        waiting.await
    }
}

fn ended_early() -> Error {
    Error::new(ErrorKind::Disconnected, "the body ended before the bytes that its head announced").transient()
}
