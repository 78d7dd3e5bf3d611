//! Trust, versions, and records that arrive in awkward ways.

use crate::stand_ins::{OBJECT, assert_error, assert_hello, hello};
use crate::support::content::{assert_same, object};
use crate::support::scripted::{Peer, Request, Scripted, head};
use crate::support::tls::{Authority, Manner, https_url};
use crate::support::{MIB, assert_at_rest, builder, eventually, on_both_drivers};
use bytes::Bytes;
use objring::{ClientBuilder, Driver, ErrorKind, Transport};
use rcgen::{CertificateParams, date_time_ymd};
use rustls::version::{TLS12, TLS13};
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

on_both_drivers!(
    large_bodies_go_both_ways_in_either_version,
    records_may_be_split_anywhere,
    keys_may_change_in_the_middle_of_a_body,
    a_connection_is_reused_until_the_server_ends_it,
    a_bad_certificate_fails_at_once,
    a_self_signed_certificate_may_be_the_bundle,
    a_self_signed_certificate_is_still_checked,
    a_server_without_tls_fails_at_once,
    only_close_notify_ends_a_body_of_unknown_length,
    a_refusal_during_an_upload_is_heard,
    a_bundle_may_have_a_byte_order_mark_and_crlf,
    a_trusted_certificate_counts_if_it_is_trusted_for_servers,
    a_useless_bundle_is_named,
);

fn trusting(authority: &Authority, server: &Scripted, driver: Driver) -> ClientBuilder {
    builder(&https_url(server), driver).ca_bundle(authority.bundle())
}

/// Writes `len` bytes and reads them back, twice, without a retry.
async fn round_trip(manner: Manner, len: usize, driver: Driver) {
    let (authority, stored) = (Authority::generate(), Mutex::new(Bytes::new()));
    let server = authority.serve(manner, move |request, peer| {
        let mut stored = stored.lock().unwrap();
        if request.method == "PUT" {
            *stored = peer.body()?;
            return hello(request, peer);
        }
        peer.reply(200, &[("ETag", "\"1\"")], &*stored)
    });
    let client = trusting(&authority, &server, driver).max_attempts(1).build().unwrap();
    for version in 0..2 {
        client.put(OBJECT, object(version, len)).await.unwrap();
        let read = client.get(OBJECT).await.unwrap();
        assert_same(read.bytes(), &object(version, len));
        assert_eq!((read.report().transport(), read.report().copied_bytes()), (Transport::Tls, len as u64));
    }
    assert_at_rest(&client).await;
}

async fn large_bodies_go_both_ways_in_either_version(driver: Driver) {
    for version in [&TLS12, &TLS13] {
        round_trip(Manner { version, ..Manner::default() }, 7 * MIB + 13, driver).await;
    }
}

async fn records_may_be_split_anywhere(driver: Driver) {
    for (version, len) in [(&TLS12, 70_001), (&TLS13, 0), (&TLS13, 16_384), (&TLS13, 300_007)] {
        round_trip(Manner { version, splits_records: true, ..Manner::default() }, len, driver).await;
    }
}

async fn keys_may_change_in_the_middle_of_a_body(driver: Driver) {
    round_trip(Manner { updates_keys: true, ..Manner::default() }, MIB + 1, driver).await;
}

