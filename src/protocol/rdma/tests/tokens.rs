//! Tokens are spelt as other implementations spell them, and read back as they were written.

use super::{V1_SERVER, V2_CLIENT, V2_SERVER, any_token, cases, gid, number};
use crate::protocol::rdma::token::{DcToken, DialToken, QueuePairToken};
use std::fmt::{Debug, Display};
use std::net::{IpAddr, SocketAddr};

#[track_caller]
fn assert_spelt<T: Display + Debug + PartialEq>(token: T, text: &str, parse: fn(&str) -> Option<T>) {
    assert_eq!(token.to_string(), text);
    assert_eq!(parse(&text.to_uppercase()).as_ref(), Some(&token));
    assert_eq!(parse(text), Some(token));
}

/// Every field has a fixed width and only digits, so no small slip leaves a token.
#[track_caller]
fn assert_strict<T: Debug>(text: &str, parse: fn(&str) -> Option<T>) {
    for at in 0..text.len() {
        let (before, after) = text.split_at(at);
        let replaced = ["", "+", "g", " ", "é"].map(|other| [before, other, &after[1..]].concat());
        let inserted = ["0", "0x"].map(|extra| [before, extra, after].concat());
        for damaged in replaced.into_iter().chain(inserted).chain([before.to_owned(), format!("{text}:")]) {
            assert!(parse(&damaged).is_none(), "{damaged}");
        }
    }
}

/// The texts are those of hipObject's encoder.
#[test]
fn queue_pair_tokens_match_known_answers() {
    let token = |reliable, queue_pair, ip, key, address, len, port, lid| QueuePairToken {
        reliable,
        queue_pair,
        gid: gid(ip),
        key,
        address,
        len,
        port,
        lid,
    };
    for (token, text) in [
        (
            token(true, 42, "::", 0xdead_beef, 0x7f00_0000_1000, 4096, 1, 0),
            "012a00000000000000000000000000000000000000efbeadde00100000007f00000010000000000000010000",
        ),
        (
            token(true, 0x123ab, "::ffff:192.168.1.42", 0x0011_2233, 0x7f12_3456_7000, 1 << 30, 1, 0),
            "01ab23010000000000000000000000ffffc0a8012a3322110000705634127f00000000004000000000010000",
        ),
        (
            token(false, 0x0403_0201, "::", 0x0807_0605, 0x1011_1213_1415_1617, 0x2021_2223_2425_2627, 3, 0x3132),
            "0001020304000000000000000000000000000000000506070817161514131211102726252423222120033231",
        ),
        (
            token(true, 0x0102_0304, "fe00::80", 0xa5a5_a5a5, u64::MAX, 1, 0xff, 0xabcd),
            "0104030201fe000000000000000000000000000080a5a5a5a5ffffffffffffffff0100000000000000ffcdab",
        ),
        (token(true, 99, "::ffff:10.0.0.2", 0, 0, 0, 0, 0), V1_SERVER),
        (token(true, 0x11, "::ffff:10.0.0.1", 0, 0, 0, 1, 0), V2_CLIENT),
        (token(true, 0x12, "::ffff:10.0.0.2", 0, 0, 0, 1, 0), V2_SERVER),
    ] {
        assert_spelt(token, text, QueuePairToken::parse);
        assert_strict(text, QueuePairToken::parse);
    }
}

/// The first is versitygw's example, and the second came from NVIDIA's client.
#[test]
fn dc_tokens_match_known_answers() {
    let token = |address, len, key, lid, target, ip| DcToken { address, len, key, lid, target, gid: gid(ip) };
    for (token, text) in [
        (
            token(
                0x0102_0304_0506_0708,
                0x0102_0304,
                0x0102_0304,
                0x0102,
                0x01_0203,
                "102:304:506:708:90a:b0c:d0e:f10",
            ),
            "0102030405060708:01020304:01020304:0102:010203:1:0102030405060708090a0b0c0d0e0f10",
        ),
        (
            token(0x7396_7e5f_f000, 4 << 20, 0x01f2_e973, 0, 0x7a03, "::ffff:15.15.15.223"),
            "000073967e5ff000:00400000:01f2e973:0000:007a03:1:00000000000000000000ffff0f0f0fdf",
        ),
        (
            token(0x7f00_0000_1000, u32::MAX, 0xdead_beef, 0x2a, 0xff_ffff, "fe80::2:c903:1:2345"),
            "00007f0000001000:ffffffff:deadbeef:002a:ffffff:1:fe800000000000000002c90300012345",
        ),
    ] {
        assert_spelt(token, text, DcToken::parse);
        assert_strict(text, DcToken::parse);
    }
}

/// The first is from versitygw's tests.
#[test]
fn dial_tokens_match_known_answers() {
    let token =
        |listener: &str, key, address, len| DialToken { listener: listener.parse().unwrap(), key, address, len };
    for (token, text) in [
        (
            token("192.168.61.50:18181", 0x1a2b_3c4d, 0x40_0200, 1 << 20),
            "00000000000000000000ffffc0a83d32:4705:1a2b3c4d:0000000000400200:0000000000100000",
        ),
        (
            token("[2001:db8::1]:49152", 0xdead_beef, 0x7f00_0000_1000, 4096),
            "20010db8000000000000000000000001:c000:deadbeef:00007f0000001000:0000000000001000",
        ),
        (
            token("10.0.0.5:1", 1, u64::MAX - 4095, 5 << 30),
            "00000000000000000000ffff0a000005:0001:00000001:fffffffffffff000:0000000140000000",
        ),
    ] {
        assert_spelt(token, text, DialToken::parse);
        assert_strict(text, DialToken::parse);
        assert_eq!(DialToken::parse(&format!("AMD:RC:3:{text}")), Some(token));
        assert_eq!(DialToken::parse(&format!("AMD:RC:2:{text}")), None);
    }
}

#[test]
fn every_token_survives_a_round_trip() {
    for mut random in cases() {
        let token = any_token(&mut random);
        assert_eq!(QueuePairToken::parse(&token.to_string()), Some(token));

        let QueuePairToken { gid, key, address, len, lid, .. } = token;
        let dc = DcToken { address, len: len as u32, key, lid, target: number(&mut random, 24) as u32, gid };
        assert_eq!(DcToken::parse(&dc.to_string()), Some(dc));

        let ip = if random.bool() { IpAddr::from(gid) } else { IpAddr::from(random.u32(..).to_be_bytes()) };
        let dial = DialToken { listener: SocketAddr::new(ip, number(&mut random, 16) as u16), key, address, len };
        assert_eq!(DialToken::parse(&dial.to_string()), Some(dial));
    }
}
