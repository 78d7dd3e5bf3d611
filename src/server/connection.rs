//! One connection: a head, its body, the reply, and again. All of the server's socket I/O is here.

use super::fault::Fault;
use super::imitation::{Imitation, Pace};
use super::reply::Reply;
use super::service::{Admission, Service};
use crate::protocol::http::{HEAD_MAX_BYTES, Method, RequestBody, RequestHead};
use bytes::Bytes;
use objring_runtime::{Buffer, TcpStream, timeout, timeout_at};
use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

/// Enough for a signed head. It is all the buffer that an idle connection holds.
const INPUT_BYTES: usize = 2 << 10;
const CHUNKS_PER_SEND: usize = 64;
const LINGER: Duration = Duration::from_secs(5);
const LINGER_BUFFER_BYTES: usize = 16 << 10;
const CONTINUE: Bytes = Bytes::from_static(b"HTTP/1.1 100 Continue\r\n\r\n");

pub async fn serve(stream: TcpStream, service: &Service, imitation: &Imitation, patience: Duration) {
    // An error means that the peer has left or gone silent, so there is nobody to tell.
    let _ = Connection { stream, service, imitation, pace: imitation.pace(), patience }.run().await;
}

struct Connection<'a> {
    stream: TcpStream,
    service: &'a Service,
    imitation: &'a Imitation,
    pace: Pace,
    patience: Duration,
}

/// Bytes that have arrived and belong to no request yet.
struct Input {
    buffer: Buffer,
    len: usize,
}

impl Connection<'_> {
    async fn run(&self) -> io::Result<()> {
        let mut input = Input::new();
        loop {
            let head;
            (input, head) = self.read_head(input).await?;
            let head_only = head.as_ref().is_ok_and(|head| head.method == Some(Method::Head));
            let (reply, keep_alive) = match head {
                Ok(head) => self.answer(head, &mut input).await?,
                Err(fault) => (fault.into(), false),
            };
            self.imitation.delay_reply().await;
            self.send(reply.into_chunks(self.service.state.next_id(), head_only, keep_alive)).await?;
            if !keep_alive {
                return self.linger().await;
            }
        }
    }

    /// One deadline covers the whole head, so a trickle of bytes cannot keep the connection.
    async fn read_head(&self, mut input: Input) -> io::Result<(Input, Result<RequestHead, Fault>)> {
        let deadline = Instant::now() + self.patience;
        loop {
            match RequestHead::parse(input.bytes()) {
                Ok(Some((head, len))) => {
                    input.consume(len);
                    return Ok((input, Ok(head)));
                }
                Ok(None) => input.make_room(),
                Err(error) => return Ok((input, Err(Fault::bad_head(&error)))),
            }
            let free = input.len..input.buffer.len();
            let (buffer, count) = self.receive(input.buffer, free, deadline).await?;
            input = Input { buffer, len: input.len + count };
        }
    }

    /// The reply, and whether another request may follow it.
    async fn answer(&self, head: RequestHead, input: &mut Input) -> io::Result<(Reply, bool)> {
        let (keep_alive, expects_continue) = (head.keep_alive, head.expects_continue);
        let has_body = !matches!(head.body, RequestBody::Undeclared | RequestBody::Length(0));
        let admission = match self.imitation.count_request().and_then(|()| self.service.admit(head, SystemTime::now()))
        {
            Ok(admission) => admission,
            Err(fault) => return Ok((fault.into(), keep_alive && !has_body)),
        };
        // botocore misreads the next reply if the 100 is left out, even for an empty body.
        if expects_continue {
            self.send([CONTINUE].into_iter()).await?;
        }
        let (admitted, mut room) = match admission {
            Admission::Http(admitted, room) => (admitted, room),
            // Boxed, so that every connection is not as large as a transfer.
            Admission::Rdma(rdma, exchange, request) => {
                return Ok((Box::pin(rdma.answer(&self.service.state, exchange, &request)).await, keep_alive));
            }
        };
        if let Some(mut filling) = room.take() {
            filling.buffer = self.read_body(filling.buffer, input).await?;
            room = Some(filling);
        }
        Ok((self.service.answer(&admitted, room), keep_alive))
    }

    async fn read_body(&self, mut body: Buffer, input: &mut Input) -> io::Result<Buffer> {
        let (mut filled, len) = (input.len.min(body.len()), body.len());
        body[..filled].copy_from_slice(&input.bytes()[..filled]);
        input.consume(filled);
        self.pace.begin();
        self.pace.moved(filled);
        while filled < len {
            let end = filled + self.pace.next_slice().await.min(len - filled);
            let count;
            (body, count) = self.receive(body, filled..end, Instant::now() + self.patience).await?;
            self.pace.moved(count);
            filled += count;
        }
        Ok(body)
    }

    /// Receives at least one byte.
    async fn receive(&self, buffer: Buffer, range: Range<usize>, deadline: Instant) -> io::Result<(Buffer, usize)> {
        match timeout_at(deadline, self.stream.receive(buffer, range)).await {
            Ok((_, Ok(0))) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((buffer, count)) => Ok((buffer, count?)),
            Err(_) => Err(io::ErrorKind::TimedOut.into()),
        }
    }

    async fn send(&self, chunks: impl Iterator<Item = Bytes>) -> io::Result<()> {
        let (mut chunks, mut queue) = (chunks.peekable(), VecDeque::new());
        self.pace.begin();
        while chunks.peek().is_some() {
            let mut room = self.pace.next_slice().await;
            while let Some(chunk) = chunks.peek_mut().filter(|_| room > 0 && queue.len() < CHUNKS_PER_SEND) {
                let piece = chunk.split_to(room.min(chunk.len()));
                room -= piece.len();
                queue.push_back(piece);
                chunks.next_if(Bytes::is_empty);
            }
            while !queue.is_empty() {
                let sent = timeout(self.patience, self.stream.send(&mut queue)).await;
                self.pace.moved(sent.map_err(|_| io::ErrorKind::TimedOut)??);
            }
        }
        Ok(())
    }

    /// Closing over unread input sends a reset, which can destroy the reply before the peer has read it.
    async fn linger(&self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write);
        let deadline = Instant::now() + LINGER.min(self.patience);
        let mut sink = Buffer::from(vec![0; LINGER_BUFFER_BYTES]);
        while Instant::now() < deadline {
            (sink, _) = self.receive(sink, 0..LINGER_BUFFER_BYTES, deadline).await?;
        }
        Ok(())
    }
}

impl Input {
    fn new() -> Input {
        Input { buffer: vec![0; INPUT_BYTES].into(), len: 0 }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    fn consume(&mut self, count: usize) {
        self.buffer.copy_within(count..self.len, 0);
        self.len -= count;
        if self.len == 0 && self.buffer.len() > INPUT_BYTES {
            *self = Input::new();
        }
    }

    /// The parser refuses a head before it outgrows the largest buffer.
    fn make_room(&mut self) {
        if self.len == self.buffer.len() {
            let mut larger = self.buffer.to_vec();
            larger.resize((2 * self.len).min(HEAD_MAX_BYTES), 0);
            self.buffer = larger.into();
        }
    }
}
