//! The one pipeline of parts, for downloads, uploads and copies: it gets each part its permit, and collects them all.
//!
//! Whatever it waits for, it goes on collecting, so a failure ends the transfer at once. It has no I/O of its own.

use super::scheduler::{Grant, Kind, Need, Priority, Share};
use crate::Result;
use crate::report::Trace;
use futures_util::StreamExt;
use futures_util::future::{Either, LocalBoxFuture};
use futures_util::stream::FuturesUnordered;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

pub(super) type RunningPart<'a, T> = LocalBoxFuture<'a, Result<T>>;

pub(super) struct Pipeline<'a, T> {
    share: &'a Arc<Share>,
    priority: Priority,
    trace: &'a Trace,
    running: FuturesUnordered<RunningPart<'a, T>>,
}

impl<'a, T> Pipeline<'a, T> {
    pub(super) fn new(share: &'a Arc<Share>, priority: Priority, trace: &'a Trace) -> Pipeline<'a, T> {
        Pipeline { share, priority, trace, running: FuturesUnordered::new() }
    }

    pub(super) fn push(&mut self, part: RunningPart<'a, T>) {
        self.running.push(part);
    }

    /// The next part that ends, or else the end of `other`.
    pub(super) async fn next_or<F: Future>(&mut self, mut other: Pin<&mut F>) -> Result<Either<T, F::Output>> {
        poll_fn(|cx| match self.running.poll_next_unpin(cx) {
            Poll::Ready(Some(ended)) => Poll::Ready(ended.map(Either::Left)),
            _ => other.as_mut().poll(cx).map(|output| Ok(Either::Right(output))),
        })
        .await
    }

    /// Awaits `work`, and gives `ended` each part that ends meanwhile.
    pub(super) async fn beside<F: Future>(&mut self, work: F, mut ended: impl FnMut(T)) -> Result<F::Output> {
        let mut work = pin!(work);
        loop {
            match self.next_or(work.as_mut()).await? {
                Either::Left(part) => ended(part),
                Either::Right(output) => return Ok(output),
            }
        }
    }

    /// Waits until one more part may begin. A part beside others is declined if it cannot have its `read_ahead`.
    /// One that is alone needs none, and is never declined.
    pub(super) async fn grant(&mut self, read_ahead: Option<Need>, mut ended: impl FnMut(T)) -> Result<Option<Grant>> {
        let (share, priority, trace) = (self.share, self.priority, self.trace);
        let acquire = |kind, need| trace.timed(|time| &mut time.admission, share.acquire_with(kind, priority, need));
        {
            let mut extra = pin!(acquire(Kind::ExtraPart, read_ahead));
            while !self.running.is_empty() {
                match self.next_or(extra.as_mut()).await? {
                    Either::Left(part) => ended(part),
                    Either::Right(grant) => return Ok(grant),
                }
            }
        }
        Ok(acquire(Kind::LeadPart, None).await)
    }
}
