//! A reply that a script can change, and the ways to put it on the wire.

use crate::support::content::generate;
use crate::support::scripted::{Peer, error_document, head};
use bytes::Bytes;
use std::io;
use std::ops::Range;

const WRITE_BYTES: u64 = 256 << 10;

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Content,
    pub head_only: bool,
}

/// Generated content takes no memory, so it can be of any size.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Stored(Bytes),
    Generated { version: u64, range: Range<u64> },
}

impl Response {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Response {
        Response { status, headers: Vec::new(), body: Content::Stored(body.into()), head_only: false }
    }

    pub fn error(status: u16, code: &str) -> Response {
        Response::new(status, error_document(code)).with("x-amz-request-id", "REQ-1")
    }

    pub fn with(self, name: &str, value: impl ToString) -> Response {
        let mut response = self.without(name);
        response.headers.push((name.to_owned(), value.to_string()));
        response
    }

    pub fn without(mut self, name: &str) -> Response {
        self.headers.retain(|(found, _)| found != name);
        self
    }

    pub fn without_checksum(self) -> Response {
        self.without("x-amz-checksum-crc64nvme")
    }

    pub fn flip_byte(mut self, at: u64) -> Response {
        let mut bytes = self.body.bytes().to_vec();
        bytes[at as usize] ^= 0x10;
        self.body = Content::Stored(bytes.into());
        self
    }

    /// The head, with these headers for its framing.
    pub fn head(&self, framing: &[(&str, &str)]) -> String {
        let own = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        head(self.status, &own.chain(framing.iter().copied()).collect::<Vec<_>>())
    }

    pub fn sized_head(&self) -> String {
        self.head(&[("Content-Length", &self.body.len().to_string())])
    }

    pub fn send(&self, peer: &mut Peer) -> io::Result<()> {
        self.send_only(peer, self.body.len())
    }

    /// Announces the whole body, and sends `len` bytes of it. A small reply takes one write.
    pub fn send_only(&self, peer: &mut Peer, len: u64) -> io::Result<()> {
        let len = if self.head_only { 0 } else { len };
        let first = len.min(WRITE_BYTES);
        peer.send([self.sized_head().as_bytes(), &self.body.slice(0..first).bytes()].concat())?;
        self.send_body(peer, first..len)
    }

    pub fn send_body(&self, peer: &mut Peer, range: Range<u64>) -> io::Result<()> {
        let mut starts = range.clone().step_by(WRITE_BYTES as usize);
        starts.try_for_each(|start| peer.send(self.body.slice(start..range.end.min(start + WRITE_BYTES)).bytes()))
    }

    /// Sends the head and `len` bytes of the body in chunks, without the chunk that ends them.
    pub fn send_chunks(&self, peer: &mut Peer, len: u64) -> io::Result<()> {
        peer.send(self.head(&[("Transfer-Encoding", "chunked")]))?;
        for chunk in self.body.slice(0..len).bytes().chunks(10_007) {
            peer.send([format!("{:X};note=\"x\"\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?;
        }
        Ok(())
    }

    pub fn send_chunked(&self, peer: &mut Peer) -> io::Result<()> {
        if self.head_only {
            return self.send(peer);
        }
        self.send_chunks(peer, self.body.len())?;
        peer.send("0\r\nx-trailer: ignored\r\n\r\n")
    }

    /// Sends `len` bytes of the body with no framing, and closes.
    pub fn send_until_close(&self, peer: &mut Peer, len: u64) -> io::Result<()> {
        if self.head_only {
            return self.send(peer);
        }
        peer.send(self.head(&[]))?;
        self.send_body(peer, 0..len)?;
        peer.close()
    }
}

impl Content {
    pub fn len(&self) -> u64 {
        match self {
            Content::Stored(bytes) => bytes.len() as u64,
            Content::Generated { range, .. } => range.end - range.start,
        }
    }

    pub fn slice(&self, part: Range<u64>) -> Content {
        match self {
            Content::Stored(bytes) => Content::Stored(bytes.slice(part.start as usize..part.end as usize)),
            Content::Generated { version, range } => {
                Content::Generated { version: *version, range: range.start + part.start..range.start + part.end }
            }
        }
    }

    pub fn bytes(&self) -> Bytes {
        match self {
            Content::Stored(bytes) => bytes.clone(),
            Content::Generated { version, range } => generate(*version, range.clone()),
        }
    }

    pub fn join(self, next: Content) -> Content {
        match (&self, &next) {
            (Content::Generated { version, range }, Content::Generated { version: same, range: rest })
                if version == same && range.end == rest.start =>
            {
                Content::Generated { version: *version, range: range.start..rest.end }
            }
            _ => Content::Stored([self.bytes(), next.bytes()].concat().into()),
        }
    }
}
