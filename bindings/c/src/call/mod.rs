//! A request that has been checked and copied. It touches nothing until it is run, on a ring.

mod lending;
mod prepare;

pub(crate) use lending::{Lender, Loan};

use crate::boundary::Span;
use crate::completion::Outcome;
use crate::listing::Page;
use futures_util::future::{Either, select};
use objring::runtime::timeout;
use objring::{Buffer, Control, Delete, Destination, ErrorKind, FillError, Filled, Get, GpuBuffer, Head, Put};
use std::pin::pin;
use std::time::Duration;
use tokio::sync::oneshot;

/// Longer than a GPU's copy timeout, after which nothing uses a stream that is stuck.
const STREAM_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Call {
    pub(crate) tag: u64,
    path: Path,
    loan: Loan,
}

enum Path {
    /// A get into host memory, which is cancelled by being dropped. A control would cost a small one a tenth more CPU.
    Host(Get, Span),
    /// Boxed, so that the future of a small get is small.
    Controlled(Box<(Work, Control)>),
}

enum Work {
    FillGpu(Get, GpuBuffer),
    Scatter(Get, Vec<(u64, Buffer)>),
    ScatterGpu(Get, Vec<(u64, GpuBuffer)>),
    /// The receiver hears when the caller's stream is no longer used.
    Put(Put, Option<oneshot::Receiver<()>>),
    Head(Head),
    Delete(Delete),
    List(Page),
}

impl Call {
    /// Ends only when the memory, and all else that the request named, is the caller's again.
    pub(crate) async fn run(mut self, cancelled: impl Future<Output = ()> + Unpin) -> Outcome {
        let mut outcome = match self.path {
            // SAFETY: the span was lent for a get, and the loan is ended below.
            Path::Host(get, span) => match select(pin!(get.fill(unsafe { self.loan.lend(span) })), cancelled).await {
                Either::Left((filled, _)) => outcome_of(filled),
                Either::Right(_) => Outcome::cancelled(),
            },
            Path::Controlled(parts) => Box::pin(parts.0.run_until(cancelled, parts.1)).await,
        };
        outcome.tag = self.tag;
        if !self.loan.has_ended() || outcome.memory_retained {
            Box::pin(self.loan.end(&mut outcome)).await;
        }
        outcome
    }
}

impl Work {
    async fn run_until(self, cancelled: impl Future<Output = ()> + Unpin, control: Control) -> Outcome {
        match select(pin!(self.run()), cancelled).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(((), running)) => {
                drop(control.cancel());
                running.await
            }
        }
    }

    async fn run(self) -> Outcome {
        match self {
            Work::FillGpu(get, buffer) => outcome_of(get.fill(buffer).await),
            Work::Scatter(get, slices) => scatter(get, slices, |buffer| buffer.len()).await,
            Work::ScatterGpu(get, slices) => scatter(get, slices, GpuBuffer::len).await,
            Work::Put(put, stream_released) => upload(put, stream_released).await,
            Work::Head(head) => head.await.map_or_else(Outcome::failed, |info| Outcome::found(&info)),
            Work::Delete(delete) => delete.await.map_or_else(Outcome::failed, |()| Outcome::default()),
            Work::List(page) => page.fetch().await,
        }
    }
}

fn outcome_of<B>(filled: Result<Filled<B>, FillError<B>>) -> Outcome {
    match filled.map_err(FillError::into_parts) {
        Ok(filled) => Outcome::found(filled.info()).moved(filled.report()),
        Err((error, memory)) => {
            let mut outcome = Outcome::failed(error);
            outcome.memory_retained = memory.is_none();
            outcome
        }
    }
}

async fn scatter<B: Destination>(get: Get, slices: Vec<(u64, B)>, len: fn(&B) -> usize) -> Outcome {
    // The report counts the gaps between slices too.
    let bytes = slices.iter().map(|(_, buffer)| len(buffer) as u64).sum();
    let mut outcome = outcome_of(get.scatter(slices).await);
    if outcome.error.is_none() {
        outcome.bytes = bytes;
    }
    outcome
}

async fn upload(put: Put, stream_released: Option<oneshot::Receiver<()>>) -> Outcome {
    let written = put.await;
    // A wait for a stream cannot be called off. If it failed, it has ended.
    let gpu_failed = written.as_ref().is_err_and(|error| error.kind() == ErrorKind::Gpu);
    if let Some(released) = stream_released.filter(|_| !gpu_failed) {
        let _ = timeout(STREAM_PATIENCE, released).await;
    }
    written.map_or_else(Outcome::failed, |written| Outcome::written(&written))
}
