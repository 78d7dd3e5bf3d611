//! rc-v2's three requests: PREPARE swaps queue pairs, READY moves the bytes, and CANCEL gives up.

use super::dialect::session_target;
use super::reply::{self, REPLY_HEADER, ReplyCode};
use super::token::{QueuePairToken, TOKEN_HEADER};
use super::{bare_hex, fixed_hex};
use crate::protocol::http::{Fields, Method};
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::headers::Headers;
use crate::{Error, Location, Result};

pub const PROTOCOL: &str = "hipobj-rc-v2";
pub const PROTOCOL_HEADER: &str = "x-amz-rdma-protocol";
pub const PREPARE_PATH: &str = "/.hipobj-rc/prepare";
pub const READY_PATH: &str = "/.hipobj-rc/ready";
pub const CANCEL_PATH: &str = "/.hipobj-rc/cancel";

/// The client's side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// Its queue pair and GID, with no memory.
    pub token: QueuePairToken,
    /// 24 bits, and not zero.
    pub first_packet: u32,
    /// Not zero. It comes back with the bytes.
    pub cookie: u32,
    pub offset: u64,
    pub len: u64,
}

/// The server's side, from its answer to PREPARE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub queue_pair: u32,
    pub first_packet: u32,
    pub gid: [u8; 16],
    pub lid: u16,
    /// The address and key of its staging memory, which a PUT writes to.
    pub staging: Option<(u64, u32)>,
}

/// The answer to READY, which comes when the transfer is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Final {
    pub etag: Option<String>,
    pub version_id: Option<String>,
    /// Of the bytes that moved.
    pub checksum: Option<Checksum>,
}

pub fn prepare(request: &Request, offer: &Offer) -> Request {
    let prepare = control(&request.location, PREPARE_PATH)
        .header(TOKEN_HEADER, offer.token.to_string())
        .header("x-amz-rdma-psn", format!("{:06x}", offer.first_packet))
        .header("x-amz-rdma-cookie", format!("{:08x}", offer.cookie))
        .header("x-amz-rdma-op", request.method.as_str())
        .header("x-amz-rdma-target", session_target(request))
        .header("x-amz-rdma-size", offer.len.to_string())
        .header("x-amz-rdma-offset", offer.offset.to_string());
    match request.method {
        Method::Put => prepare.header("x-amz-rdma-checksum-algorithm", "CRC64NVME"),
        _ => prepare,
    }
}

/// Numbers go without padding, since versitygw limits their width.
pub fn ready(location: &Location, session: &str, offer: &Offer, address: u64, key: u32) -> Request {
    control(location, READY_PATH)
        .header("x-amz-rdma-session", session.to_owned())
        .header("x-amz-rdma-cookie", format!("{:08x}", offer.cookie))
        .header("x-amz-rdma-qpn", format!("{:x}", offer.token.queue_pair))
        .header("x-amz-rdma-mr-addr", format!("{address:x}"))
        .header("x-amz-rdma-mr-rkey", format!("{key:x}"))
}

pub fn cancel(location: &Location, session: &str, offer: &Offer) -> Request {
    let cancel = control(location, CANCEL_PATH).header("x-amz-rdma-session", session.to_owned());
    cancel.header("x-amz-rdma-cookie", format!("{:08x}", offer.cookie))
}

fn control(location: &Location, path: &'static str) -> Request {
    let request = Request::new(Method::Post, location, Headers::default()).header(PROTOCOL_HEADER, PROTOCOL);
    Request { fixed_path: Some(path), ..request }
}

/// The session that an answer to PREPARE opens, if the server speaks the protocol.
pub fn session_id(fields: &Fields) -> Option<&str> {
    let is_id = |id: &&str| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    fields.get("x-amz-rdma-session").filter(is_id).filter(|_| fields.get(PROTOCOL_HEADER) == Some(PROTOCOL))
}

/// The checksum of the bytes that moved, from an answer to READY.
pub fn checksum(fields: &Fields) -> Option<Checksum> {
    let named = fields.get("x-amz-rdma-checksum").and_then(|value| value.strip_prefix("CRC64NVME "));
    Checksum::parse(ChecksumAlgorithm::Crc64Nvme, named.or_else(|| fields.get("x-amz-rdma-checksum-crc64nvme"))?)
}

impl Prepared {
    pub fn parse(fields: &Fields, own: &QueuePairToken) -> Result<Prepared> {
        let number = |name: &str| fields.get(name).map(bare_hex);
        let parse = || {
            let token = ReplyCode::parse(fields.get(REPLY_HEADER)?)?.peer?;
            let queue_pair = number("x-amz-rdma-qpn").unwrap_or(Some(token.queue_pair.into()))?;
            let staging = number("x-amz-rdma-mr-addr").flatten().zip(number("x-amz-rdma-mr-rkey").flatten());
            (1..1 << 24).contains(&queue_pair).then_some(Prepared {
                queue_pair: queue_pair as u32,
                first_packet: fixed_hex(fields.get("x-amz-rdma-psn")?, 6)? as u32,
                // An empty token marks a server on the client's own port.
                gid: if token.gid == [0; 16] { own.gid } else { token.gid },
                lid: if token.gid == [0; 16] { own.lid } else { token.lid },
                staging: staging.and_then(|(address, key)| Some((address, key.try_into().ok()?))),
            })
        };
        parse().ok_or_else(|| Error::protocol("the answer to PREPARE does not name the server's queue pair"))
    }
}

impl Final {
    pub fn parse(fields: &Fields, offer: &Offer) -> Result<Final> {
        if fields.get("x-amz-rdma-cookie").and_then(|cookie| fixed_hex(cookie, 8)) != Some(offer.cookie.into()) {
            return Err(Error::protocol("the answer to READY does not carry this transfer's cookie"));
        }
        match reply::count(fields) {
            Some(count) if count == offer.len => {}
            Some(count) => return Err(Error::protocol(format!("the server moved {count} of {} bytes", offer.len))),
            None => return Err(Error::protocol("the server did not say how many bytes it moved")),
        }
        Ok(Final {
            etag: fields
                .get("x-amz-rdma-etag")
                .filter(|etag| !etag.is_empty())
                .map(crate::protocol::s3::headers::quote_etag),
            version_id: fields.get("x-amz-rdma-version-id").map(str::to_owned),
            checksum: checksum(fields),
        })
    }
}
