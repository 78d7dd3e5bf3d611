//! A download as a stream.

use crate::engine::fetch::{self, Chunk, Selection};
use crate::engine::{Job, Running};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Report, Result};
use bytes::{Buf, Bytes};
use futures_util::Stream;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{fmt, io};
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};
use tokio::sync::{mpsc, oneshot};

/// An object's bytes in order: an [`AsyncRead`], an [`AsyncBufRead`], and a `Stream` of parts that copies nothing.
///
/// A checksum covers the whole object, so a mismatch comes as an error in place of the last part. An idle reader
/// holds its read-ahead, but no connection and no turn. Dropping it cancels the download.
///
/// An object without a strong ETag cannot be resumed, so its reader keeps its connection. It loses it, and fails, if
/// other calls get nowhere for a whole stall timeout for want of one.
pub struct Reader {
    info: ObjectInfo,
    selection: Selection,
    chunks: mpsc::UnboundedReceiver<Chunk>,
    current: Option<Chunk>,
    state: State,
    /// When the caller was last given something to work on.
    handed_over: Option<Instant>,
}

enum State {
    Running(Running<()>),
    Ended(Box<Report>),
    /// Every later read fails too, so that the failure cannot pass for the end.
    Failed {
        error: Error,
        streamed: bool,
    },
}

impl Reader {
    pub(super) async fn open(job: Job, source: ObjectRef, selection: Selection) -> Result<Reader> {
        let ((announce, announced), (deliver, chunks)) = (oneshot::channel(), mpsc::unbounded_channel());
        let running = job.start(move |call| fetch::to_stream(call, source, selection, announce, deliver))?;
        let Ok(info) = announced.await else {
            return Err(running
                .await
                .err()
                .unwrap_or_else(|| Error::new(ErrorKind::Stopped, "the download never began")));
        };
        Ok(Reader {
            info,
            selection,
            chunks,
            current: None,
            state: State::Running(running),
            handed_over: Some(Instant::now()),
        })
    }

    /// The object's location, size, ETag and metadata.
    pub fn info(&self) -> &ObjectInfo {
        &self.info
    }

    /// The offsets of the bytes that it gives, as for a Content-Range. `None` if the server stated no size.
    pub fn range(&self) -> Option<Range<u64>> {
        self.info.size().map(|size| self.selection.within(size))
    }

    /// How the download went, once a read has met its end.
    pub fn report(&self) -> Option<&Report> {
        match &self.state {
            State::Ended(report) => Some(report),
            _ => None,
        }
    }

    /// The next part, or `None` at the end. Dropping the future loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        ready!(self.poll_current(cx))?;
        Poll::Ready(Ok(self.current.take().map(|chunk| chunk.bytes)))
    }

    /// Makes `current` hold some bytes, unless the object has ended.
    fn poll_current(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let running = match &mut self.state {
            _ if self.current.is_some() => return Poll::Ready(Ok(())),
            State::Running(running) => running,
            State::Ended(_) => return Poll::Ready(Ok(())),
            State::Failed { error, .. } => return Poll::Ready(Err(error.clone())),
        };
        if running.call.tenant.check_process().is_ok() {
            if let Some(since) = self.handed_over.take() {
                running.call.trace.spent(|time| &mut time.caller, since);
            }
            if let Some(chunk) = ready!(self.chunks.poll_recv(cx)) {
                (self.current, self.handed_over) = (Some(chunk), Some(Instant::now()));
                return Poll::Ready(Ok(()));
            }
        }
        self.state = match ready!(Pin::new(running).poll(cx)) {
            Ok(((), report)) => State::Ended(Box::new(report)),
            Err(error) => State::Failed { error, streamed: false },
        };
        self.poll_current(cx)
    }
}

/// Ends after an error.
impl Stream for Reader {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let item = ready!(self.poll_chunk(cx)).transpose();
        let repeated = match &mut self.state {
            State::Failed { streamed, .. } => std::mem::replace(streamed, true),
            _ => false,
        };
        Poll::Ready(item.filter(|_| !repeated))
    }
}

impl AsyncBufRead for Reader {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        ready!(this.poll_current(cx))?;
        Poll::Ready(Ok(this.current.as_ref().map_or(&[], |chunk| &chunk.bytes)))
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        self.current.take_if(|chunk| {
            chunk.bytes.advance(count);
            chunk.bytes.is_empty()
        });
    }
}

impl AsyncRead for Reader {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let available = ready!(self.as_mut().poll_fill_buf(cx))?;
        let count = available.len().min(into.remaining());
        into.put_slice(&available[..count]);
        self.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("info", &self.info).finish_non_exhaustive()
    }
}
