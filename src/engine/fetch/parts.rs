//! Splits a download into parts, spreads them over the rings, and hands them to a sink in order.
//!
//! One half launches parts as the sink and the window allow; the other collects them. The first part, and every
//! part from a server that ignores ranges, is read by the collector through the download's own reader.

use super::Sink;
use super::landing::Landing;
use super::open::Download;
use super::range_reader::{Filled, RangeReader, Version};
use crate::Result;
use crate::engine::Call;
use crate::engine::attempts::Attempts;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use futures_util::future::try_join;
use objring_runtime::Task;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::mpsc;

/// Parts that are launched and not yet collected. It matters only while an early part lags.
const UNCOLLECTED_MAX: usize = 4096;
/// A body of no stated length is most often short, so its buffers start small.
const FIRST_UNSIZED_BYTES: u64 = 64 << 10;

struct Plan {
    version: Arc<Version>,
    algorithm: Option<ChecksumAlgorithm>,
    /// No more parts are worth a request of their own.
    serial: AtomicBool,
}

enum Part<B> {
    Unread(B),
    Launched(Task<Result<(Filled<B>, Option<Checksum>)>>),
}

impl Download {
    /// Moves all the wanted bytes into `sink`, and returns how many they were.
    pub(super) async fn run<S: Sink>(&mut self, sink: &S) -> Result<u64> {
        let part_size = self.reader.attempts.call.tenant.tuning.part_size;
        match self.len() {
            Some(len) if len <= part_size => {
                let (buffer, hold) = self.reader.idle_while(sink.lease(len)).await?;
                sink.accept(self.run_single(buffer).await?, hold).await.map(|()| len)
            }
            Some(len) => Box::pin(self.run_parts(sink, len, part_size)).await.map(|()| len),
            None => Box::pin(self.run_unsized(sink, part_size)).await,
        }
    }

    /// Reads a download of known length into a buffer of that length.
    pub(super) async fn run_single<B: Landing>(&mut self, buffer: B) -> Result<B> {
        let (buffer, checksum) = self.read(buffer).await?;
        self.conclude(buffer.size(), checksum).await.map(|()| buffer)
    }

    /// Fills `buffer` through the download's own reader, as one unranged stream if the server ignores ranges.
    async fn read<B: Landing>(&mut self, mut buffer: B) -> Result<(B, Option<Checksum>)> {
        loop {
            let algorithm = self.algorithm();
            match buffer.land(&mut self.reader, algorithm).await? {
                (Filled::Bytes(filled), checksum) => return Ok((filled, checksum)),
                (Filled::RangeIgnored(back), _) => (buffer, self.reader.unranged) = (back, true),
            }
        }
    }

    async fn run_parts<S: Sink>(&mut self, sink: &S, len: u64, part_size: u64) -> Result<()> {
        let (call, span) = (self.call(), self.reader.position..self.reader.position + len);
        let serial = AtomicBool::new(self.reader.unranged || self.reader.version.identity.etag.is_none());
        let plan = Arc::new(Plan { version: Arc::clone(&self.reader.version), algorithm: self.algorithm(), serial });
        let (launched, mut uncollected) = mpsc::channel(UNCOLLECTED_MAX);

        let launch = async {
            for start in span.clone().step_by(part_size as usize) {
                let bytes = start..span.end.min(start.saturating_add(part_size));
                let (mut buffer, hold) = sink.lease(bytes.end - start).await?;
                let (first, serial) = (start == span.start, plan.serial.load(Relaxed));
                // A part that waits in the queue must hold nothing that an earlier one could need.
                if first || !serial {
                    buffer.prepare(&call).await?;
                }
                let part = match first || serial {
                    true => Part::Unread(buffer),
                    false => launch_part(&call, &plan, bytes, buffer).await,
                };
                let _ = launched.send((part, hold)).await;
            }
            Ok(())
        };
        let collect = async {
            let (mut offset, mut total) = (span.start, None);
            while offset < span.end {
                let (part, hold) = self.reader.idle_while(uncollected.recv()).await.expect("the sender outlives this");
                let (buffer, checksum) = self.collect_part(part, offset, &plan).await?;
                offset += buffer.size();
                checksum.into_iter().for_each(|checksum| Checksum::append(&mut total, checksum, buffer.size()));
                if offset == span.end {
                    self.conclude(len, total).await?;
                }
                sink.accept(buffer, hold).await?;
            }
            Ok(())
        };
        try_join(launch, collect).await.map(drop)
    }

    async fn collect_part<B: Landing>(
        &mut self,
        part: Part<B>,
        offset: u64,
        plan: &Plan,
    ) -> Result<(B, Option<Checksum>)> {
        let buffer = match part {
            Part::Unread(buffer) => buffer,
            Part::Launched(task) => match self.reader.idle_while(task).await?? {
                (Filled::Bytes(buffer), checksum) => return Ok((buffer, checksum)),
                (Filled::RangeIgnored(buffer), _) => {
                    self.reader.unranged = true;
                    buffer
                }
            },
        };
        // While other parts have requests of their own, a retry here asks only for this one.
        let (end, parallel) = (self.reader.end, !plan.serial.load(Relaxed));
        self.reader.position = offset;
        if parallel {
            self.reader.end = Some(offset + buffer.size());
        }
        let read = self.read(buffer).await?;
        self.reader.end = end;
        Ok(read)
    }

    async fn run_unsized<S: Sink>(&mut self, sink: &S, part_size: u64) -> Result<u64> {
        let (mut len, mut total) = (0, None);
        loop {
            let step = FIRST_UNSIZED_BYTES.max(len).min(part_size);
            let (buffer, hold) = self.reader.idle_while(sink.lease(step)).await?;
            let (buffer, checksum) = self.read(buffer).await?;
            len += buffer.size();
            if let Some(checksum) = checksum {
                Checksum::append(&mut total, checksum, buffer.size());
            }
            if self.len() == Some(0) {
                self.conclude(len, total).await?;
                return sink.accept(buffer, hold).await.map(|()| len);
            }
            sink.accept(buffer, hold).await?;
        }
    }

    fn algorithm(&self) -> Option<ChecksumAlgorithm> {
        self.expected.map(|expected| expected.algorithm())
    }
}

async fn launch_part<B: Landing>(call: &Arc<Call>, plan: &Arc<Plan>, bytes: Range<u64>, buffer: B) -> Part<B> {
    let (permit, plan) = (call.lane_for_part(true).await, Arc::clone(plan));
    Part::Launched(call.spawn(permit, move |call, permit| async move {
        let mut reader = RangeReader::new(Attempts::new(&call, Some(permit)), Arc::clone(&plan.version), bytes);
        let outcome = buffer.land(&mut reader, plan.algorithm).await;
        // After a failure too, since the collector stops when it reaches this part.
        if !matches!(outcome, Ok((Filled::Bytes(_), _))) {
            plan.serial.store(true, Relaxed);
        }
        outcome
    }))
}
