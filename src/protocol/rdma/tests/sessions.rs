//! rc-v2's requests, and the answers to them.

use super::{V2_CLIENT, V2_SERVER, any_token, cases, fields, gid, number, request};
use crate::protocol::http::Method;
use crate::protocol::rdma::dialect::session_target;
use crate::protocol::rdma::session::{self, Final, Offer, Prepared};
use crate::protocol::rdma::token::QueuePairToken;
use crate::protocol::s3::address::{Addressing, Endpoint};
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::credentials::Credentials;
use crate::protocol::s3::sign::SigningKey;
use crate::protocol::s3::wire::{self, Recipient, Signer};

const SESSION: &str = "00112233445566778899aabbccddeeff";

fn offer() -> Offer {
    let token = QueuePairToken::parse(V2_CLIENT).unwrap();
    Offer { token, first_packet: 0x0a_1b2c, cookie: 0x1a2b_3c4d, offset: 0, len: 4096 }
}

/// `lines` with one header given another value, or removed.
fn changed(lines: &[&str], name: &str, value: Option<&str>) -> crate::protocol::http::Fields {
    let kept = lines.iter().filter(|line| !line.starts_with(&format!("{name}:"))).map(|&line| line.to_owned());
    fields(&kept.chain(value.map(|value| format!("{name}: {value}"))).collect::<Vec<_>>())
}

#[test]
fn targets_match_known_answers() {
    let target = |bucket, key| session_target(&request(Method::Get, bucket, key));
    assert_eq!(target("my-bucket", "dir one/fi%le~.bin"), "/my-bucket/dir%20one/fi%25le~.bin");
    assert_eq!(target("b", "a+b/é"), "/b/a%2Bb/%C3%A9");
    let part = request(Method::Put, "bkt", "obj").query("uploadId", "a/b").query("partNumber", "2");
    assert_eq!(session_target(&part), "/bkt/obj?partNumber=2&uploadId=a%2Fb");
}

#[test]
fn a_signed_prepare_matches_its_known_answer() {
    let prepare = session::prepare(&request(Method::Get, "bkt", "obj"), &offer());
    let address = Endpoint::parse("http://10.0.0.2:9000").unwrap().address("bkt", "us-east-1", Addressing::Auto);
    let (credentials, key) =
        (Credentials::new("id", "test-secret"), SigningKey::new("test-secret", "20260101", "us-east-1"));
    let signer = Signer { credentials: &credentials, key: &key, time: "20260101T000000Z" };
    let head = String::from_utf8(wire::head(&prepare, &address, Some(&signer), Recipient::Origin).into()).unwrap();
    assert!(head.starts_with("POST /.hipobj-rc/prepare HTTP/1.1\r\n"), "{head}");
    assert!(head.contains("Signature=d2692a03963848f44af7e56ce1a3823ae4fbde9be75310a3c47036b279a7c16c\r\n"), "{head}");
}

#[test]
fn ready_pads_only_the_cookie() {
    let (location, offer) = (request(Method::Get, "bkt", "obj").location, Offer { cookie: 7, ..offer() });
    let ready = session::ready(&location, SESSION, &offer, 0x7f00_0000_1000, 0x2a);
    let sent =
        ["session", "cookie", "qpn", "mr-addr", "mr-rkey"].map(|name| ready.headers.get(&format!("x-amz-rdma-{name}")));
    assert_eq!(sent.map(Option::unwrap), [SESSION, "00000007", "11", "7f0000001000", "2a"]);
    assert_eq!(ready.fixed_path, Some("/.hipobj-rc/ready"));
}

#[test]
fn a_session_needs_the_protocol_and_a_well_formed_id() {
    let lines = ["x-amz-rdma-protocol: hipobj-rc-v2", &format!("x-amz-rdma-session: {SESSION}")];
    assert_eq!(session::session_id(&fields(&lines)), Some(SESSION));
    for (name, value) in [
        ("x-amz-rdma-protocol", None),
        ("x-amz-rdma-protocol", Some("hipobj-rc-v3")),
        ("x-amz-rdma-session", Some(&SESSION[1..])),
        ("x-amz-rdma-session", Some(&SESSION.replace('a', "g"))),
    ] {
        assert_eq!(session::session_id(&changed(&lines, name, value)), None, "{name}: {value:?}");
    }
}

#[test]
fn the_answer_to_prepare_must_name_a_queue_pair() {
    let (own, lines) = (offer().token, [&format!("x-amz-rdma-reply: 200:{V2_SERVER}"), "x-amz-rdma-psn: 00002a"]);
    let expected = Prepared { queue_pair: 0x12, first_packet: 42, gid: gid("::ffff:10.0.0.2"), lid: 0, staging: None };
    assert_eq!(Prepared::parse(&fields(&lines), &own).unwrap(), expected);
    for (name, value) in [
        ("x-amz-rdma-reply", None),
        ("x-amz-rdma-reply", Some("200")),
        ("x-amz-rdma-psn", None),
        ("x-amz-rdma-psn", Some("100002a")),
        ("x-amz-rdma-qpn", Some("0")),
        ("x-amz-rdma-qpn", Some("1000000")),
        ("x-amz-rdma-qpn", Some("0x12")),
    ] {
        assert!(Prepared::parse(&changed(&lines, name, value), &own).is_err(), "{name}: {value:?}");
    }
}

