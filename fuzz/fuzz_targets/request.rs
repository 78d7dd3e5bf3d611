//! The server's request parser, and the calls behind it: every request gets exactly one well-formed reply.

#![no_main]

use objring::Credentials;
use objring::fuzzing::http::{Method, RequestHead, ResponseParser};
use objring::fuzzing::s3::refusal::Refusal;
use objring::server::fuzzing::Offline;
use std::time::UNIX_EPOCH;

const STORAGE_LIMIT_BYTES: u64 = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let open = Offline::new(None, STORAGE_LIMIT_BYTES);
    let locked = Offline::new(Some(Credentials::new("key", "a secret that no input holds")), STORAGE_LIMIT_BYTES);
    let mut rest = input;
    while let Some((head, len)) = parse(rest) {
        rest = &rest[len..];
        let method = head.method.unwrap_or(Method::Get);
        let refusal = locked.answer(head.clone(), &mut &[][..], UNIX_EPOCH).expect("a forged request was admitted");
        assert!(status_of(method, &refusal) >= 400);
        assert_eq!(locked.stored_bytes(), 0);

        let stored_before = open.stored_bytes();
        let Some(reply) = open.answer(head, &mut rest, UNIX_EPOCH) else { return };
        assert!(open.stored_bytes() <= STORAGE_LIMIT_BYTES);
        if status_of(method, &reply) >= 300 || matches!(method, Method::Get | Method::Head) {
            assert_eq!(open.stored_bytes(), stored_before);
        }
    }
});

/// Parses a head, and checks that the result does not depend on how much of the input has arrived.
fn parse(input: &[u8]) -> Option<(RequestHead, usize)> {
    let parse_first = |len: usize| RequestHead::parse(&input[..len]).map_err(|error| error.to_string());
    let result = parse_first(input.len());
    let end = if let Ok(Some((_, len))) = result { len } else { input.len() };
    for len in [end / 3, end / 2, end.saturating_sub(1)] {
        let early = parse_first(len);
        assert!(early == Ok(None) || (early.is_err() && result.is_err()), "{early:?}, and then {result:?}");
    }
    assert_eq!(parse_first(end), result);
    result.ok()?.inspect(|(head, _)| assert!(head.target.starts_with('/')))
}

fn status_of(method: Method, reply: &[u8]) -> u16 {
    let (head, len) = ResponseParser::new(method).parse(reply).unwrap().expect("the reply has a whole head");
    assert_eq!(head.framing.remaining(), Some((reply.len() - len) as u64));
    assert_eq!(head.fields.all("x-amz-request-id").count(), 1);
    if head.status >= 400 && method != Method::Head {
        assert!(Refusal::from_reply(&head, &reply[len..]).code.is_some());
    }
    head.status
}
