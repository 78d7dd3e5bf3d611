//! The log of requests.

use crate::harness::{on_both_drivers, on_both_drivers_with};
use objring::server::Server;

#[test]
fn requests_are_kept_only_if_that_was_asked_for() {
    on_both_drivers(|server, peer| {
        peer.put("key", "body");
        assert!(server.requests().is_empty());
    });
    on_both_drivers_with(Server::builder().record_requests(), |server, peer| {
        peer.send("PUT /test/a%20b", &["X-Amz-Meta-Colour: blue"], "body").ok();
        peer.get("missing?x-id=GetObject");
        let requests = server.requests();
        let seen: Vec<_> =
            requests.iter().map(|it| (it.method(), it.target(), it.header("x-amz-meta-colour"), it.status())).collect();
        assert_eq!(
            seen,
            [("PUT", "/test/a%20b", Some("blue"), 200), ("GET", "/test/missing?x-id=GetObject", None, 404)]
        );
        server.clear_requests();
        assert!(server.requests().is_empty());
    });
}

#[test]
fn a_full_log_drops_its_oldest_requests() {
    let server = Server::builder().record_requests().start().unwrap();
    let (mut peer, padding) = (crate::harness::Peer::connect(&server), format!("padding: {}", "x".repeat(60_000)));
    for number in 0..1200 {
        peer.ask(&format!("HEAD /test/{number}"), &[&padding]);
    }
    let (requests, dropped) = (server.requests(), server.dropped_requests());
    assert!((1000..1120).contains(&requests.len()), "{}", requests.len());
    assert_eq!((requests.len() as u64 + dropped, requests[0].target()), (1200, &*format!("/test/{dropped}")));
}
