//! What the log says of a call, and what it must never say. A subscriber is global, so each test has a process.

use crate::child::is_isolated;
use crate::stand_ins::{OBJECT, hello};
use crate::support::scripted::Scripted;
use crate::support::{builder, on_both_drivers};
use objring::{Credentials, Driver};
use std::sync::Arc;
use std::time::Duration;
use tempfile::NamedTempFile;

on_both_drivers!(the_span_has_what_the_report_has, secrets_are_in_no_log_error_or_debug_output);

fn start_log() -> NamedTempFile {
    let log = NamedTempFile::new().unwrap();
    let writer = Arc::new(log.reopen().unwrap());
    tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE).with_writer(writer).init();
    log
}

async fn the_span_has_what_the_report_has(driver: Driver) {
    if !is_isolated() {
        return;
    }
    let log = start_log();
    let server = Scripted::start(|request, peer| match request.number {
        0 => peer.reply(503, &[("Retry-After", "1")], ""),
        _ => hello(request, peer),
    });
    let read = builder(&server.url(), driver).build().unwrap().get(OBJECT).await.unwrap();
    let log = std::fs::read_to_string(log).unwrap();
    let line = log.lines().find(|line| line.contains("finished")).expect(&log);

    let time = read.report().timings();
    assert!(time.backoff >= Duration::from_secs(1));
    let phases = [
        ("total", time.total),
        ("admission", time.admission),
        ("credentials", time.credentials),
        ("dns", time.dns),
        ("connect", time.connect),
        ("tls", time.tls),
        ("first_byte", time.first_byte),
        ("body", time.body),
        ("backoff", time.backoff),
    ];
    let fields = phases.map(|(name, spent)| format!(" {name}={spent:?}"));
    let peer = format!("peer={}", server.address());
    for field in
        fields.iter().map(String::as_str).chain([OBJECT, &peer, "REQ-OK", "HTTP 503", "limited_by=\"retries\""])
    {
        assert!(line.contains(field), "no {field} in {line}");
    }
}

async fn secrets_are_in_no_log_error_or_debug_output(driver: Driver) {
    if !is_isolated() {
        return;
    }
    let log = start_log();
    // S3 repeats the request's headers in this refusal.
    let proxy = Scripted::start(|request, peer| match request.number {
        0 => peer.refuse(500, "InternalError"),
        1 => hello(request, peer),
        _ => {
            let echo = format!("<CanonicalRequest>{:?}</CanonicalRequest>", request.headers);
            peer.reply(403, &[], format!("<Error><Code>SignatureDoesNotMatch</Code>{echo}</Error>"))
        }
    });
    let (keys, customer_key) =
        (Credentials::new("KEY", "hush").session_token("hush"), b"hush-hush-hush-hush-hush-hush-hu");
    let builder =
        builder(&proxy.url(), driver).credentials(keys.clone()).proxy(format!("u:hush@{}", proxy.address()), "");
    let client = builder.clone().build().unwrap();
    let (get, put) =
        (client.get(OBJECT).customer_key(customer_key), client.put(OBJECT, "x").customer_key(customer_key));
    let mut shown = format!("{keys:?} {builder:?} {client:?} {get:?} {put:?}");
    shown += &format!("{:?} {:?}", get.await.unwrap(), put.await.unwrap_err());
    shown += &format!("{:?} {:?}", client.get(OBJECT).header("x-key", "hush\n").await.unwrap_err(), client.snapshot());
    shown += &std::fs::read_to_string(log).unwrap();

    assert!(shown.contains("retrying") && shown.contains("SignatureDoesNotMatch"), "{shown}");
    let sent = proxy.requests().remove(0);
    let encoded =
        ["proxy-authorization", "x-amz-server-side-encryption-customer-key"].map(|name| sent.header(name).unwrap());
    for secret in encoded.into_iter().chain(["hush", "104, 117, 115, 104"]) {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
}
