//! A request that has been checked and copied. It touches nothing until it is run, on a ring.

mod lending;
mod prepare;

pub(crate) use lending::{Lender, Loan};

use crate::completion::Outcome;
use crate::listing::Page;
use objring::runtime::timeout;
use objring::{Buffer, Control, Delete, Destination, ErrorKind, FillError, Get, GpuBuffer, Head, Put};
use std::time::Duration;
use tokio::sync::oneshot;

/// Longer than a GPU's copy timeout, after which nothing uses a stream that is stuck.
const STREAM_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Call {
    pub(crate) tag: u64,
    pub(crate) control: Control,
    work: Work,
    loan: Loan,
}

enum Work {
    Fill(Get, Buffer),
    FillGpu(Get, GpuBuffer),
    Scatter(Get, Vec<(u64, Buffer)>),
    ScatterGpu(Get, Vec<(u64, GpuBuffer)>),
    /// The receiver hears when the caller's stream is no longer used.
    Put(Box<Put>, Option<oneshot::Receiver<()>>),
    Head(Head),
    Delete(Delete),
    List(Page),
}

impl Call {
    /// Ends only when the memory, and all else that the request named, is the caller's again.
    pub(crate) async fn run(self) -> Outcome {
        let mut outcome = match self.work {
            Work::Fill(get, buffer) => fill(get, buffer).await,
            // Boxed, so that the task of a small get is small.
            other => Box::pin(other.run()).await,
        };
        outcome.tag = self.tag;
        self.loan.end(&mut outcome).await;
        outcome
    }
}

impl Work {
    async fn run(self) -> Outcome {
        match self {
            Work::Fill(get, buffer) => fill(get, buffer).await,
            Work::FillGpu(get, buffer) => fill(get, buffer).await,
            Work::Scatter(get, slices) => scatter(get, slices, |buffer| buffer.len()).await,
            Work::ScatterGpu(get, slices) => scatter(get, slices, GpuBuffer::len).await,
            Work::Put(put, stream_released) => upload(*put, stream_released).await,
            Work::Head(head) => head.await.map_or_else(Outcome::failed, |info| Outcome::found(&info)),
            Work::Delete(delete) => delete.await.map_or_else(Outcome::failed, |()| Outcome::default()),
            Work::List(page) => page.fetch().await,
        }
    }
}

async fn fill<B: Destination>(get: Get, buffer: B) -> Outcome {
    match get.fill(buffer).await {
        Ok(filled) => Outcome::found(filled.info()).moved(filled.report()),
        Err(failure) => not_filled(failure),
    }
}

async fn scatter<B: Destination>(get: Get, slices: Vec<(u64, B)>, len: fn(&B) -> usize) -> Outcome {
    // The report counts the gaps between slices too.
    let bytes = slices.iter().map(|(_, buffer)| len(buffer) as u64).sum();
    match get.scatter(slices).await {
        Ok(filled) => {
            let mut outcome = Outcome::found(filled.info()).moved(filled.report());
            outcome.bytes = bytes;
            outcome
        }
        Err(failure) => not_filled(failure),
    }
}

fn not_filled<B>(failure: FillError<B>) -> Outcome {
    let (error, memory) = failure.into_parts();
    let mut outcome = Outcome::failed(error);
    outcome.memory_retained = memory.is_none();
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
