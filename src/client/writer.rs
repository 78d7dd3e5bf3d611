//! An upload as a sink.

use super::Written;
use crate::engine::upload::{self, Piece};
use crate::engine::{Call, Job, Room, Rooms, Running};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{GrowingParts, part_size};
use crate::protocol::s3::put::Stored;
use crate::{Buffer, Error, Result};
use objring_runtime::Task;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{fmt, io};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;

/// Uploads data of unknown length, in parallel parts. It is an [`AsyncWrite`] that waits when the server is slower.
///
/// The object appears only on [`Writer::finish`] or `shutdown`; a flush cannot send less than a part. Dropping the
/// writer before then aborts the upload.
pub struct Writer {
    call: Arc<Call>,
    state: State,
    /// Taken when the last piece has been sent.
    pieces: Option<mpsc::UnboundedSender<Piece>>,
    filling: Option<Part>,
    next_part: Option<Task<Result<Part>>>,
    part_sizes: GrowingParts,
    rooms: Arc<Rooms>,
    /// When the caller was last free to write more.
    accepted_at: Option<Instant>,
}

enum State {
    Running(Running<Stored>),
    Ended(Box<Result<Written>>),
}

struct Part {
    buffer: Buffer,
    len: usize,
    room: Room,
}

impl Writer {
    pub(super) fn start(job: Job, headers: Headers, expected_size: Option<u64>) -> Result<Writer> {
        // An estimate may be low, and some servers need all parts to have one size.
        let ample = expected_size.map(|size| size.saturating_add(size / 4));
        let sized = part_size(job.tenant.tuning.part_size, expected_size).and_then(|least| {
            let size = part_size(least, ample).unwrap_or(least);
            job.tenant.engine.memory.check(size).map(|()| size)
        });
        let part_size = sized.map_err(|error| error.during(job.operation, &job.location))?;
        let may_grow = !job.tenant.sender.endpoint().needs_equal_parts();
        // Several parts must fit the memory, or nothing is sent while one is filled.
        let size_max = if may_grow { job.tenant.engine.memory.limit() / 4 } else { part_size };
        let part_sizes = GrowingParts::new(part_size, ample.unwrap_or(0), size_max);
        let (pieces, received) = mpsc::unbounded_channel();
        let running = job.start(move |call| upload::from_stream(call, headers, received))?;
        Ok(Writer {
            call: Arc::clone(&running.call),
            rooms: Arc::new(Rooms::new(&running.call.tenant)),
            state: State::Running(running),
            pieces: Some(pieces),
            filling: None,
            next_part: None,
            part_sizes,
            accepted_at: Some(Instant::now()),
        })
    }

    /// Takes all of `bytes`. If this future is dropped, only some of them may have been taken.
    pub async fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[poll_fn(|cx| self.poll_put(cx, bytes)).await?..];
        }
        Ok(())
    }

    /// Sends the rest and makes the object. After a `shutdown`, this only gives the result.
    pub async fn finish(mut self) -> Result<Written> {
        poll_fn(|cx| self.poll_finish(cx)).await
    }

    fn poll_put(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.count_callers_time();
        if let Poll::Ready(Err(error)) = self.poll_outcome(cx) {
            return Poll::Ready(Err(error));
        }
        if self.pieces.is_none() {
            return Poll::Ready(Err(self.call.explain(Error::invalid("the writer has been shut down"))));
        }
        if bytes.is_empty() {
            return Poll::Ready(Ok(0));
        }
        // A full part waits for the next byte, since only that shows that it is not the last.
        if self.filling.as_ref().is_some_and(|part| part.len == part.buffer.len()) {
            self.send_part(false);
        }
        let part = match &mut self.filling {
            Some(part) => part,
            None => {
                let part = ready!(self.poll_next_part(cx))?;
                self.filling.insert(part)
            }
        };
        let count = bytes.len().min(part.buffer.len() - part.len);
        part.buffer[part.len..][..count].copy_from_slice(&bytes[..count]);
        part.len += count;
        self.accepted_at = Some(Instant::now());
        Poll::Ready(Ok(count))
    }

    fn poll_next_part(&mut self, cx: &mut Context<'_>) -> Poll<Result<Part>> {
        let leasing = self.next_part.get_or_insert_with(|| {
            let (call, rooms, len) = (Arc::clone(&self.call), Arc::clone(&self.rooms), self.part_sizes.next_size());
            // Waiting for memory needs a timer, and so a ring.
            self.call.engine().nearest_ring().spawn(async move || {
                let (buffer, mut room) = rooms.lease(&call, len).await?;
                room.reservation.set_parked(true);
                Ok(Part { buffer, len: 0, room })
            })
        });
        let part = ready!(Pin::new(leasing).poll(cx)).unwrap_or_else(|error| Err(error.into()));
        self.next_part = None;
        // The caller may go on after an error, and the object must not then be made with bytes missing.
        Poll::Ready(part.map_err(|error| self.call.explain(error)).inspect_err(|error| self.end(Err(error.clone()))))
    }

    fn send_part(&mut self, last: bool) {
        let Some(pieces) = &self.pieces else { return };
        let mut piece = Piece { payload: Default::default(), last, room: None };
        if let Some(Part { mut buffer, len, mut room }) = self.filling.take() {
            buffer.truncate(len);
            room.reservation.set_parked(false);
            (piece.payload, piece.room) = (buffer.into(), Some(room));
        }
        // An upload that has failed says so through its task.
        let _ = pieces.send(piece);
    }

    fn poll_finish(&mut self, cx: &mut Context<'_>) -> Poll<Result<Written>> {
        self.count_callers_time();
        if self.call.tenant.check_process().is_ok() {
            self.send_part(true);
        }
        (self.pieces, self.next_part) = (None, None);
        self.poll_outcome(cx)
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
        (self.state, self.filling, self.next_part) = (State::Ended(Box::new(outcome)), None, None);
        // The task may not have seen its cancellation yet, and must not get a last piece.
        self.pieces = None;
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
