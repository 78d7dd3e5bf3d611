//! The tokens that tell a server where the client's memory is.

#[cfg(any(test, feature = "server"))]
use super::fixed_hex;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// Carries a [`QueuePairToken`] or a [`DcToken`]. They share only this name.
pub const TOKEN_HEADER: &str = "x-amz-rdma-token";
pub const DIAL_TOKEN_HEADER: &str = "x-amz-rc-rdma-token";

/// hipObject's token, for v1 and rc-v2: 44 bytes in hexadecimal, with little-endian numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueuePairToken {
    /// RC, and not DC.
    pub reliable: bool,
    pub queue_pair: u32,
    pub gid: [u8; 16],
    pub key: u32,
    pub address: u64,
    pub len: u64,
    pub port: u8,
    pub lid: u16,
}

impl QueuePairToken {
    pub fn parse(text: &str) -> Option<QueuePairToken> {
        let bytes: [u8; 44] = hex_bytes(text)?;
        let (&[transport], rest) = bytes.split_first_chunk()?;
        let (&queue_pair, rest) = rest.split_first_chunk()?;
        let (&gid, rest) = rest.split_first_chunk()?;
        let (&key, rest) = rest.split_first_chunk()?;
        let (&address, rest) = rest.split_first_chunk()?;
        let (&len, rest) = rest.split_first_chunk()?;
        let (&[port], lid) = rest.split_first_chunk()?;
        (transport <= 1).then_some(QueuePairToken {
            reliable: transport == 1,
            queue_pair: u32::from_le_bytes(queue_pair),
            gid,
            key: u32::from_le_bytes(key),
            address: u64::from_le_bytes(address),
            len: u64::from_le_bytes(len),
            port,
            lid: u16::from_le_bytes(lid.try_into().ok()?),
        })
    }
}

impl fmt::Display for QueuePairToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: [&[u8]; 8] = [
            &[self.reliable.into()],
            &self.queue_pair.to_le_bytes(),
            &self.gid,
            &self.key.to_le_bytes(),
            &self.address.to_le_bytes(),
            &self.len.to_le_bytes(),
            &[self.port],
            &self.lid.to_le_bytes(),
        ];
        f.write_str(&hex::encode(fields.concat()))
    }
}

/// cuObject's descriptor. The DC key is not in it: both ends are configured with that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DcToken {
    pub address: u64,
    pub len: u32,
    pub key: u32,
    pub lid: u16,
    /// The DC target's number, of 24 bits.
    pub target: u32,
    pub gid: [u8; 16],
}

impl DcToken {
    /// A client only writes these. Reading one back is how the writing is checked.
    #[cfg(any(test, fuzzing))]
    pub fn parse(text: &str) -> Option<DcToken> {
        let [address, len, key, lid, target, "1", gid] = split(text)? else { return None };
        Some(DcToken {
            address: fixed_hex(address, 16)?,
            len: fixed_hex(len, 8)? as u32,
            key: fixed_hex(key, 8)? as u32,
            lid: fixed_hex(lid, 4)? as u16,
            target: fixed_hex(target, 6)? as u32,
            gid: hex_bytes::<16>(gid)?,
        })
    }
}

impl fmt::Display for DcToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DcToken { address, len, key, lid, target, gid } = self;
        write!(f, "{address:016x}:{len:08x}:{key:08x}:{lid:04x}:{target:06x}:1:{}", hex::encode(gid))
    }
}

/// rc-v3's token: where the server is to dial, and the memory that it will find there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DialToken {
    pub listener: SocketAddr,
    pub key: u32,
    pub address: u64,
    pub len: u64,
}

impl DialToken {
    #[cfg(any(test, feature = "server"))]
    pub fn parse(text: &str) -> Option<DialToken> {
        let [ip, port, key, address, len] = split(text.strip_prefix("AMD:RC:3:").unwrap_or(text))?;
        let listener = SocketAddr::new(Ipv6Addr::from(hex_bytes::<16>(ip)?).to_canonical(), fixed_hex(port, 4)? as u16);
        Some(DialToken {
            listener,
            key: fixed_hex(key, 8)? as u32,
            address: fixed_hex(address, 16)?,
            len: fixed_hex(len, 16)?,
        })
    }
}

impl fmt::Display for DialToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DialToken { listener, key, address, len } = self;
        let ip: Ipv6Addr = match listener.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        write!(f, "{:032x}:{:04x}:{key:08x}:{address:016x}:{len:016x}", ip.to_bits(), listener.port())
    }
}

#[cfg(any(test, feature = "server"))]
fn split<const N: usize>(text: &str) -> Option<[&str; N]> {
    text.splitn(N, ':').collect::<Vec<&str>>().try_into().ok()
}

/// The decoder would also take a leading `0x`.
fn hex_bytes<const N: usize>(text: &str) -> Option<[u8; N]> {
    hex::decode_to_array(text).ok().filter(|_| text.len() == 2 * N)
}
