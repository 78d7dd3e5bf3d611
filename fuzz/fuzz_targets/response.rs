//! Response framing: however the input is split, the result is the same.

#![no_main]

use objring::fuzzing::http::{Head, Method, ResponseParser};

#[derive(Debug, PartialEq)]
enum Outcome {
    BadHead(String),
    ShortHead,
    BadBody { head: Head, body: Vec<u8>, error: String },
    Read { head: Head, body: Vec<u8>, whole: bool, consumed: usize },
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for method in [Method::Get, Method::Head, Method::Connect] {
        let at_once = read(method, input, std::iter::once(input.len()));
        assert_eq!(at_once, read(method, input, std::iter::repeat(1)));
        // The input doubles as its own list of uneven steps.
        assert_eq!(at_once, read(method, input, input.iter().rev().map(|&byte| usize::from(byte % 23) + 1)));

        let Outcome::Read { head, body, whole, consumed } = at_once else { continue };
        assert!(head.status >= 200 && body.len() < consumed && consumed <= input.len());
        assert!(!(head.keep_alive && head.framing.ends_at_close()));
        if let Some(length) = head.framing.remaining() {
            assert!(body.len() as u64 <= length);
            assert_eq!(whole, body.len() as u64 == length);
        }
        if method == Method::Head || matches!(head.status, 204 | 304) {
            assert!(whole && body.is_empty());
        }
    }
});

/// Reads a reply whose bytes arrive `steps` at a time, after which the peer closes.
fn read(method: Method, input: &[u8], mut steps: impl Iterator<Item = usize>) -> Outcome {
    let mut arrive = |arrived: usize| (arrived + steps.next().unwrap_or(1)).min(input.len());
    let (mut parser, mut arrived) = (ResponseParser::new(method), 0);
    let (head, mut consumed) = loop {
        arrived = arrive(arrived);
        match parser.parse(&input[..arrived]) {
            Ok(Some(found)) => break found,
            Ok(None) if arrived == input.len() => return Outcome::ShortHead,
            Ok(None) => {}
            Err(error) => return Outcome::BadHead(error.to_string()),
        }
    };
    let (mut framing, mut body) = (head.framing, Vec::new());
    while !framing.is_done() && consumed < input.len() {
        if consumed == arrived {
            arrived = arrive(arrived);
        }
        let ready = &input[consumed..arrived];
        let data = framing.data_ahead().min(ready.len() as u64);
        body.extend_from_slice(&ready[..data as usize]);
        consumed += match data {
            0 => match framing.skip(ready) {
                Ok(0) => panic!("the framing made no progress"),
                Ok(skipped) => skipped,
                Err(error) => return Outcome::BadBody { head, body, error: error.to_string() },
            },
            _ => {
                framing.took(data);
                data as usize
            }
        };
    }
    Outcome::Read { head, body, whole: framing.closed(), consumed }
}
