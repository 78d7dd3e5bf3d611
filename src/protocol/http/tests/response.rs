//! Heads and bodies of replies, each read whole, byte by byte, and cut in two at every place.

use crate::ErrorKind;
use crate::protocol::http::{FIELDS_MAX, HEAD_MAX_BYTES, Method, ResponseParser};

#[derive(Debug, PartialEq)]
enum Outcome {
    Whole { status: u16, body: String, keep_alive: bool, left_over: String },
    Cut,
    Refused(String),
}

fn whole(status: u16, body: &str, keep_alive: bool, left_over: &str) -> Outcome {
    Outcome::Whole { status, body: body.into(), keep_alive, left_over: left_over.into() }
}

/// Reads `input` as it arrives up to each of `marks`, after which the peer closes.
fn read_in_steps(method: Method, input: &[u8], marks: impl IntoIterator<Item = usize>) -> crate::Result<Outcome> {
    let (mut parser, mut reply, mut body, mut at) = (ResponseParser::new(method), None, Vec::new(), 0);
    for arrived in marks {
        if reply.is_none() {
            let Some((head, len)) = parser.parse(&input[..arrived])? else { continue };
            (reply, at) = (Some(head), len);
        }
        let framing = &mut reply.as_mut().unwrap().framing;
        while at < arrived && !framing.is_done() {
            at += framing.skip(&input[at..arrived])?;
            let count = framing.data_ahead().min((arrived - at) as u64);
            body.extend_from_slice(&input[at..][..count as usize]);
            framing.took(count);
            at += count as usize;
        }
    }
    let Some(mut head) = reply else { return Ok(Outcome::Cut) };
    let text = |bytes| str::from_utf8(bytes).unwrap();
    Ok(if head.framing.closed() {
        whole(head.status, text(&body), head.keep_alive, text(&input[at..]))
    } else {
        Outcome::Cut
    })
}

/// The outcome, which must be the same however the input is split. A long input is only cut near its end.
fn read(method: Method, input: &str) -> Outcome {
    let outcome = |marks: &[usize]| {
        read_in_steps(method, input.as_bytes(), marks.iter().copied()).unwrap_or_else(|error| {
            assert_eq!(error.kind(), ErrorKind::Protocol);
            Outcome::Refused(error.to_string())
        })
    };
    let at_once = outcome(&[input.len()]);
    let cuts: Vec<usize> = (if input.len() < 1000 { 0 } else { input.len() - 20 }..=input.len()).collect();
    assert_eq!(outcome(&cuts), at_once, "byte by byte");
    cuts.iter().for_each(|&cut| assert_eq!(outcome(&[cut, input.len()]), at_once, "cut at {cut}"));
    at_once
}

fn get(input: &str) -> Outcome {
    read(Method::Get, input)
}

#[track_caller]
fn assert_refused(input: &str, reason: &str) {
    let outcome = get(input);
    assert!(matches!(&outcome, Outcome::Refused(message) if message.contains(reason)), "{input:.200}: {outcome:?}");
}

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";

#[test]
fn a_length_ends_the_body() {
    assert_eq!(get("HTTP/1.1 200 OK\r\nCONTENT-LENGTH:  4 \r\n\r\nringextra"), whole(200, "ring", true, "extra"));
    assert_eq!(get("HTTP/1.1 404\r\ncontent-length: 0\r\n\r\n"), whole(404, "", true, ""));
    assert_eq!(
        get("HTTP/1.1 200 \r\ncontent-length: 1, 1\r\ncontent-length: 01\r\n\r\nab"),
        whole(200, "a", true, "b")
    );
}

#[test]
fn chunks_lose_their_sizes_extensions_and_trailers() {
    let chunks = "3\r\nobj\r\n00A ;note=\"x\"\r\nring\r\n0\r\n.\r\n0;last\r\nx-sum: 1\r\nx-more: 2\r\n\r\nextra";
    assert_eq!(get(&format!("{CHUNKED}{chunks}")), whole(200, "objring\r\n0\r\n.", true, "extra"));
}

#[test]
fn every_prefix_of_a_framed_reply_is_known_to_be_cut() {
    for reply in [&format!("{CHUNKED}2\r\nab\r\n0\r\na: b\r\n\r\n"), "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab"] {
        (0..reply.len()).for_each(|len| assert_eq!(get(&reply[..len]), Outcome::Cut, "{len} bytes"));
    }
}

