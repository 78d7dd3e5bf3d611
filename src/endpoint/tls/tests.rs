//! The record layer against rustls as the server, and against records that no sound server sends.

use super::record::{ALERT, DATA, HANDSHAKE, Protection};
use super::*;
use bytes::Bytes;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{HandshakeKind, ServerConfig, ServerConnection, SupportedCipherSuite};
use std::io::{Read, Write};

struct Peers {
    client: TlsConfig,
    server: Arc<ServerConfig>,
}

impl Peers {
    fn new(suite: SupportedCipherSuite, record_size: Option<usize>) -> Peers {
        let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let mut bundle = tempfile::NamedTempFile::new().unwrap();
        bundle.write_all(identity.cert.pem().as_bytes()).unwrap();
        let provider = rustls::crypto::CryptoProvider { cipher_suites: vec![suite], ..aws_lc_rs::default_provider() };
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let builder = ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&[suite.version()]);
        let certified = builder.unwrap().with_no_client_auth().with_single_cert(vec![identity.cert.into()], key.into());
        let mut server = certified.unwrap();
        (server.enable_secret_extraction, server.max_fragment_size) = (true, record_size);
        Peers { client: tls_config(&Roots::Bundle(bundle.path().into())).unwrap(), server: server.into() }
    }

    fn connect(&self) -> (Session, ServerConnection) {
        let mut handshake = Handshake::new(&self.client, "localhost").unwrap();
        let mut server = ServerConnection::new(self.server.clone()).unwrap();
        server.set_buffer_limit(None);
        loop {
            let (flight, over) = handshake.advance(&sent_by(&mut server)).unwrap();
            received_by(&mut server, &flight);
            if over {
                let mut session = handshake.finish().unwrap();
                assert_eq!(deliver(&mut session, &sent_by(&mut server), 100).unwrap(), b"");
                return (session, server);
            }
        }
    }

    /// A TLS 1.3 session, and the means to seal anything under the server's key.
    fn forging() -> (Session, Protection) {
        let (session, server) = Peers::new(aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256, None).connect();
        (session, Protection::new(server.dangerous_extract_secrets().unwrap().tx, true).unwrap())
    }
}

fn suites() -> Vec<SupportedCipherSuite> {
    let suites = aws_lc_rs::ALL_CIPHER_SUITES.iter().copied();
    let suites: Vec<_> = suites.filter(|suite| !format!("{suite:?}").contains("_RSA_")).collect();
    assert_eq!(suites.len(), 6);
    suites
}

fn sent_by(server: &mut ServerConnection) -> Vec<u8> {
    let mut records = Vec::new();
    while server.wants_write() {
        server.write_tls(&mut records).unwrap();
    }
    records
}

fn received_by(server: &mut ServerConnection, mut records: &[u8]) -> Vec<u8> {
    let mut plaintext = Vec::new();
    while !records.is_empty() {
        server.read_tls(&mut records).unwrap();
        server.process_new_packets().unwrap();
        let _ = server.reader().read_to_end(&mut plaintext);
    }
    plaintext
}

/// Feeds `records` in pieces of any size, and reads into destinations of up to `most` bytes.
fn deliver(session: &mut Session, mut records: &[u8], most: usize) -> io::Result<Vec<u8>> {
    let mut plaintext = Vec::new();
    loop {
        let mut destination = vec![0xaa; fastrand::usize(1..=most)];
        let promised = if fastrand::bool() { destination.len() } else { 0 };
        match session.open(&mut destination, promised)? {
            Some(0) => return Ok(plaintext),
            Some(count) => {
                assert!(destination[count.max(promised)..].iter().all(|&byte| byte == 0xaa));
                plaintext.extend_from_slice(&destination[..count]);
            }
            None if records.is_empty() => return Ok(plaintext),
            None => {
                let (mut buffer, free) = session.room(fastrand::usize(1..70_000))?;
                let count = Read::read(&mut records, &mut buffer[free])?;
                session.feed(buffer, count);
            }
        }
    }
}

