//! One S3 request, before it has an address or a signature.

use super::checksum::{Checksum, ChecksumAlgorithm};
use super::headers::{Headers, RENAME_SOURCE, WRITE_OFFSET, is_checksum};
use super::payload::Payload;
use super::{encode, sign};
use crate::Location;
use crate::protocol::http::Method;
use std::borrow::Cow;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub location: Location,
    /// An encoded path to send in place of the location's, which then only picks the host.
    pub fixed_path: Option<&'static str>,
    pub query: Vec<(Cow<'static, str>, String)>,
    pub headers: Headers,
    pub body: Payload,
    pub payload_hash: Cow<'static, str>,
    /// The server may work for minutes without a word, as it does for a copy.
    pub slow: bool,
    /// How many stall timeouts may pass before its reply begins.
    pub patience: u32,
}

impl Request {
    pub fn new(method: Method, location: &Location, headers: Headers) -> Request {
        Request {
            method,
            location: location.clone(),
            fixed_path: None,
            query: Vec::new(),
            headers,
            body: Payload::default(),
            payload_hash: sign::EMPTY_PAYLOAD_HASH.into(),
            slow: false,
            patience: 1,
        }
    }

    /// A request to the bucket that holds `location`.
    pub fn to_bucket(method: Method, location: &Location, headers: Headers) -> Request {
        Request::new(method, &location.without_key(), headers)
    }

    pub fn query(mut self, name: impl Into<Cow<'static, str>>, value: impl Into<String>) -> Request {
        self.query.push((name.into(), value.into()));
        self
    }

    pub fn query_if(self, name: &'static str, value: Option<&str>) -> Request {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    /// Whether sending it twice has the outcome of sending it once.
    pub fn is_idempotent(&self) -> bool {
        match self.method {
            Method::Get | Method::Head => true,
            Method::Put | Method::Delete => !self.may_refuse_its_repetition(),
            Method::Post | Method::Connect => false,
        }
    }

    /// Whether it is a write that can fail for no other reason than that it has been carried out before.
    pub fn may_refuse_its_repetition(&self) -> bool {
        self.headers.has_write_condition()
            || self.headers.iter().any(|(name, _)| [WRITE_OFFSET, RENAME_SOURCE].contains(&name))
    }

    /// Its query, and `more`, as they are signed and sent.
    pub fn encoded_query(&self, more: &[(&str, String)]) -> String {
        if self.query.is_empty() && more.is_empty() {
            return String::new();
        }
        let own = self.query.iter().map(|(name, value)| (&**name, value.as_str()));
        encode::query(own.chain(more.iter().map(|(name, value)| (*name, value.as_str()))))
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Request {
        self.headers.set(name, value);
        self
    }

    pub fn body(mut self, body: Payload, signed: bool) -> Request {
        self.payload_hash = if signed { sign::sha256_hex(body.slices()).into() } else { sign::UNSIGNED_PAYLOAD.into() };
        self.body = body;
        self
    }

    /// A directory bucket refuses the Content-MD5 that some documents need elsewhere, and gets a CRC in its place.
    pub fn document(mut self, xml: String) -> Request {
        if self.location.is_directory_bucket() && self.headers.get("content-md5").is_some() {
            let crc = Checksum::of(ChecksumAlgorithm::Crc32, [xml.as_bytes()]);
            self.headers.remove("content-md5");
            self.headers.set(crc.algorithm().header(), crc.to_string());
        }
        self.body(xml.into(), true)
    }

    /// For a request that the server has to search or do much for, such as a listing.
    pub fn patient(mut self) -> Request {
        self.patience *= 3;
        self
    }

    /// The same request for a server that knows no `x-amz-checksum-` header.
    pub fn without_checksums(&self) -> Request {
        Request { headers: self.headers.filtered(|name| !is_checksum(name)), ..self.clone() }
    }

    pub fn slow(mut self) -> Request {
        self.slow = true;
        self
    }
}