#[test]
fn an_empty_token_means_a_server_on_the_same_port() {
    let own = QueuePairToken { lid: 5, ..offer().token };
    let empty = format!("x-amz-rdma-reply: 200:{}", QueuePairToken::default());
    let prepared = Prepared::parse(&fields(&[&empty, "x-amz-rdma-qpn: 12", "x-amz-rdma-psn: 000001"]), &own).unwrap();
    assert_eq!((prepared.queue_pair, prepared.gid, prepared.lid), (0x12, own.gid, 5));
}

#[test]
fn the_answer_to_ready_needs_the_cookie_and_the_whole_count() {
    let lines = ["x-amz-rdma-cookie: 1a2b3c4d", "x-amz-rdma-bytes-transferred: 4096"];
    assert_eq!(
        Final::parse(&fields(&lines), &offer()).unwrap(),
        Final { etag: None, version_id: None, checksum: None }
    );
    for (name, value, complaint) in [
        ("x-amz-rdma-cookie", None, "cookie"),
        ("x-amz-rdma-cookie", Some("4d3c2b1a"), "cookie"),
        ("x-amz-rdma-bytes-transferred", None, "did not say"),
        ("x-amz-rdma-bytes-transferred", Some("4095"), "4095 of 4096"),
        ("x-amz-rdma-bytes-transferred", Some("4097"), "4097 of 4096"),
    ] {
        let error = Final::parse(&changed(&lines, name, value), &offer()).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}

#[test]
fn checksums_match_known_answers() {
    let lines = ["x-amz-rdma-cookie: 1a2b3c4d", "x-amz-rdma-bytes-transferred: 4096"];
    for (data, value, header) in
        [("123456789", 0xae8b_1486_0a79_9888, "CRC64NVME rosUhgp5mIg="), ("", 0, "CRC64NVME AAAAAAAAAAA=")]
    {
        let checksum = Final::parse(&changed(&lines, "x-amz-rdma-checksum", Some(header)), &offer()).unwrap().checksum;
        assert_eq!(checksum, Some(Checksum::of(ChecksumAlgorithm::Crc64Nvme, [data.as_bytes()])));
        assert_eq!(checksum.unwrap().value(), value);
    }
}

#[test]
fn every_answer_to_prepare_survives_a_round_trip() {
    for mut random in cases() {
        let (queue_pair, first_packet) = (random.u32(1..1 << 24), number(&mut random, 24) as u32);
        let mut token = any_token(&mut random);
        let mut lines = vec![format!("x-amz-rdma-psn: {first_packet:06x}")];
        if random.bool() {
            lines.push(format!("x-amz-rdma-qpn: {queue_pair:x}"));
        } else {
            token.queue_pair = queue_pair;
        }
        lines.push(format!("x-amz-rdma-reply: 200:{token}"));
        let staging = random.bool().then(|| (number(&mut random, 64), number(&mut random, 32) as u32));
        if let Some((address, key)) = staging {
            lines.extend([format!("x-amz-rdma-mr-addr: {address:x}"), format!("x-amz-rdma-mr-rkey: {key:08X}")]);
        }
        random.shuffle(&mut lines);
        let expected = Prepared { queue_pair, first_packet, gid: token.gid, lid: token.lid, staging };
        assert_eq!(Prepared::parse(&fields(&lines), &offer().token).unwrap(), expected);
    }
}

#[test]
fn every_answer_to_ready_survives_a_round_trip() {
    for mut random in cases() {
        let offer = Offer { cookie: number(&mut random, 32) as u32, len: number(&mut random, 40), ..offer() };
        let checksum = Checksum::of(ChecksumAlgorithm::Crc64Nvme, [&random.u64(..).to_le_bytes()[..]]);
        let (etag, version_id) = (format!("{:032x}", random.u128(..)), random.u64(..).to_string());
        let quote = random.choice(["", "\""]).unwrap();
        let label = random.choice(["x-amz-rdma-checksum: CRC64NVME", "x-amz-rdma-checksum-crc64nvme:"]).unwrap();
        let reply = fields(&[
            format!("x-amz-rdma-cookie: {:08x}", offer.cookie),
            format!("x-amz-rdma-bytes-transferred: {}", offer.len),
            format!("x-amz-rdma-etag: {quote}{etag}{quote}"),
            format!("x-amz-rdma-version-id: {version_id}"),
            format!("{label} {checksum}"),
        ]);
        let expected =
            Final { etag: Some(format!("\"{etag}\"")), version_id: Some(version_id), checksum: Some(checksum) };
        assert_eq!(Final::parse(&reply, &offer).unwrap(), expected);
    }
}
