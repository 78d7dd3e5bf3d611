//! The dialects, and what each can carry.

use crate::protocol::http::Method;
use crate::protocol::s3::{Request, encode};
use std::fmt;

/// The largest offset plus size that versitygw takes in rc-v2.
const SESSION_END_MAX: u64 = (1 << 31) - 1;
/// The Ceph fork's staging buffers. Sixteen of them are also versitygw's allowance for one user.
const SESSION_MAX_BYTES: u64 = 64 << 20;
const SESSION_TARGET_MAX_BYTES: usize = 2047;
/// The most that NVIDIA's server library and versitygw move at once, well within the DC token's 32 bits.
const TOKEN_MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Dc,
    RcV2,
    RcV3,
    V1,
}

impl Dialect {
    /// The most transfers under way. versitygw gives one user 16 queue pairs, and Ceph has 128 buffers.
    pub fn transfers_max(self) -> usize {
        if self == Dialect::RcV2 { 16 } else { 128 }
    }

    /// The most bytes in one transfer.
    pub fn transfer_max_bytes(self) -> u64 {
        if self == Dialect::RcV2 { SESSION_MAX_BYTES } else { TOKEN_MAX_BYTES }
    }

    /// Why `request`, for `len` bytes at `offset`, would lose some of its meaning in this dialect.
    pub fn cannot_carry(self, request: &Request, offset: u64, len: u64) -> Option<String> {
        if len > self.transfer_max_bytes() {
            return Some(format!("{self} moves at most {} MiB at once", self.transfer_max_bytes() >> 20));
        }
        if self != Dialect::RcV2 {
            return None;
        }
        // A read's range goes in the session, and its pin is checked against the ETag that comes back.
        let replaced = |name: &str| match request.method {
            Method::Get => matches!(name, "range" | "if-match" | "x-amz-checksum-mode"),
            _ => name == "x-amz-checksum-crc64nvme",
        };
        if let Some((name, _)) = request.headers.iter().find(|(name, _)| !replaced(name)) {
            return Some(format!("{self} servers drop the header {name}"));
        }
        if request.method == Method::Get && !request.query.is_empty() {
            return Some(format!("{self} cannot name a version"));
        }
        if offset.saturating_add(len) > SESSION_END_MAX {
            return Some(format!("{self} reaches only the first 2 GiB of an object"));
        }
        (session_target(request).len() > SESSION_TARGET_MAX_BYTES).then(|| format!("the key is too long for {self}"))
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Dialect::Dc => "dc",
            Dialect::RcV2 => "rc-v2",
            Dialect::RcV3 => "rc-v3",
            Dialect::V1 => "v1",
        })
    }
}

/// `/bucket/key?query` for the GET or PUT that an rc-v2 session stands in for.
pub fn session_target(request: &Request) -> String {
    let query = request.encoded_query(&[]);
    let mark = if query.is_empty() { "" } else { "?" };
    format!("/{}/{}{mark}{query}", request.location.bucket(), encode::path(request.location.key()))
}
