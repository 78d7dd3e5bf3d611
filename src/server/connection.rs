//! One connection: a head, its body, the reply, and again. All of the server's socket I/O is here.

use super::fault::Fault;
use super::host::Host;
use super::imitation::Pace;
use super::reply::Reply;
use super::script::Action;
use super::service::Admission;
use crate::protocol::http::{HEAD_MAX_BYTES, Method, RequestBody, RequestHead};
use bytes::Bytes;
use objring_runtime::{Buffer, TcpStream, sleep, timeout, timeout_at};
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

pub async fn serve(stream: TcpStream, host: &Host) {
    // An error means that the peer has left or gone silent, so there is nobody to tell.
    let _ = Connection { stream, host, pace: host.imitation.pace() }.run().await;
}

struct Connection<'a> {
    stream: TcpStream,
    host: &'a Host,
    pace: Pace,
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
            let logged = self.host.log.as_ref().zip(head.as_ref().ok()).map(|(log, head)| log.record(head));
            let action = head.as_ref().ok().and_then(|head| self.host.script.action_for(head));
            let (reply, keep_alive) = match head {
                Ok(_) if matches!(action, Some(Action::Disconnect)) => return Ok(()),
                Ok(head) => self.answer(head, action, &mut input).await?,
                Err(fault) => (fault.into(), false),
            };
            if matches!(action, Some(Action::LoseReply)) {
                return Ok(());
            }
            self.host.imitation.delay_reply().await;
            if let Some(logged) = logged {
                logged.answered(reply.status());
            }
            let chunks = reply.into_chunks(self.host.service.state.next_id(), head_only, keep_alive);
            match action {
                Some(action) => Box::pin(self.send_spoilt(chunks.collect(), action)).await?,
                None => self.send(chunks).await?,
            }
            if !keep_alive || matches!(action, Some(Action::CutBody { .. })) {
                return self.linger().await;
            }
        }
    }

    /// One deadline covers the whole head, so a trickle of bytes cannot keep the connection.
    async fn read_head(&self, mut input: Input) -> io::Result<(Input, Result<RequestHead, Fault>)> {
        let deadline = Instant::now() + self.host.patience;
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
    async fn answer(&self, head: RequestHead, action: Option<Action>, input: &mut Input) -> io::Result<(Reply, bool)> {
        let (keep_alive, expects_continue) = (head.keep_alive, head.expects_continue);
        let has_body = !matches!(head.body, RequestBody::Undeclared | RequestBody::Length(0));
        if let Some(Action::Delay(delay)) = action {
            sleep(delay).await;
        }
        let let_in = match action {
            Some(Action::Error { status, code }) => Err(Fault::new(status, code, "This fault was scripted")),
            _ => self.host.imitation.count_request(),
        };
        let admission = match let_in.and_then(|()| self.host.service.admit(head, SystemTime::now())) {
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
                return Ok((Box::pin(rdma.answer(&self.host.service.state, exchange, &request)).await, keep_alive));
            }
        };
        if let Some(mut filling) = room.take() {
            filling.buffer = self.read_body(filling.buffer, input).await?;
            room = Some(filling);
        }
        Ok((self.host.service.answer(&admitted, room), keep_alive))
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
            (body, count) = self.receive(body, filled..end, Instant::now() + self.host.patience).await?;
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
                let sent = timeout(self.host.patience, self.stream.send(&mut queue)).await;
                self.pace.moved(sent.map_err(|_| io::ErrorKind::TimedOut)??);
            }
        }
        Ok(())
    }

    /// Sends a reply, with whatever `action` does to its body.
    async fn send_spoilt(&self, mut chunks: VecDeque<Bytes>, action: Action) -> io::Result<()> {
        if let Action::CutBody { offset } | Action::StallBody { offset, .. } | Action::DamageBody { offset } = action {
            let head_len = chunks.front().map_or(0, |head| head.len() as u64);
            self.send(take_bytes(&mut chunks, head_len.saturating_add(offset)).into_iter()).await?;
        }
        match action {
            Action::CutBody { .. } => chunks.clear(),
            Action::StallBody { pause, .. } => sleep(pause).await,
            Action::DamageBody { .. } => {
                if let Some(byte) = take_bytes(&mut chunks, 1).pop() {
                    chunks.push_front(vec![!byte[0]].into());
                }
            }
            _ => {}
        }
        self.send(chunks.into_iter()).await
    }

    /// Closing over unread input sends a reset, which can destroy the reply before the peer has read it.
    async fn linger(&self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write);
        let deadline = Instant::now() + LINGER.min(self.host.patience);
        let mut sink = Buffer::from(vec![0; LINGER_BUFFER_BYTES]);
        while Instant::now() < deadline {
            (sink, _) = self.receive(sink, 0..LINGER_BUFFER_BYTES, deadline).await?;
        }
        Ok(())
    }
}

/// Removes up to `count` bytes from the front. None of the pieces is empty.
fn take_bytes(chunks: &mut VecDeque<Bytes>, mut count: u64) -> Vec<Bytes> {
    let mut taken = Vec::new();
    while let Some(chunk) = chunks.front_mut().filter(|_| count > 0) {
        let piece = chunk.split_to(count.min(chunk.len() as u64) as usize);
        count -= piece.len() as u64;
        taken.extend(Some(piece).filter(|piece| !piece.is_empty()));
        chunks.pop_front_if(|chunk| chunk.is_empty());
    }
    taken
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
