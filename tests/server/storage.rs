//! The storage limit.

use crate::harness::{Peer, on_both_drivers_with, random_bytes, wait_until};
use objring::server::{Server, ServerBuilder};

const LIMIT_BYTES: usize = 1 << 20;

fn limited() -> ServerBuilder {
    Server::builder().storage_limit(LIMIT_BYTES as u64)
}

#[test]
fn a_body_past_the_limit_is_refused_before_it_is_sent() {
    on_both_drivers_with(limited(), |server, _| {
        for (line, len, error) in [
            ("PUT /test/key", LIMIT_BYTES + 1, "507 InsufficientStorage"),
            ("PUT /test/key", usize::MAX, "400 EntityTooLarge"),
            ("POST /test?delete", (8 << 20) + 1, "400 MaxMessageLengthExceeded"),
        ] {
            let mut peer = Peer::connect(server);
            peer.write_head(line, &["expect: 100-continue"], len);
            assert_eq!(peer.read(true).error(), error);
            assert!(peer.is_closed());
        }
        assert_eq!(server.stored_bytes(), 0);
    });
}

#[test]
fn a_client_that_sends_a_refused_body_anyway_can_read_why() {
    on_both_drivers_with(limited(), |_, peer| {
        assert_eq!(peer.send("PUT /test/key", &[], vec![0; 32 << 20]).error(), "507 InsufficientStorage");
    });
}

#[test]
fn a_body_in_flight_counts_until_its_sender_leaves() {
    on_both_drivers_with(limited(), |server, peer| {
        let body = random_bytes(LIMIT_BYTES * 3 / 4);
        let mut leaver = Peer::connect(server);
        leaver.write_head("PUT /test/cut", &[], body.len());
        leaver.write(&body[..1000]);
        wait_until(|| server.stored_bytes() >= body.len() as u64);
        assert_eq!(Peer::connect(server).send("PUT /test/key", &[], &body).status, 507);
        drop(leaver);
        wait_until(|| server.stored_bytes() == 0);
        assert_eq!(peer.get("cut").status, 404);
        peer.put("key", &body);
    });
}

#[test]
fn empty_objects_fill_the_server_and_it_can_still_be_emptied() {
    on_both_drivers_with(Server::builder().storage_limit(10_000), |server, peer| {
        let stored = (0..100).take_while(|key| peer.ask(&format!("PUT /test/{key}"), &[]).status == 200).count();
        assert!((1..100).contains(&stored) && server.stored_bytes() <= 10_000);
        assert_eq!(peer.ask("POST /test/key?uploads", &[]).status, 507);
        assert_eq!(peer.ask("GET /test?list-type=2", &[]).elements("Key").len(), stored);
        let objects: String = (0..100).map(|key| format!("<Object><Key>{key}</Key></Object>")).collect();
        peer.delete_objects(&format!("<Delete>{objects}</Delete>")).ok();
        assert_eq!(server.stored_bytes(), 0);
    });
}

#[test]
fn copies_and_replies_share_an_objects_bytes() {
    let body = random_bytes(24 << 20);
    on_both_drivers_with(Server::builder().storage_limit(25 << 20), |server, peer| {
        peer.put("key", &body);
        peer.ask("PUT /test/copy", &["x-amz-copy-source: test/key"]).ok();
        let mut slow = Peer::connect(server);
        slow.write_head("GET /test/copy", &[], 0);
        assert_eq!(slow.read(false).status, 200);
        peer.ask("DELETE /test/key", &[]).ok();
        peer.ask("DELETE /test/copy", &[]).ok();
        assert!(server.stored_bytes() >= body.len() as u64, "the unsent reply still holds the bytes");
        drop(slow);
        wait_until(|| server.stored_bytes() == 0);
    });
}
