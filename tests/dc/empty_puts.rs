//! To a server that ignores its token, an RDMA PUT says "replace this object with nothing".

use crate::prelude::*;
use crc_fast::CrcAlgorithm::{Crc32IsoHdlc, Crc64Nvme};

on_the_double!(
    a_server_that_ignores_tokens_gets_none_on_a_users_object,
    a_server_that_ignores_tokens_only_on_writes_gets_none_on_a_users_object,
    the_guard_stops_a_fleet_member_that_checks_checksums,
    an_object_emptied_by_a_fleet_member_is_written_again,
    an_ignored_part_is_sent_again_before_completion,
    a_conditional_write_replaces_its_own_empty_object,
    a_conditional_repair_leaves_a_later_writers_object_alone,
    a_repair_that_fails_says_that_the_object_may_be_empty,
    a_lost_reply_from_a_fleet_member_is_made_good_or_reported,
    bytes_whose_crc_is_zero_go_over_tcp,
    a_callers_own_digest_goes_over_tcp,
);

fn mixed_fleet(driver: Driver) -> Bucket {
    once_proven(driver, |turn, _| ignore(turn)).holding(8)
}

async fn a_server_that_ignores_tokens_gets_none_on_a_users_object(driver: Driver) {
    for (dialect, checks) in [(RdmaDialect::Auto, false), (RdmaDialect::Dc, true), (RdmaDialect::V1, false)] {
        let bucket =
            with_tokens(driver, move |turn, _| if checks { turn.serve() } else { ignore(turn) }).holding(SINGLE);
        let builder = auto(&bucket).rdma_dialect(dialect);
        for len in [SINGLE, MULTIPART] {
            assert_by_tcp(&write(&builder.clone().build().unwrap(), &bucket, len).await, "speaks no RDMA");
            let demanding = builder.clone().transport(TransportChoice::Rdma).build().unwrap();
            failure(demanding.put(OBJECT, object(2, len)).await, ErrorKind::Rdma, "speaks no RDMA");
            demanding.idle().await;
        }
        assert!(!tokens(&bucket).is_empty() && transfers(&bucket).is_empty());
        assert_same(&bucket.bytes(KEY), &object(1, SINGLE));
        assert_eq!((bucket.keys(), bucket.open_uploads()), (vec![KEY.to_owned(), "written".to_owned()], 0));
    }
}

async fn a_server_that_ignores_tokens_only_on_writes_gets_none_on_a_users_object(driver: Driver) {
    for (checks, read_first) in [(false, false), (true, false), (false, true)] {
        let bucket = with_tokens(driver, move |turn, _| match turn.call {
            Call::Get => serve(turn),
            _ if checks => turn.serve(),
            _ => ignore(turn),
        });
        let bucket = bucket.holding(SINGLE);
        let client = client(&bucket);
        if read_first {
            assert_by_dc(&read(&client, SINGLE).await);
        }
        for _ in 0..2 {
            assert_by_tcp(&write(&client, &bucket, SINGLE).await, if checks { "BadDigest" } else { "ignored" });
            assert_by_dc(&read(&client, SINGLE).await);
        }
        assert!(bucket.requests(Call::Put).iter().all(|put| put.header(TOKEN).is_none()));
    }
}

async fn the_guard_stops_a_fleet_member_that_checks_checksums(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.serve()).holding(8);
    failure(demanding(&bucket).put(OBJECT, object(2, SINGLE)).await, ErrorKind::Rdma, "checksum");
    assert_same(&bucket.bytes(KEY), &object(1, 8));
    assert_by_tcp(&write(&auto(&bucket).upload_checksums(false).build().unwrap(), &bucket, SINGLE).await, "checksum");
}

async fn an_object_emptied_by_a_fleet_member_is_written_again(driver: Driver) {
    let bucket = mixed_fleet(driver);
    let client = client(&bucket);
    for _ in 0..2 {
        assert_by_tcp(&write(&client, &bucket, SINGLE).await, "ignored the token");
    }
    assert_eq!(transfers(&bucket).len(), 1);
    failure(demanding(&bucket).put(OBJECT, object(3, SINGLE)).await, ErrorKind::Rdma, "stored over TCP");
    assert_same(&bucket.bytes(KEY), &object(3, SINGLE));
}

async fn an_ignored_part_is_sent_again_before_completion(driver: Driver) {
    let bucket = mixed_fleet(driver);
    let client = auto(&bucket).upload_checksums(false).build().unwrap();
    assert_by_tcp(&write(&client, &bucket, MULTIPART).await, "ignored the token");
    failure(demanding(&bucket).put(OBJECT, object(3, MULTIPART)).await, ErrorKind::Rdma, "ignored the token");
    assert_same(&bucket.bytes(KEY), &object(1, 8));
}

