//! Writes a request's head. Names and values are checked where they enter the library.

use bytes::{Bytes, BytesMut};
use std::cell::Cell;

const USUAL_HEAD_BYTES: usize = 1 << 10;
const BLOCK_BYTES: usize = 8 << 10;

thread_local! {
    /// What is left of the block from which heads are cut. It is used again once all of them have been dropped.
    static BLOCK: Cell<Option<BytesMut>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Head,
    Put,
    Post,
    Delete,
    Connect,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Method::Get => "GET",
            Method::Head => "HEAD",
            Method::Put => "PUT",
            Method::Post => "POST",
            Method::Delete => "DELETE",
            Method::Connect => "CONNECT",
        }
    }
}

pub struct RequestWriter {
    method: Method,
    head: BytesMut,
}

impl RequestWriter {
    /// Starts a request whose target is the pieces of `target` joined.
    #[inline]
    pub fn new(method: Method, target: &[&str]) -> RequestWriter {
        let rest = BLOCK.take().and_then(|mut rest| rest.try_reclaim(USUAL_HEAD_BYTES).then_some(rest));
        let mut writer = RequestWriter { method, head: rest.unwrap_or_else(|| BytesMut::with_capacity(BLOCK_BYTES)) };
        writer.push(method.as_str());
        writer.push(" ");
        target.iter().for_each(|piece| writer.push(piece));
        writer.push(" HTTP/1.1\r\n");
        writer
    }

    /// Adds a line whose value is the pieces of `value` joined.
    #[inline(always)]
    pub fn header(&mut self, name: &str, value: &[&str]) {
        self.push(name);
        self.push(": ");
        value.iter().for_each(|piece| self.push(piece));
        self.push("\r\n");
    }

    pub fn finish(mut self, body_len: u64) -> Bytes {
        // Some front ends need a length on an empty PUT or POST, and others trip over one on a GET.
        if matches!(self.method, Method::Put | Method::Post) {
            self.header("content-length", &[itoa::Buffer::new().format(body_len)]);
        }
        self.push("\r\n");
        let head = self.head.split().freeze();
        BLOCK.set(Some(self.head));
        head
    }

    /// Inlined, so that constant text is stored and not copied.
    #[inline(always)]
    fn push(&mut self, text: &str) {
        self.head.extend_from_slice(text.as_bytes());
    }
}
