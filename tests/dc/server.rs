//! A bucket that speaks DC and v1 as NVIDIA's draft has it. It reaches the client only through the token.

use crate::double::{DEFAULT_DC_KEY, Window};
use crate::support::bucket::{Bucket, Call, Content, Response, Turn};
use crate::support::scripted::Request;
use objring::Driver;
use std::io;

pub const TOKEN: &str = "x-amz-rdma-token";
pub const REPLY: &str = "x-amz-rdma-reply";
pub const COUNT: &str = "x-amz-rdma-bytes-transferred";
pub const CHECKSUM: &str = "x-amz-checksum-crc64nvme";

pub fn conforming(driver: Driver) -> Bucket {
    Bucket::scripted(driver, serve)
}

/// `script` gets every request with a token.
pub fn with_tokens(
    driver: Driver,
    script: impl Fn(&mut Turn, Window) -> io::Result<()> + Send + Sync + 'static,
) -> Bucket {
    Bucket::scripted(driver, move |turn| match window(turn.request) {
        Some(window) => script(turn, window),
        None => serve(turn),
    })
}

/// Passes the probe, and leaves every other request with a token to `script`.
pub fn once_proven(
    driver: Driver,
    script: impl Fn(&mut Turn, Window) -> io::Result<()> + Send + Sync + 'static,
) -> Bucket {
    with_tokens(driver, move |turn, window| if is_probe(turn.request) { serve(turn) } else { script(turn, window) })
}

/// Passes the probe, and changes the reply to each transfer after it.
pub fn bending(driver: Driver, bend: impl Fn(Response) -> Response + Send + Sync + 'static) -> Bucket {
    once_proven(driver, move |turn, window| bend(transfer(turn, window)?).send(turn.peer))
}

pub fn serve(turn: &mut Turn) -> io::Result<()> {
    match window(turn.request) {
        Some(window) => transfer(turn, window)?.send(turn.peer),
        None if is_for_rc_v2(turn.request) => turn.refuse(400, "InvalidBucketName"),
        None => turn.serve(),
    }
}

/// As a server that knows neither tokens nor checksums: a PUT stores an empty object.
pub fn ignore(turn: &mut Turn) -> io::Result<()> {
    turn.answer_ignoring(&[CHECKSUM])?.without_checksum().send(turn.peer)
}

/// Moves the bytes, and returns the reply without sending it.
pub fn transfer(turn: &mut Turn, window: Window) -> io::Result<Response> {
    let failed = Response::error(500, "InternalError");
    let (response, count) = if turn.call == Call::Get {
        let response = turn.answer()?;
        if response.status >= 300 {
            return Ok(response);
        }
        let Ok(()) = window.write(&response.body.bytes()) else { return Ok(failed) };
        let count = response.body.len();
        (without_body(response), count)
    } else {
        let Ok(bytes) = window.read(window.len) else { return Ok(failed) };
        (turn.answer_with(bytes.into()), window.len)
    };
    let status = response.status;
    Ok(if status < 300 { response.with(REPLY, status).with(COUNT, count) } else { response })
}

pub fn without_body(response: Response) -> Response {
    Response { body: Content::Stored("".into()), ..response }
}

pub fn is_probe(request: &Request) -> bool {
    request.header("range") == Some("bytes=0-0") || request.path().contains(".objring-probe-")
}

fn is_for_rc_v2(request: &Request) -> bool {
    !request.path().starts_with("/bucket")
}

pub fn window(request: &Request) -> Option<Window> {
    let token = request.header(TOKEN).filter(|_| !is_for_rc_v2(request))?;
    Some(if token.len() == 88 { parse_v1(token) } else { parse_dc(token) })
}

pub fn parse_dc(token: &str) -> Window {
    let fields: Vec<&str> = token.split(':').collect();
    assert_eq!(fields.iter().map(|field| field.len()).collect::<Vec<_>>(), [16, 8, 8, 4, 6, 1, 32], "{token}");
    assert!(fields[5] == "1" && token == token.to_lowercase(), "{token}");
    let number = |index: usize| u128::from_str_radix(fields[index], 16).unwrap();
    Window {
        address: number(0) as u64,
        len: number(1) as u64,
        dc_key: DEFAULT_DC_KEY,
        rkey: number(2) as u32,
        lid: number(3) as u16,
        number: number(4) as u32,
        gid: number(6).to_be_bytes(),
    }
}

fn parse_v1(token: &str) -> Window {
    let bytes = hex::decode(token).unwrap();
    let number = |at: usize, len| bytes[at..][..len].iter().rev().fold(0, |high, &low| high << 8 | u64::from(low));
    assert_eq!((bytes[0], bytes[41]), (1, 1), "the transport is RC, and the port is 1");
    Window {
        number: number(1, 4) as u32,
        gid: bytes[5..21].try_into().unwrap(),
        rkey: number(21, 4) as u32,
        address: number(25, 8),
        len: number(33, 8),
        lid: number(42, 2) as u16,
        dc_key: 0,
    }
}

/// The requests that carried a token, probes included.
pub fn tokens(bucket: &Bucket) -> Vec<Request> {
    bucket.server.requests().into_iter().filter(|request| window(request).is_some()).collect()
}

/// The same, without the probes.
pub fn transfers(bucket: &Bucket) -> Vec<Request> {
    tokens(bucket).into_iter().filter(|request| !is_probe(request)).collect()
}

pub fn last_window(bucket: &Bucket) -> Window {
    window(tokens(bucket).last().expect("no token was sent")).unwrap()
}
