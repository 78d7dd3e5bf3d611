//! An HTTP connection: a stream, and the small buffer in which heads and chunk framing arrive.

use super::counts::SocketCounts;
use super::stream::Stream;
use super::zero_copy::{ZeroCopy, ZeroCopySends};
use crate::endpoint::PoolKey;
use crate::protocol::http::{HEAD_MAX_BYTES, Head, Method, ResponseParser};
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures_util::future::{Either, poll_immediate, select};
use objring_runtime::{Buffer, Expecting};
use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Holds a head and a 4 KiB body, so that a small GET takes one receive.
pub(super) const INPUT_BYTES: usize = 8 << 10;
const OUTPUT_CHUNKS_KEPT: usize = 4;

pub(super) struct Connection {
    pub(super) stream: Stream,
    pub(super) input: Input,
    pub(super) peer: SocketAddr,
    pub(super) route: PoolKey,
    pub(super) retire_at: Instant,
    /// How often it has been taken from the pool and found sound.
    pub(super) reuses: u32,
    /// False if it is left to the next exchange to notice bytes that came unasked.
    pub(super) was_inspected: bool,
    /// Empty between requests, and kept for its memory.
    pub(super) output: VecDeque<Bytes>,
    zero_copy: Cell<ZeroCopy>,
    slot: Slot,
}

/// The right to have one socket open.
pub(super) struct Slot(pub(super) Arc<SocketCounts>);

#[derive(Default)]
pub(super) struct Input {
    buffer: Option<Buffer>,
    unread: Range<usize>,
}

impl Connection {
    pub(super) fn new(stream: Stream, peer: SocketAddr, route: PoolKey, retire_at: Instant, slot: Slot) -> Connection {
        let (input, output, zero_copy) = Default::default();
        Connection { stream, input, peer, route, retire_at, reuses: 0, was_inspected: true, output, zero_copy, slot }
    }

    /// Sends the request in `output`, and receives the head of its reply. Its `keep_alive` also covers our side.
    pub(super) async fn exchange(&mut self, method: Method, silence: Duration) -> Result<Head> {
        let Connection { stream, input, output, was_inspected, .. } = self;
        let (stream, mut zero_copy) = (&*stream, ZeroCopySends::new(&self.zero_copy, &self.slot.0));
        stream.expecting.set(if *was_inspected { Expecting::Reply } else { Expecting::ReplyToNextSend });
        let (head, was_stalled) = {
            // Receiving while sending, because a server may refuse and close in the middle of a body.
            let duplex = pin!(async {
                let mut head = pin!(input.receive_head(stream, method));
                if !*was_inspected && let Some(early) = poll_immediate(head.as_mut()).await {
                    return early.and(Err(cut("before the request was sent")));
                }
                match select(pin!(stream.send(output, &mut zero_copy)), head).await {
                    Either::Left((Ok(()), head)) => head.await,
                    Either::Left((Err(error), head)) => match head.await {
                        Ok(head) if head.status >= 300 => Ok(Head { keep_alive: false, ..head }),
                        _ => Err(lost(error)),
                    },
                    Either::Right((Ok(head), send)) if head.status < 300 => send.await.map(|()| head).map_err(lost),
                    Either::Right((head, _)) => head.map(|head| Head { keep_alive: false, ..head }),
                }
            });
            stream.watch(silence, duplex).await
        };
        output.clear();
        output.shrink_to(OUTPUT_CHUNKS_KEPT);
        if was_stalled {
            return Err(stream.stalled(silence));
        }
        if !zero_copy.are_done() && head.as_ref().is_ok_and(|head| head.status < 300 || head.keep_alive) {
            Box::pin(zero_copy.finish()).await;
        }
        head
    }
}

impl Input {
    pub(super) fn unread(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer[self.unread.clone()])
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }

    /// Appends what arrives next, and returns how much that was.
    pub(super) async fn receive(&mut self, stream: &Stream) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = 0..0;
            self.buffer.take_if(|buffer| buffer.len() > INPUT_BYTES);
        }
        let buffer = match self.buffer.take() {
            None => Buffer::for_overwrite(INPUT_BYTES)?,
            Some(buffer) if self.unread.end < buffer.len() => buffer,
            // Only a head fills it, and the parser refuses one that fills the larger size too.
            Some(full) => {
                let mut larger = Buffer::for_overwrite(HEAD_MAX_BYTES)?;
                larger[..full.len()].copy_from_slice(&full);
                larger
            }
        };
        let free = self.unread.end..buffer.len();
        let (buffer, received) = stream.receive(buffer, free, 0).await;
        self.buffer = Some(buffer);
        received.inspect(|count| self.unread.end += count)
    }

    async fn receive_head(&mut self, stream: &Stream, method: Method) -> Result<Head> {
        let mut parser = ResponseParser::new(method);
        loop {
            if self.receive(stream).await.map_err(lost)? == 0 {
                return Err(cut("before a reply had arrived"));
            }
            if let Some((head, len)) = parser.parse(self.unread())? {
                self.consume(len);
                return Ok(head);
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Ordering::AcqRel);
    }
}

pub(super) fn lost(cause: io::Error) -> Error {
    let kind = if cause.kind() == io::ErrorKind::InvalidData { ErrorKind::Tls } else { ErrorKind::Disconnected };
    Error::caused(kind, "the connection failed", cause).transient()
}

pub(super) fn cut(when: &str) -> Error {
    Error::new(ErrorKind::Disconnected, format!("the server closed the connection {when}")).transient()
}
