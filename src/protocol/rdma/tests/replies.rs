//! Only a reply that confirms every byte counts as a transfer.

use super::{V1_SERVER, any_token, cases, fields, gid, number};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::rdma::reply::{DialReply, ReplyCode, Verdict};

#[test]
fn reply_codes_are_read_as_hipobject_reads_them() {
    for (text, status) in
        [("ok", 200), ("200", 200), ("200\r\n", 200), ("204", 204), ("206", 206), ("501", 501), ("err", 500)]
    {
        assert_eq!(ReplyCode::parse(text), Some(ReplyCode { status, peer: None }), "{text}");
    }
    let ReplyCode { status, peer } = ReplyCode::parse(&format!("200:{V1_SERVER}")).unwrap();
    assert_eq!((status, peer.unwrap().queue_pair, peer.unwrap().gid), (200, 99, gid("::ffff:10.0.0.2")));
}

#[test]
fn malformed_reply_codes_are_refused() {
    let bad_codes = ["+200", "0200", "20", "600", "206", "404"].map(|code| format!("{code}:{V1_SERVER}"));
    let bad_tokens = [&V1_SERVER[..87], &format!("{V1_SERVER}0"), &format!("03{}", &V1_SERVER[2..]), ""]
        .map(|token| format!("200:{token}"));
    let bare = ["okay", "200 OK", " 200", "2 0", "", "+20", "099", "600", "0200"].map(str::to_owned);
    for text in [&bad_codes[..], &bad_tokens, &bare].concat() {
        assert_eq!(ReplyCode::parse(&text), None, "{text}");
    }
}

#[test]
fn dial_replies_match_known_answers() {
    for (status, count, text) in [(200, 4096, "200:0000000000001000"), (206, 1 << 20, "206:0000000000100000")] {
        assert_eq!(DialReply { status, count }.to_string(), text);
        assert_eq!(DialReply::parse(text), Some(DialReply { status, count }));
    }
    for text in ["200", "200:1000", "200:+000000000001000", "20:0000000000001000", "200:00000000000001000"] {
        assert_eq!(DialReply::parse(text), None, "{text}");
    }
}

#[test]
fn every_reply_survives_a_round_trip() {
    for mut random in cases() {
        let (status, count, token) = (random.u16(100..600), number(&mut random, 64), any_token(&mut random));
        assert_eq!(ReplyCode::parse(&status.to_string()), Some(ReplyCode { status, peer: None }));
        assert_eq!(ReplyCode::parse(&format!("200:{token}")), Some(ReplyCode { status: 200, peer: Some(token) }));
        assert_eq!(DialReply::parse(&DialReply { status, count }.to_string()), Some(DialReply { status, count }));
    }
}

#[test]
fn a_transfer_needs_a_success_and_the_whole_count() {
    for mut random in cases() {
        let other = random.u16(100..600);
        let (status, len) = (random.choice([200, 204, 206, 501, other]).unwrap(), number(&mut random, 40));
        let count = random.choice([len, len, len + 1, len / 2]).unwrap();
        let dialect = random.choice([Dialect::Dc, Dialect::V1, Dialect::RcV3]).unwrap();
        let count_header = random.choice(["x-amz-rdma-bytes-transferred", "X-Amz-Rdma-Bytes"]).unwrap();
        let reply = match dialect {
            Dialect::RcV3 => fields(&[format!("x-amz-rc-rdma-reply: {}", DialReply { status, count })]),
            _ => fields(&[format!("x-amz-rdma-reply: {status}"), format!("{count_header}: {count}")]),
        };
        let verdict = Verdict::of(dialect, &reply, len);
        match status {
            200 | 204 | 206 if count == len => assert_eq!(verdict, Verdict::Moved),
            501 => assert_eq!(verdict, Verdict::Declined),
            _ => assert!(matches!(verdict, Verdict::Unconfirmed(_)), "{status} with {count} of {len}: {verdict:?}"),
        }
    }
}

#[test]
fn a_reply_without_the_header_of_the_dialect_ignored_the_token() {
    let plain = fields(&["x-amz-rdma-reply: 200", "x-amz-rdma-bytes-transferred: 1"]);
    let dialled = fields(&["x-amz-rc-rdma-reply: 200:0000000000000001", "x-amz-rdma-bytes-transferred: 1"]);
    for (dialect, reply) in [(Dialect::RcV3, &plain), (Dialect::Dc, &dialled), (Dialect::V1, &dialled)] {
        assert_eq!(Verdict::of(dialect, reply, 1), Verdict::Ignored);
    }
}

#[test]
fn an_unconfirmed_transfer_says_what_is_wrong() {
    for (code, count, reason) in [
        ("200", "x-amz-rdma-bytes-transferred: 9", "the server moved 9 of 10 bytes"),
        ("200", "x-amz-rdma-bytes-transferred: +10", "the server's count of bytes is not a number"),
        ("err", "x-amz-rdma-bytes-transferred: 10", "the server's RDMA reply is 'err'"),
        ("", "x-amz-rdma-bytes-transferred: 10", "the server's RDMA reply is ''"),
    ] {
        let reply = fields(&[&format!("x-amz-rdma-reply: {code}"), count]);
        assert_eq!(Verdict::of(Dialect::Dc, &reply, 10), Verdict::Unconfirmed(reason.to_owned()));
    }
}

#[test]
fn a_reply_needs_no_count() {
    assert_eq!(Verdict::of(Dialect::Dc, &fields(&["x-amz-rdma-reply: 200", "content-length: 9"]), 10), Verdict::Moved);
}
