//! A byte stream, plain or TLS, that can send and receive at once and notices silence.

use super::tls::Session;
use bytes::Bytes;
use objring_runtime::{Buffer, TcpStream, timeout};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::ops::Range;
use std::pin::Pin;
use std::time::Duration;

/// A receive waits for this much, which saves wake-ups and lets the kernel copy in long runs.
const LOW_WATER_MAX_BYTES: usize = 512 << 10;
/// Below this, the two system calls for a mark cost more than it saves.
const LOW_WATER_MIN_BYTES: usize = 32 << 10;
/// A whole record with its framing. rustls may be holding almost that much of what we wait for.
const TLS_RECORD_BYTES: usize = 20 << 10;
const TLS_BATCH_BYTES: usize = 128 << 10;
const LOOKS_PER_STALL: u32 = 4;

pub(super) struct Stream {
    socket: TcpStream,
    tls: Option<Box<RefCell<Session>>>,
    low_water: Cell<usize>,
    /// Counts finished operations, as a sign of life.
    progress: Cell<u64>,
}

/// What is waiting on a stream that should be silent.
#[derive(PartialEq, Eq)]
pub(super) enum Leftover {
    Nothing,
    Data,
    /// The peer has closed, or sent something that may be its close.
    Closing,
}

impl Stream {
    pub(super) fn plain(socket: TcpStream) -> Stream {
        Stream { socket, tls: None, low_water: Cell::new(1), progress: Cell::new(0) }
    }

    pub(super) async fn handshake(&mut self, mut session: Session) -> io::Result<()> {
        loop {
            let flight = session.seal(&mut VecDeque::new())?;
            if !flight.is_empty() {
                self.socket.send_all([flight]).await?;
            }
            if !session.is_handshaking() {
                self.tls = Some(Box::new(RefCell::new(session)));
                return Ok(());
            }
            if !session.process_records()? {
                session.feed(self.receive_records(0).await?);
            }
        }
    }

    pub(super) fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(super) async fn send(&self, mut chunks: VecDeque<Bytes>) -> io::Result<()> {
        let mut records = VecDeque::new();
        while !chunks.is_empty() || !records.is_empty() {
            if let Some(session) = &self.tls
                && records.is_empty()
            {
                records.push_back(session.borrow_mut().seal(&mut chunks)?);
            }
            self.socket.send(if self.is_tls() { &mut records } else { &mut chunks }).await?;
            self.progress.update(|count| count + 1);
        }
        Ok(())
    }

    /// Receives into `buffer[range]`. The peer has promised at least `expected` bytes, which may be none.
    pub(super) async fn receive(
        &self,
        mut buffer: Buffer,
        range: Range<usize>,
        expected: usize,
    ) -> (Buffer, io::Result<usize>) {
        let Some(session) = &self.tls else { return self.receive_plain(buffer, range, expected).await };
        loop {
            if let Some(result) = session.borrow_mut().open(&mut buffer[range.clone()]).transpose() {
                return (buffer, result);
            }
            match self.receive_records(expected.saturating_sub(TLS_RECORD_BYTES)).await {
                Ok(records) => session.borrow_mut().feed(records),
                Err(error) => return (buffer, Err(error)),
            }
        }
    }

    async fn receive_records(&self, expected: usize) -> io::Result<Buffer> {
        let len = if expected == 0 { TLS_RECORD_BYTES } else { TLS_BATCH_BYTES };
        let (mut records, received) = self.receive_plain(Buffer::for_overwrite(len)?, 0..len, expected.min(len)).await;
        records.truncate(received?);
        if records.is_empty() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed without ending TLS"));
        }
        Ok(records)
    }

    async fn receive_plain(&self, buffer: Buffer, range: Range<usize>, expected: usize) -> (Buffer, io::Result<usize>) {
        let mark = if expected < LOW_WATER_MIN_BYTES { 1 } else { expected.min(LOW_WATER_MAX_BYTES) };
        if self.low_water.replace(mark) != mark
            && let Err(error) = self.socket.set_low_water_mark(mark)
        {
            return (buffer, Err(error));
        }
        let received = self.socket.receive(buffer, range).await;
        self.progress.update(|count| count + 1);
        received
    }

    /// Runs I/O on this stream, and says whether it had to be ended because nothing moved for `limit`.
    ///
    /// Shutting the socket down makes the work finish by itself, so it hands back its buffer and its count.
    pub(super) async fn watch<T>(&self, limit: Duration, mut work: Pin<&mut impl Future<Output = T>>) -> (T, bool) {
        let (mut seen, mut quiet_looks) = (None, 0);
        while quiet_looks < LOOKS_PER_STALL {
            if let Ok(output) = timeout(limit / LOOKS_PER_STALL, work.as_mut()).await {
                return (output, false);
            }
            // A low-water mark and a full send buffer both hide slow progress, so ask the kernel.
            let state = Some((self.progress.get(), self.socket.queued_bytes()));
            quiet_looks = if state == seen { quiet_looks + 1 } else { 0 };
            seen = state;
        }
        self.socket.shutdown(Shutdown::Both);
        (work.await, true)
    }

    pub(super) fn leftover(&self) -> Leftover {
        match self.tls.as_ref().map(|session| session.borrow_mut().open(&mut [0])) {
            Some(Ok(Some(1..))) => return Leftover::Data,
            Some(Ok(Some(0)) | Err(_)) => return Leftover::Closing,
            Some(Ok(None)) | None => {}
        }
        match self.socket.peek() {
            Ok(None) => Leftover::Nothing,
            Ok(Some(1..)) if !self.is_tls() => Leftover::Data,
            _ => Leftover::Closing,
        }
    }
}
