//! A server whose clock differs from ours.

use crate::signature;
use crate::stand_ins::{OBJECT, assert_error, assert_hello, verifying};
use crate::support::scripted::{Scripted, error_document};
use crate::support::{builder, on_both_drivers};
use jiff::{SignedDuration, Timestamp};
use objring::{Driver, ErrorKind};

on_both_drivers!(the_offset_is_learnt_once, a_bare_refusal_of_head_teaches_it_too, other_refusals_are_not_resent);

/// Refuses signatures that are 15 minutes from its clock, and gives its time in the document or in `Date`.
fn skewed(hours: i64, in_document: bool) -> Scripted {
    Scripted::start(move |request, peer| {
        let now = Timestamp::now() + SignedDuration::from_hours(hours);
        let signed = Timestamp::try_from(signature::time(request)).unwrap();
        let document = format!("<Error><Code>RequestTimeTooSkewed</Code><ServerTime>{now:.0}</ServerTime></Error>");
        let date = now.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
        match request.method.as_str() {
            _ if now.as_second().abs_diff(signed.as_second()) < 15 * 60 => verifying(request, peer),
            "HEAD" => peer.reply(403, &[("Date", &date)], ""),
            _ if in_document => peer.reply(403, &[], document),
            _ => peer.reply(403, &[("Date", &date)], error_document("RequestTimeTooSkewed")),
        }
    })
}

async fn the_offset_is_learnt_once(driver: Driver) {
    // Two days move the date of the signing key as well.
    for (hours, in_document) in [(1, true), (-1, false), (48, false), (-48, true)] {
        let server = skewed(hours, in_document);
        let client = builder(&server.url(), driver).max_attempts(1).build().unwrap();
        let report = client.get(OBJECT).await.unwrap().report().clone();
        assert!(report.retry_reasons()[0].contains("RequestTimeTooSkewed"));
        assert_hello(&client).await;
        assert_eq!(server.requests().len(), 3);
    }
}

async fn a_bare_refusal_of_head_teaches_it_too(driver: Driver) {
    let server = skewed(2, false);
    builder(&server.url(), driver).build().unwrap().head(OBJECT).await.unwrap();
    assert_eq!(server.requests().len(), 2);
}

async fn other_refusals_are_not_resent(driver: Driver) {
    let server = Scripted::start(|_, peer| {
        let date = httpdate::fmt_http_date(std::time::SystemTime::now());
        peer.reply(403, &[("Date", &date)], error_document("AccessDenied"))
    });
    let error = builder(&server.url(), driver).build().unwrap().get(OBJECT).await.unwrap_err();
    assert_error(&error, ErrorKind::AccessDenied, "AccessDenied");
    assert_eq!(server.requests().len(), 1);
}
