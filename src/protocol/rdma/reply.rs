//! What the reply to a request with a token means, in the dialects that take one request: DC, v1 and rc-v3.

use super::dialect::Dialect;
use super::fixed_hex;
use super::token::QueuePairToken;
use crate::protocol::http::{Fields, decimal};

pub const REPLY_HEADER: &str = "x-amz-rdma-reply";
pub const DIAL_REPLY_HEADER: &str = "x-amz-rc-rdma-reply";
pub const COUNT_HEADER: &str = "x-amz-rdma-bytes-transferred";
/// NooBaa's name for it.
const OTHER_COUNT_HEADER: &str = "x-amz-rdma-bytes";

/// The value of `x-amz-rdma-reply`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyCode {
    pub status: u16,
    /// The server's own token, which can follow only a 200.
    pub peer: Option<QueuePairToken>,
}

impl ReplyCode {
    pub fn parse(text: &str) -> Option<ReplyCode> {
        let text = text.trim_end_matches(['\0', '\r', '\n']);
        match text.split_once(':') {
            Some(("200", token)) => Some(ReplyCode { status: 200, peer: Some(QueuePairToken::parse(token)?) }),
            Some(_) => None,
            None if text == "ok" => Some(ReplyCode { status: 200, peer: None }),
            None if text == "err" => Some(ReplyCode { status: 500, peer: None }),
            None => Some(ReplyCode { status: status(text)?, peer: None }),
        }
    }
}

/// The value of `x-amz-rc-rdma-reply`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DialReply {
    pub status: u16,
    pub count: u64,
}

impl DialReply {
    pub fn parse(text: &str) -> Option<DialReply> {
        let (code, count) = text.split_once(':')?;
        Some(DialReply { status: status(code)?, count: fixed_hex(count, 16)? })
    }
}

impl std::fmt::Display for DialReply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{:016x}", self.status, self.count)
    }
}

fn status(text: &str) -> Option<u16> {
    decimal(text).filter(|code| text.len() == 3 && (100..600).contains(code)).map(|code| code as u16)
}

/// What a reply with a 2xx status says of the RDMA transfer. The status alone says nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The count of bytes is right, or there is none: the reply to a PUT need not have one.
    Moved,
    /// The server understood the token and did not use it. Nothing was stored, and the memory was not written.
    Declined,
    /// The server did not look at the token. For a PUT, it has stored an empty object.
    Ignored,
    /// The server claims something other than a whole transfer. For a PUT, it may have stored anything.
    Unconfirmed(String),
}

impl Verdict {
    /// Judges the reply to a transfer of `len` bytes.
    pub fn of(dialect: Dialect, fields: &Fields, len: u64) -> Verdict {
        let header = if dialect == Dialect::RcV3 { DIAL_REPLY_HEADER } else { REPLY_HEADER };
        let Some(value) = fields.all(header).next().map(String::from_utf8_lossy) else { return Verdict::Ignored };
        let parsed = match dialect {
            Dialect::RcV3 => DialReply::parse(&value).map(|reply| (reply.status, Some(reply.count))),
            _ => ReplyCode::parse(&value).map(|reply| (reply.status, count(fields))),
        };
        // versitygw replies 200 even with the status 206, so the two are not compared.
        match parsed {
            Some((200 | 204 | 206, Some(count))) if count != len => {
                Verdict::Unconfirmed(format!("the server moved {count} of {len} bytes"))
            }
            Some((200 | 204 | 206, None))
                if fields.all(COUNT_HEADER).chain(fields.all(OTHER_COUNT_HEADER)).count() > 0 =>
            {
                Verdict::Unconfirmed("the server's count of bytes is not a number".to_owned())
            }
            Some((200 | 204 | 206, _)) => Verdict::Moved,
            Some((501, _)) => Verdict::Declined,
            _ => Verdict::Unconfirmed(format!("the server's RDMA reply is '{value:.100}'")),
        }
    }
}

pub fn count(fields: &Fields) -> Option<u64> {
    decimal(fields.get(COUNT_HEADER).or_else(|| fields.get(OTHER_COUNT_HEADER))?)
}
