//! Reads the headers of rc-v2's requests.

use super::faults::malformed;
use crate::protocol::http::{Fields, Method, decimal};
use crate::protocol::rdma::token::{QueuePairToken, TOKEN_HEADER};
use crate::protocol::rdma::{bare_hex, fixed_hex};
use crate::server::fault::Fault;
use crate::server::request::Request;
use crate::server::route::Call;
use objring_runtime::rdma::Peer;

pub const COOKIE_HEADER: &str = "x-amz-rdma-cookie";
pub const SESSION_HEADER: &str = "x-amz-rdma-session";

/// What PREPARE asks for.
pub struct Offer {
    pub peer: Peer,
    pub cookie: u32,
    /// The request that the session stands in for. It has no headers, so no conditions and no metadata.
    pub target: Request,
    pub call: Call,
    pub offset: u64,
    pub len: u64,
}

/// What READY adds.
pub struct Ready {
    pub queue_pair: u32,
    /// The client's memory, which a GET writes to.
    pub address: u64,
    pub key: u32,
}

impl Offer {
    pub fn parse(fields: &Fields, len_max: u64) -> Result<Offer, Fault> {
        // Older clients add `:address:size`.
        let token = read(fields, TOKEN_HEADER, |text| {
            let token = QueuePairToken::parse(text.split(':').next()?)?;
            (token.reliable && (1..1 << 24).contains(&token.queue_pair)).then_some(token)
        })?;
        let first_packet = read(fields, "x-amz-rdma-psn", |text| fixed_hex(text, 6).filter(|&psn| psn != 0))? as u32;
        let len = read(fields, "x-amz-rdma-size", |text| decimal(text).filter(|&len| len > 0))?;
        if len > len_max {
            return Err(Fault::new(413, "EntityTooLarge", format!("The limit for a session is {len_max} bytes")));
        }
        let offset = fields.get("x-amz-rdma-offset").map_or(Some(0), decimal);
        let (target, call) = target(fields)?;
        // A PUT replaces the whole object, which is not what an offset asks for.
        let offset = offset.filter(|&offset| offset == 0 || call != Call::PutObject);
        Ok(Offer {
            peer: Peer { queue_pair: token.queue_pair, first_packet, gid: token.gid, lid: token.lid },
            cookie: cookie(fields)?,
            target,
            call,
            offset: offset.ok_or_else(|| malformed("x-amz-rdma-offset"))?,
            len,
        })
    }
}

impl Ready {
    pub fn parse(fields: &Fields) -> Result<Ready, Fault> {
        let word = |text| u32::try_from(bare_hex(text)?).ok();
        Ok(Ready {
            queue_pair: read(fields, "x-amz-rdma-qpn", word)?,
            address: read(fields, "x-amz-rdma-mr-addr", bare_hex)?,
            key: read(fields, "x-amz-rdma-mr-rkey", word)?,
        })
    }
}

pub fn cookie(fields: &Fields) -> Result<u32, Fault> {
    read(fields, COOKIE_HEADER, |text| fixed_hex(text, 8).filter(|&cookie| cookie != 0)).map(|cookie| cookie as u32)
}

pub fn session_id(fields: &Fields) -> Result<[u8; 16], Fault> {
    read(fields, SESSION_HEADER, |text| hex::FromHex::from_hex(text).ok())
}

fn target(fields: &Fields) -> Result<(Request, Call), Fault> {
    let named = |op| [Method::Get, Method::Put].into_iter().find(|method| method.as_str() == op);
    let method = read(fields, "x-amz-rdma-op", named)?;
    let target = read(fields, "x-amz-rdma-target", |text| text.starts_with('/').then_some(text))?;
    let request = Request::new(method, target, Fields::default(), None)?;
    match Call::of(&request)? {
        call @ (Call::GetObject | Call::PutObject | Call::UploadPart) => Ok((request, call)),
        _ => Err(malformed("x-amz-rdma-target")),
    }
}

fn read<'a, T>(fields: &'a Fields, name: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<T, Fault> {
    fields.get(name).and_then(parse).ok_or_else(|| malformed(name))
}
