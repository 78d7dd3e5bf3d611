//! Reads a request's head, for the built-in server.

use super::{FIELDS_MAX, Fields, HEAD_MAX_BYTES, Method};
use crate::{Error, Result};
use std::mem::MaybeUninit;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestHead {
    /// `None` for a method that S3 has no use for.
    pub method: Option<Method>,
    /// The path and query, still encoded. It starts with a slash.
    pub target: String,
    pub fields: Fields,
    pub body: RequestBody,
    /// Whether the connection can carry another request after this one.
    pub keep_alive: bool,
    /// Whether the client holds its body back until it has a 100.
    pub expects_continue: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestBody {
    /// Empty, and without a Content-Length that says so.
    Undeclared,
    Length(u64),
    Chunked,
}

impl RequestHead {
    /// Takes all that has arrived so far. Returns the head and where it ends, or `None` if more is needed.
    pub fn parse(input: &[u8]) -> Result<Option<(RequestHead, usize)>> {
        let input = &input[..input.len().min(HEAD_MAX_BYTES)];
        let mut storage = [const { MaybeUninit::uninit() }; FIELDS_MAX];
        let mut request = httparse::Request::new(&mut []);
        let len = match request.parse_with_uninit_headers(input, &mut storage) {
            Ok(httparse::Status::Complete(len)) => len,
            Ok(httparse::Status::Partial) if input.len() < HEAD_MAX_BYTES => return Ok(None),
            Ok(httparse::Status::Partial) => {
                return Err(Error::limit("the request's head is over the limit of 64 KiB"));
            }
            Err(httparse::Error::TooManyHeaders) => {
                return Err(Error::limit(format!("the request's head is over the limit of {FIELDS_MAX} lines")));
            }
            Err(error) => return Err(Error::protocol(format!("the request is not HTTP/1.1: {error}"))),
        };
        let fields = Fields::new(&input[..len], request.headers);
        let version_1_1 = request.version == Some(1);
        if !matches!((fields.all("host").count(), version_1_1), (1, _) | (0, false)) {
            return Err(Error::protocol("the request needs one Host header"));
        }
        let head = RequestHead {
            method: METHODS.into_iter().find(|method| Some(method.as_str()) == request.method),
            target: origin_form(request.path.unwrap_or_default())?.to_owned(),
            body: body(&fields)?,
            keep_alive: version_1_1 && !fields.has_token("connection", "close"),
            expects_continue: version_1_1 && fields.has_token("expect", "100-continue"),
            fields,
        };
        Ok(Some((head, len)))
    }
}

const METHODS: [Method; 5] = [Method::Get, Method::Head, Method::Put, Method::Post, Method::Delete];

/// A request that came by way of a proxy may name the scheme and host as well.
fn origin_form(target: &str) -> Result<&str> {
    match target.strip_prefix("http://") {
        Some(rest) => Ok(rest.find('/').map_or("/", |slash| &rest[slash..])),
        None if target.starts_with('/') => Ok(target),
        None => Err(Error::protocol("the request's target is not a path")),
    }
}

fn body(fields: &Fields) -> Result<RequestBody> {
    match (fields.is_chunked()?, fields.content_length()?) {
        (true, Some(_)) => Err(Error::protocol("the request has both Content-Length and Transfer-Encoding")),
        (true, None) => Ok(RequestBody::Chunked),
        (false, length) => Ok(length.map_or(RequestBody::Undeclared, RequestBody::Length)),
    }
}
