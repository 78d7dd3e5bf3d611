//! A reply whose head has arrived, and the reading of its body.
//!
//! Only [`Reply::finish`] returns the connection to the pool. Dropping a reply closes it.

use super::Pool;
use super::http::{Connection, INPUT_BYTES, cut, lost};
use super::stream::Leftover;
use crate::data::{CHUNK_MAX_BYTES, checksum_by_chunks};
use crate::protocol::http::{Framing, Head};
use crate::protocol::s3::checksum::RunningChecksum;
use crate::report::Trace;
use crate::{Error, Result};
use objring_runtime::{Buffer, Interrupter};
use std::cell::Cell;
use std::ops::Range;
use std::pin::pin;
use std::time::{Duration, Instant};

pub(crate) struct Reply {
    connection: Box<Connection>,
    framing: Framing,
    keep_alive: bool,
    silence: Duration,
    /// Whether the kernel wrote to a destination, in which case nobody has looked past the body's end.
    received_in_place: bool,
    /// Its packets stand in a queue on their way.
    pub(crate) is_congested: bool,
}

impl Reply {
    pub(super) fn new(connection: Box<Connection>, head: &Head, silence: Duration) -> Reply {
        Reply {
            connection,
            framing: head.framing,
            keep_alive: head.keep_alive,
            silence,
            received_in_place: false,
            is_congested: false,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.framing.is_done()
    }

    pub(crate) fn interrupter(&self) -> Interrupter {
        self.connection.stream.interrupter()
    }

    /// Fills `buffer[unfilled]` until it is full or the body ends. `unfilled.start` and `checksum` follow, on failure too.
    ///
    /// So does `progress`, for whoever watches the read.
    pub(crate) async fn read(
        &mut self,
        mut buffer: Buffer,
        unfilled: &mut Range<usize>,
        progress: Option<&Cell<usize>>,
        mut checksum: Option<&mut RunningChecksum>,
        trace: &Trace,
    ) -> (Buffer, Result<()>) {
        let (started, first) = (Instant::now(), unfilled.start);
        let (mut copied, mut result) = (0, Ok(()));
        while result.is_ok() && unfilled.start < unfilled.end && !self.is_done() {
            let wanted = self.framing.data_ahead().min(unfilled.len() as u64) as usize;
            let (arrived, before) = (self.connection.input.unread(), unfilled.start);
            if wanted == 0 {
                result = self.skip_framing().await;
            } else if arrived.is_empty() {
                (buffer, result) = self.receive_in_place(buffer, &mut unfilled.start, wanted).await;
            } else {
                let count = wanted.min(arrived.len());
                buffer[unfilled.start..][..count].copy_from_slice(&arrived[..count]);
                self.connection.input.consume(count);
                self.framing.took(count as u64);
                unfilled.start += count;
                copied += count;
            }
            progress.inspect(|progress| progress.set(unfilled.start));
            match (&mut checksum, &buffer[before..unfilled.start]) {
                (Some(checksum), new) if new.len() as u64 <= CHUNK_MAX_BYTES => checksum.update(new),
                (Some(checksum), new) => Box::pin(checksum_by_chunks(checksum, [new])).await,
                (None, _) => {}
            }
        }
        if let (Err(error), Some(path)) = (&result, &self.connection.stream.path) {
            path.broke(error);
        }
        let copied = if self.connection.stream.is_tls() { unfilled.start - first } else { copied };
        trace.update(|report| {
            report.copied_bytes += copied as u64;
            report.timings.body += started.elapsed();
        });
        (buffer, result)
    }

    async fn receive_in_place(&mut self, buffer: Buffer, at: &mut usize, wanted: usize) -> (Buffer, Result<()>) {
        let (wanted, stream) = (self.allowed(wanted).await, &self.connection.stream);
        let promised = if self.framing.ends_at_close() { 0 } else { wanted };
        let receive = pin!(stream.receive(buffer, *at..*at + wanted, promised));
        let ((buffer, received), was_stalled) = stream.watch(self.silence, receive).await;
        self.received_in_place = true;
        if let Ok(count) = received {
            self.framing.took(count as u64);
            *at += count;
        }
        let result = match received {
            _ if was_stalled => Err(stream.stalled(self.silence)),
            Ok(0) if !self.framing.closed() => Err(cut("in the middle of the body")),
            Ok(_) => Ok(()),
            Err(error) => Err(lost(error)),
        };
        (buffer, result)
    }

    /// How many of the `wanted` bytes to read now. The rate limit's wait is here, where no stall timer runs.
    async fn allowed(&self, wanted: usize) -> usize {
        match &self.connection.stream.path {
            Some(path) => Box::pin(path.before_receive(wanted, self.framing.remaining())).await,
            None => wanted,
        }
    }

    /// Moves towards the next body byte, or the end.
    async fn skip_framing(&mut self) -> Result<()> {
        if self.connection.input.unread().is_empty() {
            self.allowed(INPUT_BYTES).await;
        }
        let Connection { stream, input, .. } = &mut *self.connection;
        if input.unread().is_empty() {
            match stream.watch(self.silence, pin!(input.receive(stream))).await {
                (_, true) => return Err(stream.stalled(self.silence)),
                (Ok(0), _) => return Err(cut("in the middle of the body")),
                (received, _) => received.map_err(lost)?,
            };
        }
        let used = self.framing.skip(input.unread())?;
        input.consume(used);
        Ok(())
    }

    /// Checks that the body ends here and that nothing follows it, then gives up the connection.
    pub(crate) async fn finish(mut self, pool: &Pool) -> Result<()> {
        while !self.is_done() && self.framing.data_ahead() == 0 {
            self.skip_framing().await?;
        }
        let stream = &self.connection.stream;
        let leftover =
            if !self.connection.input.unread().is_empty() || !(self.is_done() || self.framing.ends_at_close()) {
                Leftover::Data
            } else if self.received_in_place {
                stream.leftover()
            } else {
                Leftover::Nothing
            };
        if leftover == Leftover::Data {
            return Err(Error::protocol("the reply is longer than its head says"));
        }
        if let Some(path) = self.connection.stream.path.take() {
            path.finished();
        }
        if leftover == Leftover::Nothing && self.keep_alive {
            pool.put(self.connection);
        }
        Ok(())
    }

    /// Reads a document. One of over `limit` bytes is an error.
    pub(crate) async fn collect(mut self, limit: usize, pool: &Pool, trace: &Trace) -> Result<Vec<u8>> {
        const STEP_BYTES: usize = 32 << 10;
        let too_long = || Error::limit(format!("the reply's document is over the limit of {} KiB", limit >> 10));
        if self.framing.remaining().is_some_and(|len| len > limit as u64) {
            return Err(too_long());
        }
        // A document's bytes are no object's, and are not counted as copied.
        let (mut document, uncounted) = (Vec::new(), Trace::default());
        while !self.is_done() {
            let mut unfilled = 0..STEP_BYTES;
            let reading =
                self.read(Buffer::for_overwrite(STEP_BYTES).map_err(lost)?, &mut unfilled, None, None, &uncounted);
            let (step, result) = trace.timed(|time| &mut time.body, reading).await;
            result?;
            document.extend_from_slice(&step[..unfilled.start]);
            if document.len() > limit {
                return Err(too_long());
            }
        }
        self.finish(pool).await.map(|()| document)
    }
}
