//! A byte stream, plain or TLS, that can send and receive at once and notices silence.

use super::zero_copy::ZeroCopySends;
use crate::endpoint::PathLease;
use crate::endpoint::tls::{Handshake, RECORD_ROOM_BYTES, Session};
use crate::{Error, ErrorKind};
use bytes::Bytes;
use objring_runtime::{Buffer, Expecting, Interface, Interrupter, TcpStream, loop_time, timeout_at};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::time::{Duration, Instant};

/// A receive waits for this much, which saves wake-ups and lets the kernel copy in long runs.
const LOW_WATER_MAX_BYTES: usize = 512 << 10;
/// Below this, the two system calls for a mark cost more than it saves.
const LOW_WATER_MIN_BYTES: usize = 32 << 10;
/// Small enough to be still in the cache when it is decrypted.
const TLS_BATCH_BYTES: usize = 256 << 10;
const LOOKS_PER_STALL: u32 = 4;
/// How soon a call that may be silent for long notices that its peer is gone.
const PEER_LOOK_PERIOD: Duration = Duration::from_secs(5);
/// How soon a request leaves a NIC that has lost its link.
const LINK_LOOK_PERIOD: Duration = Duration::from_millis(250);

pub(super) struct Stream {
    socket: TcpStream,
    tls: Option<Box<RefCell<Session>>>,
    low_water: Cell<usize>,
    /// What the next receive is for.
    pub(super) expecting: Cell<Expecting>,
    /// Counts finished operations, as a sign of life.
    progress: Cell<u64>,
    /// That of the request under way, in a client that has paths.
    pub(super) path: Option<Box<PathLease>>,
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
        Stream {
            socket,
            tls: None,
            low_water: Cell::new(1),
            expecting: Cell::default(),
            progress: Cell::new(0),
            path: None,
        }
    }

    pub(super) async fn handshake(&mut self, mut handshake: Handshake) -> io::Result<()> {
        let (mut arrived, mut count) = (Buffer::for_overwrite(RECORD_ROOM_BYTES)?, 0);
        loop {
            let (flight, over) = handshake.advance(&arrived[..count])?;
            if !flight.is_empty() {
                self.socket.send_all([flight.into()]).await?;
            }
            if over {
                self.tls = Some(Box::new(RefCell::new(handshake.finish()?)));
                return Ok(());
            }
            (arrived, count) = self.receive_records(arrived, 0..RECORD_ROOM_BYTES, 0).await?;
        }
    }

    pub(super) fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub(super) fn round_trip(&self) -> Duration {
        self.socket.round_trip()
    }

    pub(super) fn interrupter(&self) -> Interrupter {
        self.socket.interrupter()
    }

    /// Sends a request. The reply must be awaited beside it, since the end of the sending may wake nobody.
    pub(super) async fn send(&self, chunks: &mut VecDeque<Bytes>, zero_copy: &mut ZeroCopySends<'_>) -> io::Result<()> {
        let (mut records, mut is_first) = (VecDeque::new(), true);
        while !chunks.is_empty() || !records.is_empty() {
            if let Some(session) = &self.tls
                && records.is_empty()
            {
                records.push_back(session.borrow_mut().seal(chunks)?);
            }
            // After the first send, the reply may have come already, and would then wake nobody.
            let complete = std::mem::take(&mut is_first) && (!self.is_tls() || chunks.is_empty());
            let ready = if self.is_tls() { &mut records } else { &mut *chunks };
            match &self.path {
                Some(path) => Box::pin(self.send_counted(ready, path, zero_copy)).await?,
                None if zero_copy.suits(ready) => drop(Box::pin(self.send_large(ready, zero_copy)).await?),
                None => drop(self.socket.send_request(ready, complete).await?),
            }
            self.progress.update(|count| count + 1);
        }
        Ok(())
    }

    async fn send_large(&self, ready: &mut VecDeque<Bytes>, zero_copy: &mut ZeroCopySends<'_>) -> io::Result<usize> {
        match if zero_copy.suits(ready) { zero_copy.send(&self.socket, ready).await } else { None } {
            Some(sent) => Ok(sent),
            None => self.socket.send(ready).await,
        }
    }

    /// Sends a chunk's worth from the front of `ready`, once the rate limit allows it.
    async fn send_counted(
        &self,
        ready: &mut VecDeque<Bytes>,
        path: &PathLease,
        zero_copy: &mut ZeroCopySends<'_>,
    ) -> io::Result<()> {
        let (mut chunk, len) = split_front(ready, path.chunk_size());
        path.before_send(len).await;
        while !chunk.is_empty() {
            path.ticket.count_sent(self.send_large(&mut chunk, zero_copy).await? as u64);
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
            if let Some(result) = session.borrow_mut().open(&mut buffer[range.clone()], expected).transpose() {
                return (buffer, result);
            }
            // The session may hold the start of what is promised.
            let coming = expected.saturating_sub(RECORD_ROOM_BYTES);
            let len = if coming == 0 { RECORD_ROOM_BYTES } else { TLS_BATCH_BYTES };
            let (records, free) = match session.borrow_mut().room(len) {
                Ok(room) => room,
                Err(error) => return (buffer, Err(error)),
            };
            match self.receive_records(records, free, coming.min(len)).await {
                Ok((records, count)) => session.borrow_mut().feed(records, count),
                Err(error) => return (buffer, Err(error)),
            }
        }
    }

    async fn receive_records(
        &self,
        records: Buffer,
        free: Range<usize>,
        expected: usize,
    ) -> io::Result<(Buffer, usize)> {
        match self.receive_plain(records, free, expected).await {
            (_, Ok(0)) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed without ending TLS")),
            (records, received) => Ok((records, received?)),
        }
    }

    async fn receive_plain(&self, buffer: Buffer, range: Range<usize>, expected: usize) -> (Buffer, io::Result<usize>) {
        let most = self.path.as_ref().map_or(usize::MAX, |path| path.chunk_size());
        let (range, expected) = (range.start..range.start + range.len().min(most), expected.min(most));
        let mark = if expected < LOW_WATER_MIN_BYTES { 1 } else { expected.min(LOW_WATER_MAX_BYTES) };
        if self.low_water.replace(mark) != mark
            && let Err(error) = self.socket.set_low_water_mark(mark)
        {
            return (buffer, Err(error));
        }
        let received = self.socket.receive_expecting(buffer, range, self.expecting.take()).await;
        self.progress.update(|count| count + 1);
        if let (Some(path), Ok(count)) = (&self.path, &received.1) {
            path.count_received(*count);
        }
        received
    }

    /// Runs I/O on this stream, and says whether it had to be ended because nothing moved for `limit`,
    /// or because its link or its peer is gone.
    ///
    /// Shutting the socket down makes the work finish by itself, so it hands back its buffer and its count.
    pub(super) async fn watch<T>(&self, limit: Duration, mut work: Pin<&mut impl Future<Output = T>>) -> (T, bool) {
        let (mut seen, mut quiet_looks) = (None, 0);
        let period = if self.replaceable_interface().is_some() { LINK_LOOK_PERIOD } else { PEER_LOOK_PERIOD };
        let looks = LOOKS_PER_STALL.max((limit.as_secs_f32() / period.as_secs_f32()) as u32);
        let mut look_from = loop_time();
        while quiet_looks < looks {
            if let Ok(output) = timeout_at(look_from + limit / looks, work.as_mut()).await {
                return (output, false);
            }
            if self.lost_interface().is_some() || self.socket.is_unanswered() {
                break;
            }
            // A low-water mark and a full send buffer both hide slow progress, so ask the kernel.
            let state = Some((self.progress.get(), self.socket.queued_bytes()));
            let held_back = self.path.as_ref().is_some_and(|path| path.is_held_back());
            quiet_looks = if state == seen && !held_back { quiet_looks + 1 } else { 0 };
            (seen, look_from) = (state, Instant::now());
        }
        self.socket.abandon();
        (work.await, true)
    }

    /// The error for work that [`Stream::watch`] has ended.
    pub(super) fn stalled(&self, silence: Duration) -> Error {
        let reason = match self.lost_interface() {
            Some(interface) => format!("the link of {} went down", interface.name()),
            None if self.socket.is_unanswered() => "the server stopped acknowledging packets".to_owned(),
            None => format!("the server was silent for {silence:?}"),
        };
        Error::new(ErrorKind::TimedOut, reason).transient()
    }

    fn replaceable_interface(&self) -> Option<&Interface> {
        self.path.as_ref()?.replaceable_interface()
    }

    fn lost_interface(&self) -> Option<&Interface> {
        self.replaceable_interface().filter(|interface| !interface.is_running())
    }

    pub(super) fn leftover(&self) -> Leftover {
        match self.leftover_in_the_session() {
            Leftover::Nothing => self.leftover_in_the_kernel(),
            leftover => leftover,
        }
    }

    pub(super) fn leftover_in_the_session(&self) -> Leftover {
        match self.tls.as_ref().map(|session| session.borrow_mut().open(&mut [0], 0)) {
            Some(Ok(Some(1..))) => Leftover::Data,
            Some(Ok(Some(0)) | Err(_)) => Leftover::Closing,
            Some(Ok(None)) | None => Leftover::Nothing,
        }
    }

    fn leftover_in_the_kernel(&self) -> Leftover {
        match self.socket.peek() {
            Ok(None) => Leftover::Nothing,
            Ok(Some(1..)) if !self.is_tls() => Leftover::Data,
            _ => Leftover::Closing,
        }
    }
}

/// Removes up to `most` bytes from the front of `chunks`, and returns them with their length.
fn split_front(chunks: &mut VecDeque<Bytes>, most: usize) -> (VecDeque<Bytes>, usize) {
    let (mut front, mut len) = (VecDeque::new(), 0);
    while len < most
        && let Some(chunk) = chunks.front_mut()
    {
        let taken = chunk.split_to(chunk.len().min(most - len));
        len += taken.len();
        front.push_back(taken);
        chunks.pop_front_if(|chunk| chunk.is_empty());
    }
    (front, len)
}
