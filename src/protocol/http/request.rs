//! Writes a request's head. Names and values are checked where they enter the library.

use bytes::Bytes;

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
    head: String,
}

impl RequestWriter {
    /// Starts a request whose target is the pieces of `target` joined.
    pub fn new(method: Method, target: &[&str]) -> RequestWriter {
        let mut head = String::with_capacity(640);
        head.extend([method.as_str(), " "]);
        head.extend(target.iter().copied());
        head.push_str(" HTTP/1.1\r\n");
        RequestWriter { method, head }
    }

    /// Adds a line whose value is the pieces of `value` joined.
    pub fn header(&mut self, name: &str, value: &[&str]) {
        self.head.extend([name, ": "]);
        self.head.extend(value.iter().copied());
        self.head.push_str("\r\n");
    }

    pub fn finish(mut self, body_len: u64) -> Bytes {
        // Some front ends need a length on an empty PUT or POST, and others trip over one on a GET.
        if matches!(self.method, Method::Put | Method::Post) {
            self.header("content-length", &[itoa::Buffer::new().format(body_len)]);
        }
        self.head.push_str("\r\n");
        self.head.into()
    }
}
