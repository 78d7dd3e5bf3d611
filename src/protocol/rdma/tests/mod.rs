mod dialects;
mod replies;
mod sessions;
mod tokens;

use super::token::QueuePairToken;
use crate::Location;
use crate::protocol::http::{Fields, Method, ResponseParser};
use crate::protocol::s3::Request;
use crate::protocol::s3::headers::Headers;
use fastrand::Rng;

/// One generator for each case of a property.
fn cases() -> impl Iterator<Item = Rng> {
    (0..2000).map(Rng::with_seed)
}

/// Of every width, so that padding is exercised.
fn number(random: &mut Rng, bits: u32) -> u64 {
    random.u64(..) >> random.u32(64 - bits..64)
}

fn any_token(random: &mut Rng) -> QueuePairToken {
    QueuePairToken {
        reliable: random.bool(),
        queue_pair: number(random, 32) as u32,
        gid: random.u128(1..).to_be_bytes(),
        key: number(random, 32) as u32,
        address: number(random, 64),
        len: number(random, 64),
        port: random.u8(..),
        lid: number(random, 16) as u16,
    }
}

fn gid(ip: &str) -> [u8; 16] {
    ip.parse::<std::net::Ipv6Addr>().unwrap().octets()
}

fn fields(lines: &[impl AsRef<str>]) -> Fields {
    let lines: String = lines.iter().map(|line| format!("{}\r\n", line.as_ref())).collect();
    let reply = format!("HTTP/1.1 200 \r\n{lines}\r\n");
    ResponseParser::new(Method::Get).parse(reply.as_bytes()).unwrap().unwrap().0.fields
}

fn request(method: Method, bucket: &str, key: &str) -> Request {
    Request::new(method, &Location::new(bucket, key).unwrap(), Headers::default())
}

/// Queue pair 99 at 10.0.0.2, as a v1 server names itself.
const V1_SERVER: &str = "016300000000000000000000000000ffff0a0000020000000000000000000000000000000000000000000000";
/// Queue pair 0x11 at 10.0.0.1, port 1.
const V2_CLIENT: &str = "011100000000000000000000000000ffff0a0000010000000000000000000000000000000000000000010000";
/// Queue pair 0x12 at 10.0.0.2, port 1.
const V2_SERVER: &str = "011200000000000000000000000000ffff0a0000020000000000000000000000000000000000000000010000";
