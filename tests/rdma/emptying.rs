//! To a server that ignores its token, an RDMA PUT means "replace this object with nothing".

use crate::front::{Front, offered_len};
use crate::setup::{OBJECT, Setup, assert_fell_back};
use crate::support::bucket::{self, Bucket, Call, KEY};
use crate::support::content::{assert_same, object};
use crate::support::eventually;
use crate::wire::{CHECKSUM, DIAL_TOKEN, TOKEN};
use objring::TransportChoice::{Auto, Rdma};
use objring::{ErrorKind, RdmaDialect};

with_a_device!([rc_v2]: a_server_that_ignores_tokens_never_gets_a_put_with_one);
with_a_device!([rc_v3]:
    the_checksum_guards_a_put_whose_token_is_ignored,
    an_object_that_was_emptied_all_the_same_is_sent_again,
);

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

async fn the_checksum_guards_a_put_whose_token_is_ignored(setup: Setup) {
    let front = mixed_fleet(setup, &[DIAL_TOKEN]);
    // The guard does not depend on this setting.
    let strict = setup.builder(&front.url(), Rdma).upload_checksums(false).build().unwrap();
    strict.put(OBJECT, object(2, LEN)).await.unwrap_err();
    assert!(front.requests().iter().any(|request| offered_len(request) == Some(LEN)));
    assert_eq!(front.stored("object"), "old");

    assert_fell_back(setup.client(&front.url(), Auto).put(OBJECT, object(2, LEN)).await.unwrap().report(), LEN, "");
    assert_same(&front.stored("object"), &object(2, LEN));
}

async fn an_object_that_was_emptied_all_the_same_is_sent_again(setup: Setup) {
    let front = mixed_fleet(setup, &[DIAL_TOKEN, CHECKSUM]);
    let client = setup.client(&front.url(), Auto);
    for version in [2, 3] {
        assert_fell_back(client.put(OBJECT, object(version, LEN)).await.unwrap().report(), LEN, "");
        assert_same(&front.stored("object"), &object(version, LEN));
    }
    let with_token = front.requests().iter().filter(|request| offered_len(request) == Some(LEN)).count();
    assert_eq!(with_token, 1, "the endpoint is trusted no more");
}
