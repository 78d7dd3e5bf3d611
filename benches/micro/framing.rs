//! From the bytes of a reply to its head, and to where its body lies.

use crate::protocol::http::{Framing, Method, ResponseParser};
use crate::timer::Timer;
use std::hint::black_box;

const HEAD: &[u8] = b"HTTP/1.1 200 OK\r\n\
    x-amz-id-2: eftixk72aD6Ap51TnqcoF8eFidJG9Z/2mkiDFu8yU9AS1ed4OpIszj7UDNEHGran\r\n\
    x-amz-request-id: 318BC8BC148832E5\r\n\
    Date: Thu, 01 Jan 2026 12:00:00 GMT\r\n\
    Last-Modified: Wed, 31 Dec 2025 12:00:00 GMT\r\n\
    ETag: \"fba9dede5f27731c9771645a39863328\"\r\n\
    x-amz-checksum-crc64nvme: AAAAAAAAAAA=\r\n\
    x-amz-server-side-encryption: AES256\r\n\
    Accept-Ranges: bytes\r\n\
    Content-Type: application/octet-stream\r\n\
    Content-Length: 4096\r\n\
    Server: AmazonS3\r\n\r\n";
const CHUNKS: u32 = 64;

pub fn measure(timer: &Timer) {
    timer.time("framing: a reply's head of 11 fields", || {
        ResponseParser::new(Method::Get).parse(black_box(HEAD)).ok().flatten().expect("the head is whole")
    });

    let body = format!("1000\r\n{}\r\n", "x".repeat(0x1000)).repeat(CHUNKS as usize) + "0\r\n\r\n";
    timer.time_each("framing: one chunk of a chunked body", CHUNKS, || {
        let (mut framing, mut rest) = (Framing::chunked(), black_box(body.as_bytes()));
        while !framing.is_done() {
            let skipped = framing.skip(rest).expect("the body is well formed");
            let data = framing.data_ahead();
            framing.took(data);
            rest = &rest[skipped + data as usize..];
        }
        rest
    });
}