fn random(len: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(len).collect()
}

fn forge(key: &mut Protection, records: &[(u8, &[u8])]) -> Vec<u8> {
    let mut sealed = Vec::new();
    records.iter().for_each(|(kind, text)| key.seal(*kind, &mut sealed, |out| out.extend(*text)).unwrap());
    sealed
}

#[test]
fn every_cipher_carries_bytes_both_ways_in_records_of_any_size() {
    for (suite, record_size) in suites().into_iter().flat_map(|suite| [(suite, None), (suite, Some(40))]) {
        let (mut session, mut server) = Peers::new(suite, record_size).connect();
        for len in [1, 16_383, 16_384, 16_385, 150_000] {
            let (bytes, mut arrived) = (Bytes::from(random(len)), Vec::new());
            let mut chunks = [bytes.slice(..len / 3), Bytes::new(), bytes.slice(len / 3..)].into();
            while !std::collections::VecDeque::is_empty(&chunks) {
                arrived.extend(received_by(&mut server, &session.seal(&mut chunks).unwrap()));
            }
            assert!(arrived == bytes, "{suite:?} sending {len}");
            server.writer().write_all(&bytes).unwrap();
            assert!(
                deliver(&mut session, &sent_by(&mut server), 50_000).unwrap() == bytes,
                "{suite:?} receiving {len}"
            );
        }
    }
}

#[test]
fn no_flipped_bit_yields_a_byte() {
    for suite in suites() {
        let peers = Peers::new(suite, None);
        for at in 0..30 {
            let (mut session, mut server) = peers.connect();
            server.writer().write_all(b"twelve bytes").unwrap();
            let mut records = sent_by(&mut server);
            records[at] ^= 1 << (at % 8);
            // A longer record is only never finished.
            let outcome = deliver(&mut session, &records, 100);
            assert!(outcome.is_err() || (matches!(at, 3 | 4) && outcome.unwrap().is_empty()), "{suite:?} at {at}");
        }
    }
}

#[test]
fn a_record_cannot_be_replayed_or_left_out() {
    for order in [[0, 0], [1, 0]] {
        let (mut session, mut key) = Peers::forging();
        let records = [b"one", b"two"].map(|text| forge(&mut key, &[(DATA, text)]));
        assert!(deliver(&mut session, &order.map(|index| records[index].clone()).concat(), 100).is_err());
    }
}

#[test]
fn a_second_connection_resumes_with_a_ticket_that_came_in_pieces() {
    let peers = Peers::new(aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256, Some(40));
    assert_eq!(peers.connect().1.handshake_kind(), Some(HandshakeKind::Full));
    assert_eq!(peers.connect().1.handshake_kind(), Some(HandshakeKind::Resumed));
}

#[test]
fn a_requested_key_update_is_answered_before_the_next_data() {
    let (mut session, mut server) = Peers::new(aws_lc_rs::cipher_suite::TLS13_AES_256_GCM_SHA384, None).connect();
    let seal = |session: &mut Session| session.seal(&mut [Bytes::from("data")].into()).unwrap();
    let plain = seal(&mut session);
    received_by(&mut server, &plain);
    server.refresh_traffic_keys().unwrap();
    server.writer().write_all(b"new key").unwrap();
    assert_eq!(deliver(&mut session, &sent_by(&mut server), 100).unwrap(), b"new key");
    let answered = seal(&mut session);
    assert!(answered.len() > 2 * plain.len());
    assert_eq!(received_by(&mut server, &answered), b"data");
}

#[test]
fn padding_and_empty_records_are_skipped_and_nothing_counts_after_the_close() {
    let (mut session, mut key) = Peers::forging();
    let records = [(0, &b"pad\0\x17\0\0"[..]), (DATA, b""), (DATA, b"ded"), (ALERT, &[1, 0]), (DATA, b"late")];
    assert_eq!(deliver(&mut session, &forge(&mut key, &records), 100).unwrap(), b"pad\0ded");
    assert_eq!(session.open(&mut [0], 0).unwrap(), Some(0));
}

