//! Runs a download into a sink. A round goes as far as it can, and the next goes on from what the sink has kept.
//!
//! Three things end a round early: read-ahead is taken back, the server ignores a range, or a reply is cut that
//! cannot be resumed.

use super::open::Download;
use super::range_reader::RangeReader;
use super::state::{Fetch, Landed, until_reclaimed};
use crate::data::{Prefix, Sink};
use crate::engine::pipeline::Pipeline;
use crate::engine::request::Attempts;
use crate::engine::scheduler::{Grant, Holder};
use crate::protocol::s3::checksum::Checksum;
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Download {
    /// Moves all the wanted bytes into `sink`, and returns how many they were.
    pub(super) async fn run<S: Sink>(&mut self, mut sink: S) -> Result<u64> {
        let (start, part_size) = (self.reader.position, self.reader.attempts.call.tenant.tuning.part_size);
        if !S::IS_PACED && self.is_resumable() && self.len() <= Some(part_size) {
            self.reader.checksum = self.new_checksum();
            let Landed { checksum, .. } = self.reader.drain(&mut sink, Holder::default(), None).await?;
            self.verify(self.reader.position - start, checksum).await?;
        } else {
            Box::pin(self.run_in_rounds(sink)).await?;
        }
        self.conclude(self.reader.position - start);
        Ok(self.reader.position - start)
    }

    async fn run_in_rounds<S: Sink>(&mut self, mut sink: S) -> Result<()> {
        let (call, start, end, holder) = (self.call(), self.reader.position, self.reader.end, Holder::new());
        let (mut rounds, mut kept) = (Attempts::new(&call, None), None);
        loop {
            let (lent, back) = sink.lend();
            let earlier = kept.and_then(|kept: Prefix| kept.checksum);
            let outcome =
                until_reclaimed(call.scheduler(), holder, pin!(self.round(lent, holder, start, earlier))).await;
            let cut_off = match outcome {
                Some(Err(error)) if std::mem::take(&mut self.reader.cut_off) => Some(error),
                Some(Err(_)) if self.reader.version.ranges_ignored.load(Relaxed) && !self.reader.unranged => {
                    self.reader.unranged = true;
                    None
                }
                Some(outcome) => return outcome.inspect(|()| rounds.progressed()),
                None => None,
            };
            self.reader.release();
            (sink, kept) = back.await.ok_or_else(forfeited)?;
            let position = kept.map_or(start, |kept| kept.end);
            match cut_off {
                Some(error) if position > start => return Err(error),
                Some(error) => rounds.start_over(error.transient()).await?,
                None => {}
            }
            self.rewind(position, end);
            call.set_progress(position - start);
        }
    }

    pub(super) fn rewind(&mut self, position: u64, end: Option<u64>) {
        let reader = &mut self.reader;
        (reader.position, reader.end, reader.delivered, reader.is_part) = (position, end, false, false);
        reader.attempts.call.trace.update(|report| report.staged_bytes = 0);
    }

    /// `earlier` is the checksum of the bytes from `start` to the reader's position.
    async fn round<S: Sink>(
        &mut self,
        mut sink: S,
        holder: Holder,
        start: u64,
        earlier: Option<Checksum>,
    ) -> Result<()> {
        let (position, mut checksum) = (self.reader.position, earlier);
        self.reader.checksum = self.new_checksum();
        match self.reader.end.filter(|_| self.is_resumable() && !self.reader.unranged) {
            Some(end) => {
                let fetch = Fetch::new(position..end, self.reader.attempts.call.tenant.tuning.part_size, earlier);
                checksum = self.fetch_in_parts(&mut sink, holder, fetch).await?;
            }
            None => {
                let landed = self.reader.drain(&mut sink, holder, None).await?;
                landed.checksum.inspect(|rest| Checksum::append(&mut checksum, *rest, landed.end - position));
            }
        }
        self.verify(self.reader.position - start, checksum).await?;
        sink.finish().await;
        Ok(())
    }

    /// The first range comes through the download's own reader, and each other is a task on the next ring.
    pub(super) async fn fetch_in_parts<S: Sink>(
        &mut self,
        sink: &mut S,
        holder: Holder,
        fetch: Fetch,
    ) -> Result<Option<Checksum>> {
        let (call, version, fresh) = (self.call(), Arc::clone(&self.reader.version), self.new_checksum());
        let (first, end, reader) = (fetch.first_range(), fetch.end(), &mut self.reader);
        (reader.position, reader.end, reader.is_part) = (first.start, Some(first.end), first.end < end);
        let mut front = sink.split_to(first.end);
        let first = Box::pin(async move { reader.drain(&mut front, holder, None).await });
        #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
        let launch = async |bytes, mut sink: S, Grant { request, read_ahead }| {
            let version = Arc::clone(&version);
            let spawning = call.spawn_part(true, async move |call, path| {
                let mut reader = RangeReader::new(Attempts::of_part(&call, request, path), version, bytes);
                (reader.is_part, reader.checksum) = (true, fresh);
                reader.drain(&mut sink, holder, read_ahead).await
            });
            let task = spawning.await;
            async { task.await? }.boxed_local()
        };
        let pipeline = Pipeline::new(&call.tenant.share, call.priority, &call.trace);
        let checksum = fetch.run(pipeline, first, (sink, holder), launch).await?;
        (self.reader.position, self.reader.end) = (end, Some(end));
        Ok(checksum)
    }
}

pub(crate) fn forfeited() -> Error {
    Error::new(ErrorKind::Rdma, "the NIC's access to the buffer could not be revoked")
}
