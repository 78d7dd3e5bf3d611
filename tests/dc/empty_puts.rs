//! To a server that ignores its token, an RDMA PUT says "replace this object with nothing".

use crate::prelude::*;
use crc_fast::CrcAlgorithm::{Crc32IsoHdlc, Crc64Nvme};

on_the_double!(
    a_server_that_ignores_tokens_gets_none_on_a_users_object,
    a_server_that_ignores_tokens_only_on_writes_gets_none_on_a_users_object,
    an_ignored_part_is_sent_again_before_completion,
    a_proof_holds_only_for_its_bucket,
    a_single_put_that_spoils_its_object_is_sent_again_and_is_the_last,
    a_spoilt_object_that_cannot_be_replaced_is_reported,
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

async fn an_ignored_part_is_sent_again_before_completion(driver: Driver) {
    for (len, checksums) in [(SINGLE, true), (SINGLE, false), (MULTIPART, false)] {
        let bucket = mixed_fleet(driver);
        let client = auto(&bucket).upload_checksums(checksums).build().unwrap();
        assert_by_tcp(&write(&client, &bucket, len).await, "ignored the token");
        failure(demanding(&bucket).put(OBJECT, object(3, len)).await, ErrorKind::Rdma, "ignored the token");
        assert_same(&bucket.bytes(KEY), &object(1, 8));
        assert_eq!((bucket.count(Call::Put), bucket.open_uploads()), (0, 0));
    }
}

async fn a_proof_holds_only_for_its_bucket(driver: Driver) {
    let bucket = with_tokens(driver, |turn, _| match turn.request.path().starts_with("/bucket-plain/") {
        true => ignore(turn),
        false => serve(turn),
    });
    let client = vouching(&bucket);
    assert_by_dc(&write(&client, &bucket, SINGLE).await);
    let written = client.put("s3://bucket-plain/key", object(1, SINGLE)).await.unwrap();
    assert_by_tcp(written.report(), "ignored the token");
    assert!(transfers(&bucket).iter().all(|request| request.path().starts_with("/bucket/")));
    assert_by_dc(&write(&client, &bucket, SINGLE).await);
}

async fn a_single_put_that_spoils_its_object_is_sent_again_and_is_the_last(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| if turn.call == Call::Put { ignore(turn) } else { serve(turn) });
    let client = vouching(&bucket);
    assert_by_tcp(&write(&client, &bucket, SINGLE).await, "ignored the token");
    assert_by_dc(&write(&client, &bucket, SINGLE).await);
    assert_eq!((bucket.count(Call::Put), bucket.count(Call::Complete)), (2, 1));

    let demanding = auto(&bucket).transport(TransportChoice::Rdma).rdma_single_put(true).build().unwrap();
    failure(demanding.put(OBJECT, object(3, SINGLE)).await, ErrorKind::Rdma, "stored over TCP");
    assert_same(&bucket.bytes(KEY), &object(3, SINGLE));
}

async fn a_spoilt_object_that_cannot_be_replaced_is_reported(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Put if window(turn.request).is_some() => ignore(turn),
        Call::Put => turn.refuse(403, "AccessDenied"),
        _ => serve(turn),
    });
    failure(vouching(&bucket).put(OBJECT, object(2, SINGLE)).await, ErrorKind::OutcomeUnknown, "may now be empty");
    let conditional = vouching(&bucket).put("s3://bucket/new", object(2, SINGLE)).if_none_match("*");
    failure(conditional.await, ErrorKind::OutcomeUnknown, "ignored the token");
}

async fn a_callers_own_digest_goes_over_tcp(driver: Driver) {
    use base64::Engine;
    use md5::Digest;
    let (bucket, bytes) = (conforming(driver), object(2, SINGLE));
    let md5 = base64::engine::general_purpose::STANDARD.encode(md5::Md5::digest(&bytes));
    for (name, value) in [
        ("x-amz-checksum-crc32", checksum(Crc32IsoHdlc, &bytes)),
        ("content-md5", md5),
        (CHECKSUM, checksum(Crc64Nvme, &bytes)),
    ] {
        let written = vouching(&bucket).put(OBJECT, bytes.clone()).header(name, value).await.unwrap();
        assert_by_tcp(written.report(), "the caller's own");
    }
    assert!(transfers(&bucket).is_empty());
}
