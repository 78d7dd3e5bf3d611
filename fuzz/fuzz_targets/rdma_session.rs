//! rc-v2's PREPARE and READY, and their answers: what is accepted fits a queue pair, and belongs to this transfer.

#![no_main]

use objring::fuzzing::http::{Method, ResponseParser};
use objring::fuzzing::rdma::session::{Final, Offer, Prepared, session_id};
use objring::fuzzing::rdma::token::QueuePairToken;
use objring::server::fuzzing::read_session_request;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let reply = [b"HTTP/1.1 200 \r\n", input, b"\r\n\r\n"].concat();
    let Ok(Some((head, _))) = ResponseParser::new(Method::Post).parse(&reply) else { return };
    let (fields, token) = (&head.fields, QueuePairToken { gid: [1; 16], ..QueuePairToken::default() });
    let hex = |name: &str| fields.get(name).map(|digits| u64::from_str_radix(digits, 16).unwrap());

    assert!(read_session_request(fields, 1 << 20).is_none_or(|len| (1..=1 << 20).contains(&len)));
    if let Some(id) = session_id(fields) {
        assert_eq!(format!("{:032x}", u128::from_str_radix(id, 16).unwrap()), id.to_ascii_lowercase());
    }
    if let Ok(Prepared { queue_pair, first_packet, gid, staging, .. }) = Prepared::parse(fields, &token) {
        assert!((1..1 << 24).contains(&queue_pair) && first_packet < 1 << 24 && gid != [0; 16]);
        assert!(hex("x-amz-rdma-qpn").is_none_or(|number| number == u64::from(queue_pair)));
        assert_eq!(hex("x-amz-rdma-psn"), Some(first_packet.into()));
        if let Some((address, key)) = staging {
            assert_eq!((hex("x-amz-rdma-mr-addr"), hex("x-amz-rdma-mr-rkey")), (Some(address), Some(key.into())));
        }
    }

    let offer = Offer { token, first_packet: 1, cookie: 0x1a2b_3c4d, offset: 0, len: 4096 };
    if let Ok(Final { etag, .. }) = Final::parse(fields, &offer) {
        assert_eq!(hex("x-amz-rdma-cookie"), Some(offer.cookie.into()));
        assert!(Final::parse(fields, &Offer { len: offer.len + 1, ..offer }).is_err());
        assert!(etag.is_none_or(|etag| etag == "*" || etag.contains('"')));
    }
});
