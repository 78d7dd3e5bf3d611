//! To a server that ignores its token, an RDMA PUT means "replace this object with nothing".

use crate::front::{Front, offered_len};
use crate::setup::{OBJECT, Setup, assert_fell_back};
use crate::support::bucket::{self, Bucket, Call, KEY};
use crate::support::content::{assert_same, object};
use crate::support::{eventually, fleet};
use crate::wire::{self, CHECKSUM, DIAL_TOKEN, PREPARE, TOKEN};
use objring::TransportChoice::{Auto, Rdma};
use objring::{ErrorKind, RdmaDialect};
use std::sync::{Arc, Mutex};

with_a_device!([rc_v2]: a_server_that_ignores_tokens_never_gets_a_put_with_one);
with_a_device!([rc_v3]: a_part_whose_token_is_ignored_is_sent_again);
with_a_device!([rc_v2, rc_v3]: a_mixed_fleet_never_holds_an_empty_or_wrong_object, nor_in_a_thousand_uploads);

const LEN: usize = 20_000;

async fn a_server_that_ignores_tokens_never_gets_a_put_with_one(setup: Setup) {
    for dialect in [RdmaDialect::Auto, RdmaDialect::Dc, RdmaDialect::RcV2, RdmaDialect::RcV3, RdmaDialect::V1] {
        for (choice, reads_first) in [(Auto, false), (Auto, true), (Rdma, false), (Rdma, true)] {
            // It even answers PREPARE with 200.
            let bucket = Bucket::scripted(setup.driver, |turn| turn.answer_ignoring(&[CHECKSUM])?.send(turn.peer));
            let (bucket, case) = (bucket.holding(LEN), format!("{dialect:?} under {choice:?}"));
            let client = Setup { dialect, ..setup }.client(&bucket.server.url(), choice);
            if reads_first {
                match client.get(bucket::OBJECT).await {
                    Ok(got) => assert!(choice == Auto && got.bytes() == &object(1, LEN), "{case}"),
                    Err(error) => assert_eq!((choice, error.kind()), (Rdma, ErrorKind::Rdma), "{case}: {error}"),
                }
            }
            match client.put(bucket::OBJECT, object(2, LEN)).await {
                Ok(written) => assert_fell_back(written.report(), LEN, ""),
                Err(error) => assert_eq!((choice, error.kind()), (Rdma, ErrorKind::Rdma), "{case}: {error}"),
            }
            assert_same(&bucket.bytes(KEY), &object(if choice == Auto { 2 } else { 1 }, LEN));
            for put in bucket.requests(Call::Put) {
                assert_eq!(put.header(TOKEN).or(put.header(DIAL_TOKEN)), None, "{case}");
            }
            assert_eq!(bucket.keys(), [KEY], "{case}");
            eventually("the probe's upload is aborted", || bucket.open_uploads() == 0).await;
        }
    }
}

/// One address in front of two servers: the probe reaches one with RDMA, and the PUT one that drops `ignored`.
fn mixed_fleet(setup: Setup, ignored: &'static [&str]) -> Front {
    let front = Front::scripted(setup, move |passing| {
        if offered_len(&passing.request) == Some(LEN) {
            ignored.iter().for_each(|header| passing.remove(header));
        }
        passing.pass()
    });
    front.store("object", b"old");
    front
}

async fn a_part_whose_token_is_ignored_is_sent_again(setup: Setup) {
    for ignored in [&[DIAL_TOKEN][..], &[DIAL_TOKEN, CHECKSUM]] {
        let front = mixed_fleet(setup, ignored);
        let strict = setup.builder(&front.url(), Rdma).max_attempts(2).build().unwrap();
        strict.put(OBJECT, object(2, LEN)).await.unwrap_err();
        assert!(front.requests().iter().any(|request| offered_len(request) == Some(LEN)));
        assert_eq!(front.stored("object"), "old");

        assert_fell_back(setup.client(&front.url(), Auto).put(OBJECT, object(2, LEN)).await.unwrap().report(), LEN, "");
        assert_same(&front.stored("object"), &object(2, LEN));
    }
}

async fn a_mixed_fleet_never_holds_an_empty_or_wrong_object(setup: Setup) {
    upload_to_a_mixed_fleet(setup, 48).await;
}

/// An emulated machine takes minutes over this, so it is for scripts/release-check.
async fn nor_in_a_thousand_uploads(setup: Setup) {
    upload_to_a_mixed_fleet(setup, 1000).await;
}

async fn upload_to_a_mixed_fleet(setup: Setup, uploads: u64) {
    let spoilt = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&spoilt);
    let front = Front::scripted(setup, move |passing| {
        // A session's READY goes where its PREPARE went.
        let is_ignored = offered_len(&passing.request) == Some(fleet::LEN) && fastrand::bool();
        if is_ignored && passing.is(PREPARE) {
            return passing.peer.refuse(400, "InvalidBucketName");
        } else if is_ignored {
            [DIAL_TOKEN, CHECKSUM].into_iter().for_each(|header| passing.remove(header));
        }
        let reply = passing.forward()?;
        // Any other request to a key that could change it is a completion.
        if passing.request.query("partNumber").or(passing.request.query("uploads")).is_none() {
            let now = wire::ask(passing.server, &format!("GET {}", passing.request.path()), &Vec::new(), b"");
            let is_ours = passing.request.path().starts_with("/test/key-") && now.status == 200;
            seen.lock()
                .unwrap()
                .extend((is_ours && !fleet::is_whole(&now.body.bytes(), uploads)).then(|| now.body.len()));
        }
        passing.send(&reply)
    });
    let client = setup.client(&front.url(), Rdma);
    let carried =
        fleet::upload(&client, "s3://test/key-", uploads, |key| front.stored(&format!("key-{key}")).to_vec()).await;
    assert_eq!(*spoilt.lock().unwrap(), [0u64; 0]);
    assert!(carried > 0 && carried < uploads, "{carried} were carried");
    println!("{carried} of {uploads} uploads were carried");
}