async fn a_conditional_write_replaces_its_own_empty_object(driver: Driver) {
    let bucket = mixed_fleet(driver);
    let refused = client(&bucket).put(OBJECT, object(2, SINGLE)).if_none_match("*").await;
    failure(refused, ErrorKind::PreconditionFailed, "");
    assert_same(&bucket.bytes(KEY), &object(1, 8));

    client(&bucket).put(OBJECT, object(2, SINGLE)).if_match("\"v1\"").await.unwrap();
    assert_same(&bucket.bytes(KEY), &object(2, SINGLE));
    client(&bucket).put("s3://bucket/new", object(3, SINGLE)).if_none_match("*").await.unwrap();
    assert_same(&bucket.bytes("new"), &object(3, SINGLE));
    assert_eq!(transfers(&bucket).len(), 3);
}

async fn a_conditional_repair_leaves_a_later_writers_object_alone(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| {
        let response = turn.answer_ignoring(&[CHECKSUM])?;
        turn.store.generate(KEY, 7, 8);
        response.send(turn.peer)
    });
    failure(client(&bucket).put(OBJECT, object(2, SINGLE)).if_none_match("*").await, ErrorKind::OutcomeUnknown, "");
    assert_same(&bucket.bytes(KEY), &object(7, 8));
}

async fn a_repair_that_fails_says_that_the_object_may_be_empty(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Put if turn.nth == 0 => ignore(turn),
        Call::Put => turn.refuse(403, "AccessDenied"),
        _ => serve(turn),
    });
    failure(client(&bucket).put(OBJECT, object(2, SINGLE)).await, ErrorKind::OutcomeUnknown, "may now be empty");
}

async fn a_lost_reply_from_a_fleet_member_is_made_good_or_reported(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| {
        turn.answer_ignoring(&[CHECKSUM])?;
        turn.peer.close()
    });
    for (version, client) in [(3, client(&bucket)), (4, demanding(&bucket))] {
        failure(client.put(OBJECT, object(version, SINGLE)).await, ErrorKind::OutcomeUnknown, "could still empty");
        assert_same(&bucket.bytes(KEY), &object(version, SINGLE));
    }
    // The empty object has no ETag that we know, so it cannot be told from another writer's.
    failure(client(&bucket).put(OBJECT, object(2, SINGLE)).if_none_match("*").await, ErrorKind::OutcomeUnknown, "");
}

/// Appends the eight bytes that bring the CRC's register back to where it starts.
fn with_crc_of_zero(bytes: &[u8]) -> Vec<u8> {
    const POLYNOMIAL: u64 = 0x9a6c_9329_ac4b_c9b5;
    let undo = |register: u64, _| if register >> 63 == 1 { (register ^ POLYNOMIAL) << 1 | 1 } else { register << 1 };
    [bytes, &((0..64).fold(u64::MAX, undo) ^ !crc_fast::checksum(Crc64Nvme, bytes)).to_le_bytes()].concat()
}

async fn bytes_whose_crc_is_zero_go_over_tcp(driver: Driver) {
    let (bucket, bytes) = (conforming(driver), with_crc_of_zero(&object(2, SINGLE)));
    assert_eq!(checksum(Crc64Nvme, &bytes), checksum(Crc64Nvme, b""));
    assert_by_tcp(client(&bucket).put(OBJECT, bytes.clone()).await.unwrap().report(), "checksum of an empty object");
    failure(demanding(&bucket).put(OBJECT, bytes.clone()).await, ErrorKind::Rdma, "checksum of an empty object");
    assert_same(&bucket.bytes(KEY), &bytes);
    assert!(transfers(&bucket).is_empty());
}

async fn a_callers_own_digest_goes_over_tcp(driver: Driver) {
    use base64::Engine;
    use md5::Digest;
    let (bucket, bytes) = (conforming(driver), object(2, SINGLE));
    let md5 = base64::engine::general_purpose::STANDARD.encode(md5::Md5::digest(&bytes));
    for (name, value) in [("x-amz-checksum-crc32", checksum(Crc32IsoHdlc, &bytes)), ("content-md5", md5)] {
        let written = client(&bucket).put(OBJECT, bytes.clone()).header(name, value).await.unwrap();
        assert_by_tcp(written.report(), "the caller's own");
    }
    assert!(transfers(&bucket).is_empty());
}