#[test]
fn records_that_break_the_rules_are_errors() {
    let (long, endless) = (vec![1; (16 << 10) + 1], vec![(DATA, &[][..]); 300]);
    type Record<'a> = (u8, &'a [u8]);
    let cases: [(&[Record], &str); 10] = [
        (&[(0, &[0, 0])], "no valid type"),
        (&[(DATA, &long)], "too long"),
        (&endless, "without data"),
        (&[(20, &[1])], "unexpected TLS record"),
        (&[(HANDSHAKE, &[])], "unexpected TLS record"),
        (&[(ALERT, &[2, 80])], "InternalError"),
        (&[(HANDSHAKE, &[4, 0, 0, 9, 0]), (DATA, b"x")], "interrupted"),
        (&[(HANDSHAKE, &[4, 9, 0, 0])], "too long"),
        (&[(HANDSHAKE, &[24, 0, 0, 1, 0, 4])], "unexpected TLS handshake"),
        (&[(HANDSHAKE, &[13, 0, 0, 0])], "unexpected TLS handshake"),
    ];
    for (records, complaint) in cases {
        let (mut session, mut key) = Peers::forging();
        let error = deliver(&mut session, &forge(&mut key, records), 50_000).unwrap_err();
        assert!(error.to_string().contains(complaint), "{error} is not about: {complaint}");
    }
}

#[test]
fn random_bytes_are_never_data_and_never_a_panic() {
    for suite in suites() {
        let peers = Peers::new(suite, None);
        for len in 0..30 {
            let record = [&[DATA, 3, 3, 0, len][..], &random(len.into())].concat();
            assert!(deliver(&mut peers.connect().0, &record, 100).is_err(), "{suite:?} with {len} bytes");
        }
    }
}

#[test]
fn what_comes_with_the_servers_last_flight_is_left_for_the_session() {
    let peers = Peers::new(aws_lc_rs::cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, None);
    let mut handshake = Handshake::new(&peers.client, "localhost").unwrap();
    let mut server = ServerConnection::new(peers.server.clone()).unwrap();
    while server.is_handshaking() {
        let flight = handshake.advance(&sent_by(&mut server)).unwrap().0;
        received_by(&mut server, &flight);
    }
    let mut last = sent_by(&mut server);
    let mut key = Protection::new(server.dangerous_extract_secrets().unwrap().tx, false).unwrap();
    // Two requests to renegotiate in one record.
    last.extend(forge(&mut key, &[(HANDSHAKE, &[0; 8]), (DATA, b"data")]));
    assert_eq!(handshake.advance(&last).unwrap(), (Vec::new(), true));
    assert_eq!(deliver(&mut handshake.finish().unwrap(), &[], 100).unwrap(), b"data");
}

#[test]
fn authentic_records_of_random_content_give_only_their_data() {
    for _ in 0..300 {
        let (mut session, mut key) = Peers::forging();
        // Small numbers, which make plausible types and lengths.
        let text = || (0..fastrand::usize(..12)).map(|_| [0, 0, 0, 1, 4, 24][fastrand::usize(..6)]).collect();
        let kind = || [DATA, DATA, HANDSHAKE, ALERT][fastrand::usize(..4)];
        let records: Vec<(u8, Vec<u8>)> = (0..4).map(|_| (kind(), text())).collect();
        let sealed: Vec<u8> = records.iter().flat_map(|(kind, text)| forge(&mut key, &[(*kind, text)])).collect();
        let data: Vec<u8> = records.iter().filter(|(kind, _)| *kind == DATA).flat_map(|one| one.1.clone()).collect();
        assert!(data.starts_with(&deliver(&mut session, &sealed, 20).unwrap_or_default()), "{records:?}");
    }
}
