//! Finds the final head of a reply, and works out how its body is framed.

use super::{FIELDS_MAX, Fields, Framing, HEAD_MAX_BYTES, Method};
use crate::{Error, Result};
use std::mem::MaybeUninit;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub status: u16,
    pub fields: Fields,
    /// How the body starts out.
    pub framing: Framing,
    /// Whether the connection can carry another request after this reply.
    pub keep_alive: bool,
}

pub struct ResponseParser {
    method: Method,
    /// The bytes of interim (1xx) replies at the front of the input.
    skipped: usize,
}

impl ResponseParser {
    pub fn new(method: Method) -> ResponseParser {
        ResponseParser { method, skipped: 0 }
    }

    /// Takes all that has arrived so far. Returns the head and where it ends, or `None` if more is needed.
    pub fn parse(&mut self, input: &[u8]) -> Result<Option<(Head, usize)>> {
        let input = &input[..input.len().min(HEAD_MAX_BYTES)];
        loop {
            let rest = &input[self.skipped..];
            let mut storage = [const { MaybeUninit::uninit() }; FIELDS_MAX];
            let mut reply = httparse::Response::new(&mut []);
            let mut config = httparse::ParserConfig::default();
            config.allow_obsolete_multiline_headers_in_responses(true);
            let len = match config.parse_response_with_uninit_headers(&mut reply, rest, &mut storage) {
                Ok(httparse::Status::Complete(len)) => len,
                Ok(httparse::Status::Partial) if input.len() < HEAD_MAX_BYTES => return Ok(None),
                Ok(httparse::Status::Partial) => {
                    return Err(Error::protocol("the reply's head is over the limit of 64 KiB"));
                }
                Err(httparse::Error::TooManyHeaders) => {
                    return Err(Error::protocol(format!("the reply's head is over the limit of {FIELDS_MAX} lines")));
                }
                Err(error) => return Err(Error::protocol(format!("the reply is not HTTP/1.1: {error}"))),
            };
            match reply.code.unwrap_or_default() {
                status @ (..100 | 101) => return Err(Error::protocol(format!("the reply has the status {status}"))),
                100..200 => self.skipped += len,
                status => {
                    let head =
                        self.interpret(status, reply.version == Some(1), Fields::new(&rest[..len], reply.headers))?;
                    return Ok(Some((head, self.skipped + len)));
                }
            }
        }
    }

    fn interpret(&self, status: u16, version_1_1: bool, fields: Fields) -> Result<Head> {
        let mut keep_alive = match version_1_1 {
            true => !fields.has_token("connection", "close"),
            false => fields.has_token("connection", "keep-alive"),
        };
        let tunnel = self.method == Method::Connect && status < 300;
        let framing = if self.method == Method::Head || matches!(status, 204 | 304) || tunnel {
            Framing::length(0)
        } else if fields.is_chunked()? {
            // With a length as well, or under HTTP/1.0, something on the way may have framed it differently.
            keep_alive &= version_1_1 && fields.all("content-length").next().is_none();
            Framing::chunked()
        } else if let Some(length) = fields.content_length()? {
            Framing::length(length)
        } else {
            keep_alive = false;
            Framing::until_close()
        };
        Ok(Head { status, fields, framing, keep_alive })
    }
}
