//! A download as a stream.

use crate::data::{Chunk, StreamReceiver};
use crate::engine::fetch::{self, Selection, Wanted};
use crate::engine::{Call, Job, Running};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Report, Result};
use bytes::{Buf, Bytes};
use futures_util::Stream;
use objring_runtime::TaskError;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use std::{fmt, io};
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};
use tokio::sync::oneshot;

/// An object's bytes in order: an [`AsyncRead`], an [`AsyncBufRead`], and a `Stream` of chunks that copies nothing.
///
/// It is always sure of one chunk. It reads further ahead, in parallel, only as far as you keep up, and gives that
/// memory back when other calls need it. While you do not read, the server is held back by TCP; the connection is
/// closed after 5 s, or when others need the socket, and the download resumes on the same version.
///
/// A checksum covers the whole object, so a mismatch comes as an error in place of the last chunk. Dropping a reader
/// cancels the download. A deadline runs until you have taken all that was read ahead.
///
/// An object without a strong ETag cannot be resumed, so its reader keeps its connection. It loses it, and fails, if
/// other calls get nowhere for a whole stall timeout for want of one.
pub struct Reader {
    info: ObjectInfo,
    selection: Selection,
    call: Arc<Call>,
    chunks: StreamReceiver,
    current: Option<Chunk>,
    running: Option<Running<()>>,
    /// How the download has ended. Some of its chunks may still be unread.
    outcome: Option<Result<Report>>,
    /// A read has met the outcome. After a failure every later read fails too, so that it cannot pass for the end.
    at_the_end: bool,
    error_was_streamed: bool,
    /// When the caller was last given something to work on.
    handed_over: Option<Instant>,
}

impl Reader {
    pub(super) async fn open(job: Job, wanted: Wanted) -> Result<Reader> {
        let (selection, (announce, announced)) = (wanted.selection, oneshot::channel());
        let running = job.start(move |call| fetch::to_stream(call, wanted, announce))?;
        let Ok((info, chunks)) = announced.await else {
            return Err(running
                .await
                .err()
                .unwrap_or_else(|| Error::new(ErrorKind::Stopped, "the download never began")));
        };
        Ok(Reader {
            info,
            selection,
            call: Arc::clone(&running.call),
            chunks,
            current: None,
            running: Some(running),
            outcome: None,
            at_the_end: false,
            error_was_streamed: false,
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
        self.outcome.as_ref().filter(|_| self.at_the_end)?.as_ref().ok()
    }

    /// The next chunk, or `None` at the end. Dropping the future loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    pub(super) fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>>> {
        ready!(self.poll_current(cx))?;
        Poll::Ready(Ok(self.current.take().map(|chunk| chunk.bytes)))
    }

    /// Makes `current` hold some bytes, unless the object has ended.
    fn poll_current(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        while self.current.is_none() && !self.at_the_end {
            if self.call.tenant.check_process().is_err() {
                (self.outcome, self.at_the_end) = (Some(Err(self.call.explain(TaskError::Forked.into()))), true);
                break;
            }
            self.handed_over.take().inspect(|since| self.call.trace.spent(|time| &mut time.caller, *since));
            match (self.chunks.poll_next(cx), &mut self.running) {
                (Poll::Ready(chunk), _) => (self.current, self.handed_over) = (Some(chunk), Some(Instant::now())),
                (Poll::Pending, Some(running)) => {
                    let outcome = ready!(Pin::new(running).poll(cx));
                    (self.outcome, self.running) = (Some(outcome.map(|((), report)| report)), None);
                }
                (Poll::Pending, None) => self.at_the_end = true,
            }
        }
        match &self.outcome {
            Some(Err(error)) if self.at_the_end => Poll::Ready(Err(error.clone())),
            _ => Poll::Ready(Ok(())),
        }
    }
}

/// Ends after an error.
impl Stream for Reader {
    type Item = Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        let item = ready!(self.poll_chunk(cx)).transpose();
        let repeated = matches!(item, Some(Err(_))) && std::mem::replace(&mut self.error_was_streamed, true);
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