async fn a_connection_is_reused_until_the_server_ends_it(driver: Driver) {
    let authority = Authority::generate();
    let server = authority.serve(Manner::default(), |request, peer| {
        hello(request, peer)?;
        if request.number == 4 { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    });
    let client = trusting(&authority, &server, driver).build().unwrap();
    for _ in 0..5 {
        assert_hello(&client).await;
    }
    assert_eq!(server.connections_accepted(), 1);
    eventually("the server closes", || server.connections_open() == 0).await;
    assert_eq!(client.get(OBJECT).await.unwrap().report().retries(), 0);
    assert_eq!(server.connections_accepted(), 2);
}

async fn a_bad_certificate_fails_at_once(driver: Driver) {
    let (trusted, stranger) = (Authority::generate(), Authority::generate());
    let untrusted = stranger.serve(Manner::default(), hello);
    let misnamed = trusted.serve(Manner { names: &["other.test"], ..Manner::default() }, hello);
    for (server, reason) in [(untrusted, "UnknownIssuer"), (misnamed, "not valid for name")] {
        let error = trusting(&trusted, &server, driver).build().unwrap().get(OBJECT).await.unwrap_err();
        assert_error(&error, ErrorKind::Tls, reason);
        assert_eq!((server.connections_accepted(), server.requests().len()), (1, 0));
    }
}

fn self_signed(name: &str, years: Range<i32>) -> (Authority, Scripted) {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    (params.not_before, params.not_after) = (date_time_ymd(years.start, 1, 1), date_time_ymd(years.end, 1, 1));
    let authority = Authority::with(params);
    let server = authority.serve(Manner { self_signed: true, ..Manner::default() }, hello);
    (authority, server)
}

async fn a_self_signed_certificate_may_be_the_bundle(driver: Driver) {
    let (own, server) = self_signed("127.0.0.1", 2000..3000);
    assert_hello(&trusting(&own, &server, driver).build().unwrap()).await;
}

async fn a_self_signed_certificate_is_still_checked(driver: Driver) {
    let [(trusted, _), (_, lookalike)] = [(); 2].map(|()| self_signed("127.0.0.1", 2000..3000));
    for ((own, server), reason) in [
        ((trusted, lookalike), "UnknownIssuer"),
        (self_signed("other.test", 2000..3000), "not valid for name"),
        (self_signed("127.0.0.1", 2000..2001), "expired"),
        (self_signed("127.0.0.1", 2999..3000), "not valid yet"),
    ] {
        let error = trusting(&own, &server, driver).build().unwrap().get(OBJECT).await.unwrap_err();
        assert_error(&error, ErrorKind::Tls, reason);
    }
}

async fn a_server_without_tls_fails_at_once(driver: Driver) {
    let refuse_the_hello = |mut socket: std::net::TcpStream| -> Box<dyn crate::support::scripted::Duplex> {
        let _ = socket.peek(&mut [0]).and_then(|_| io::Write::write_all(&mut socket, head(400, &[]).as_bytes()));
        Box::new(socket)
    };
    let server = Scripted::start_on("127.0.0.1:0", refuse_the_hello, hello);
    let error = trusting(&Authority::generate(), &server, driver).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_error(&error, ErrorKind::Tls, "handshake");
    assert!(!error.to_string().contains("attempts"), "{error}");
}

async fn only_close_notify_ends_a_body_of_unknown_length(driver: Driver) {
    // HEAD agrees with what arrived, so only TLS can tell that the body may be cut.
    let script = |request: &Request, peer: &mut Peer| {
        if request.method == "HEAD" {
            return peer.send(head(200, &[("Content-Length", "5")]));
        }
        peer.send(head(200, &[("Connection", "close")]) + "hello")?;
        Err(io::ErrorKind::ConnectionAborted.into())
    };
    let authority = Authority::generate();
    let orderly = authority.serve(Manner::default(), script);
    assert_hello(&trusting(&authority, &orderly, driver).build().unwrap()).await;

    let abrupt = authority.serve(Manner { sends_close_notify: false, ..Manner::default() }, script);
    let error = trusting(&authority, &abrupt, driver).max_attempts(1).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_error(&error, ErrorKind::Disconnected, "without ending TLS");
}

async fn a_refusal_during_an_upload_is_heard(driver: Driver) {
    let authority = Authority::generate();
    let server = authority.serve(Manner::default(), |_, peer| {
        peer.send(head(403, &[("Content-Length", "0")]))?;
        std::thread::sleep(Duration::from_millis(200));
        peer.reset()
    });
    let error = trusting(&authority, &server, driver).build().unwrap().put(OBJECT, object(0, 8 * MIB)).await;
    assert_error(&error.unwrap_err(), ErrorKind::AccessDenied, "403");
}

async fn a_bundle_may_have_a_byte_order_mark_and_crlf(driver: Driver) {
    let (authority, other) = (Authority::generate(), Authority::generate());
    let [first, second] = [&authority, &other].map(|one| std::fs::read_to_string(one.bundle()).unwrap());
    std::fs::write(authority.bundle(), format!("\u{feff}{first}# another\n{second}").replace('\n', "\r\n")).unwrap();
    let server = authority.serve(Manner::default(), hello);
    assert_hello(&trusting(&authority, &server, driver).build().unwrap()).await;
}

async fn a_trusted_certificate_counts_if_it_is_trusted_for_servers(driver: Driver) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let authority = Authority::generate();
    let (server, root) = (authority.serve(Manner::default(), hello), CertificateDer::from_pem_file(authority.bundle()));
    let (root, other) = (root.unwrap(), std::fs::read_to_string(Authority::generate().bundle()).unwrap());
    // What `openssl x509 -trustout` appends with -addtrust (0x30) or -addreject (0xa0), of servers (1) or mail (4).
    let uses = |list: u8, purpose: u8| vec![0x30, 12, list, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, purpose];
    let trusted = [Vec::new(), uses(0x30, 1), uses(0xa0, 4)].map(|settings| (settings, true));
    let untrusted = [uses(0xa0, 1), uses(0x30, 4), vec![0x30, 0x82, 1]].map(|settings| (settings, false));
    for (settings, is_trusted) in trusted.into_iter().chain(untrusted) {
        let encoded = BASE64_STANDARD.encode([&root[..], &settings].concat());
        let block = format!("-----BEGIN TRUSTED CERTIFICATE-----\n{encoded}\n-----END TRUSTED CERTIFICATE-----\n");
        std::fs::write(authority.bundle(), block + &other).unwrap();
        let outcome = trusting(&authority, &server, driver).build().unwrap().get(OBJECT).await;
        assert_eq!(outcome.err().map(|error| error.kind()), (!is_trusted).then_some(ErrorKind::Tls), "{settings:x?}");
    }
}

async fn a_useless_bundle_is_named(driver: Driver) {
    let empty = tempfile::NamedTempFile::new().unwrap();
    for (path, reason) in [(empty.path().to_owned(), "no PEM certificate"), (empty.path().join("x"), "cannot read")] {
        let error = builder("https://127.0.0.1", driver).ca_bundle(&path).build().unwrap_err();
        assert_error(&error, ErrorKind::InvalidInput, reason);
        assert_error(&error, ErrorKind::InvalidInput, path.to_str().unwrap());
    }
}