#[test]
fn only_a_clearly_framed_reply_keeps_the_connection() {
    for (head, body, keep_alive) in [
        ("HTTP/1.1 200 OK", "ab", false),
        ("HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: te, Close", "ab", false),
        ("HTTP/1.0 200 OK\r\ncontent-length: 2", "ab", false),
        ("HTTP/1.0 200 OK\r\ncontent-length: 2\r\nconnection: Keep-Alive", "ab", true),
        ("HTTP/1.1 200 OK\r\ncontent-length: 2\r\ntransfer-encoding: identity", "ab", true),
        ("HTTP/1.0 200 OK\r\nconnection: keep-alive\r\ntransfer-encoding: chunked", "2\r\nab\r\n0\r\n\r\n", false),
        ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\ntransfer-encoding: chunked", "2\r\nab\r\n0\r\n\r\n", false),
    ] {
        assert_eq!(get(&format!("{head}\r\n\r\n{body}")), whole(200, "ab", keep_alive, ""), "{head}");
    }
}

#[test]
fn interim_replies_are_skipped() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 100 \r\n\r\nHTTP/1.1 103 Hints\r\ncontent-length: 9\r\n\r\n";
    assert_eq!(get(&format!("{interim}HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab")), whole(200, "ab", true, ""));
    assert_eq!(get(interim), Outcome::Cut);
    assert_refused("HTTP/1.1 101 Switching Protocols\r\n\r\n", "status 101");
}

#[test]
fn some_replies_have_no_body_whatever_their_headers_say() {
    for (method, status) in
        [(Method::Head, 200), (Method::Head, 404), (Method::Put, 204), (Method::Get, 304), (Method::Connect, 200)]
    {
        for framing in ["content-length: 4", "transfer-encoding: chunked", "server: none"] {
            assert_eq!(
                read(method, &format!("HTTP/1.1 {status} \r\n{framing}\r\n\r\nnext")),
                whole(status, "", true, "next")
            );
        }
    }
    assert_eq!(read(Method::Connect, "HTTP/1.1 407 \r\ncontent-length: 2\r\n\r\nno"), whole(407, "no", true, ""));
}

#[test]
fn malformed_heads_are_refused() {
    for input in
        ["SSH-2.0-server\r\n", "HTTP/2 200\r\n\r\n", "HTTP/1.1 20 OK\r\n\r\n", "HTTP/1.1 200 OK\r\na : b\r\n\r\n"]
    {
        assert_refused(input, "not HTTP/1.1");
    }
    for length in ["", "-1", "+1", "0x1", "1 1", "1, 2", "1\r\ncontent-length: 2", "18446744073709551616"] {
        assert_refused(&format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n"), "Content-Length");
    }
    for coding in ["gzip", "gzip, chunked", "chunked, chunked"] {
        assert_refused(&format!("HTTP/1.1 200 OK\r\ntransfer-encoding: {coding}\r\n\r\n"), "Transfer-Encoding");
    }
}

#[test]
fn malformed_chunks_are_refused() {
    for chunks in [
        "\r\n",
        "g\r\n",
        "-1\r\n",
        "1 1\r\n",
        "1\na",
        "1;x\na",
        "1\r\nab\r\n",
        "1\r\na\n",
        "0\r\n\n",
        "10000000000000000\r\n",
    ] {
        assert_refused(&format!("{CHUNKED}{chunks}"), "malformed");
    }
}

#[test]
fn a_head_may_reach_its_limits_but_not_pass_them() {
    let of_len = |len: usize| format!("HTTP/1.1 204 \r\na: {}\r\n\r\n", "v".repeat(len - 22));
    assert_eq!(of_len(100).len(), 100);
    assert_eq!(get(&of_len(HEAD_MAX_BYTES)), whole(204, "", true, ""));
    assert_refused(&of_len(HEAD_MAX_BYTES + 1), "limit of 64 KiB");
    assert_refused(&"HTTP/1.1 100 Continue\r\n\r\n".repeat(HEAD_MAX_BYTES / 25 + 1), "limit of 64 KiB");

    let of_lines = |count: usize| format!("HTTP/1.1 204 \r\n{}\r\n", "a:\r\n".repeat(count));
    assert_eq!(get(&of_lines(FIELDS_MAX)), whole(204, "", true, ""));
    assert_refused(&of_lines(FIELDS_MAX + 1), "limit of 1024 lines");
}

#[test]
fn framing_is_limited_between_data_but_not_in_total() {
    assert_refused(&format!("{CHUNKED}1;{}", "x".repeat(HEAD_MAX_BYTES)), "limit of 64 KiB");
    assert_refused(&format!("{CHUNKED}0\r\n{}", "a:\r\n".repeat(HEAD_MAX_BYTES / 4)), "limit of 64 KiB");
    assert_eq!(
        get(&format!("{CHUNKED}{}0\r\n\r\n", "1\r\na\r\n".repeat(14_000))),
        whole(200, &"a".repeat(14_000), true, "")
    );
}
