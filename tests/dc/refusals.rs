//! A server that has proved itself, and then declines, fails or refuses.

use crate::prelude::*;

on_the_double!(
    a_declined_get_comes_with_its_body,
    a_declined_get_may_come_without_its_body,
    a_put_declined_with_http_200_is_sent_again,
    a_put_declined_with_http_501_is_sent_again,
    a_get_whose_token_is_ignored_returns_the_body,
    a_bad_token_falls_back,
    a_failed_transfer_falls_back,
    a_lost_connection_falls_back,
    cephs_503_falls_back_and_leaves_rdma_on,
    forbidden_and_missing_are_not_declines,
    rdma_rests_after_failures_or_declines_in_a_row,
    a_demanded_transfer_is_retried_by_rdma,
);

async fn assert_read_falls_back(bucket: &Bucket, kind: ErrorKind, because: &str) {
    for destination in ALL {
        let report = destination.whole(client(bucket).get(OBJECT), SINGLE).await.gives(&object(1, SINGLE));
        assert_by_tcp(&report, because);
    }
    failure(demanding(bucket).get(OBJECT).await, kind, because);
}

async fn assert_write_falls_back(bucket: &Bucket, kind: ErrorKind, because: &str) {
    for len in [SINGLE, MULTIPART] {
        assert_by_tcp(&write(&client(bucket), bucket, len).await, because);
        let client = demanding(bucket);
        failure(client.put(OBJECT, object(2, len)).await, kind, because);
        client.idle().await;
        assert_same(&bucket.bytes(KEY), &object(1, SINGLE));
        assert_eq!(bucket.open_uploads(), 0);
    }
}

async fn assert_both_fall_back(bucket: Bucket, kind: ErrorKind, because: &str) {
    let bucket = bucket.holding(SINGLE);
    assert_read_falls_back(&bucket, kind, because).await;
    assert_write_falls_back(&bucket, kind, because).await;
}

async fn a_declined_get_comes_with_its_body(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.answer()?.with(REPLY, 501).send(turn.peer));
    assert_read_falls_back(&bucket.holding(SINGLE), ErrorKind::Rdma, "declined").await;
}

async fn a_declined_get_may_come_without_its_body(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| without_body(turn.answer()?).with(REPLY, 501).send(turn.peer));
    assert_read_falls_back(&bucket.holding(SINGLE), ErrorKind::Rdma, "declined").await;
}

async fn a_put_declined_with_http_200_is_sent_again(driver: Driver) {
    let declined = || Response::error(200, "RDMANotSupported").with(REPLY, 501).with("etag", "\"none\"");
    let bucket = once_proven(driver, move |turn, _| declined().send(turn.peer)).holding(SINGLE);
    assert_write_falls_back(&bucket, ErrorKind::Rdma, "declined").await;
    // Nothing was stored, so a condition still holds, or fails, as the caller meant it.
    let client = client(&bucket);
    failure(client.put(OBJECT, object(2, SINGLE)).if_none_match("*").await, ErrorKind::PreconditionFailed, "");
    assert_by_tcp(client.put(OBJECT, object(2, SINGLE)).if_match("\"v1\"").await.unwrap().report(), "declined");
}

async fn a_put_declined_with_http_501_is_sent_again(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| Response::error(501, "NotImplemented").with(REPLY, 501).send(turn.peer));
    assert_write_falls_back(&bucket.holding(SINGLE), ErrorKind::Rdma, "declined").await;
}

async fn a_get_whose_token_is_ignored_returns_the_body(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.serve());
    assert_read_falls_back(&bucket.holding(SINGLE), ErrorKind::Rdma, "ignored the token").await;
}

async fn a_bad_token_falls_back(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.refuse(400, "InvalidRDMAToken"));
    assert_both_fall_back(bucket, ErrorKind::Service, "InvalidRDMAToken").await;
}

async fn a_failed_transfer_falls_back(driver: Driver) {
    let bucket = once_proven(driver, |turn, window| {
        // What a broken transfer leaves in a destination must not be kept.
        let _ = window.write(&[0xee; 5000]);
        turn.refuse(500, "InternalError")
    });
    assert_both_fall_back(bucket, ErrorKind::Service, "InternalError").await;
}

async fn a_lost_connection_falls_back(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.peer.close()).holding(SINGLE);
    assert_read_falls_back(&bucket, ErrorKind::Disconnected, "").await;
    assert_write_falls_back(&bucket, ErrorKind::Disconnected, "").await;
}

/// Ceph answers so for a transfer larger than its buffers.
async fn cephs_503_falls_back_and_leaves_rdma_on(driver: Driver) {
    let limited = || {
        once_proven(driver, |turn, window| if window.len > 20_000 { turn.refuse(503, "SlowDown") } else { serve(turn) })
    };
    assert_both_fall_back(limited(), ErrorKind::Throttled, "SlowDown").await;
    let bucket = limited().holding(SINGLE);
    let client = client(&bucket);
    for _ in 0..4 {
        assert_by_tcp(&read(&client, SINGLE).await, "SlowDown");
    }
    assert_by_dc(&write(&client, &bucket, 20_000).await);
}

async fn forbidden_and_missing_are_not_declines(driver: Driver) {
    for (status, code, kind) in
        [(403, "AccessDenied", ErrorKind::AccessDenied), (404, "NoSuchBucket", ErrorKind::NotFound)]
    {
        let (refusing, refuses) = switch();
        let bucket = once_proven(driver, move |turn, _| match refuses.load(SeqCst) {
            true => Response::error(status, code).with(REPLY, 501).send(turn.peer),
            false => serve(turn),
        });
        let bucket = bucket.holding(SINGLE);
        let client = client(&bucket);
        for _ in 0..4 {
            failure(client.put(OBJECT, object(2, SINGLE)).await, kind, code);
            assert_eq!(client.get(OBJECT).await.err().unwrap().status(), Some(status));
        }
        assert_eq!(bucket.count(Call::Part), 1 + 4, "none was sent again over TCP");
        refusing.store(false, SeqCst);
        assert_by_dc(&read(&client, SINGLE).await);
        failure(client.get("s3://bucket/missing").await, ErrorKind::NotFound, "NoSuchKey");
    }
}

async fn rdma_rests_after_failures_or_declines_in_a_row(driver: Driver) {
    for status in [500, 501] {
        let bucket = once_proven(driver, move |turn, _| turn.refuse(status, "Off")).holding(SINGLE);
        let client = client(&bucket);
        for _ in 0..6 {
            assert_by_tcp(&read(&client, SINGLE).await, "Off");
        }
        assert_eq!(transfers(&bucket).len(), 3, "{status}");
    }
}

async fn a_demanded_transfer_is_retried_by_rdma(driver: Driver) {
    let fails = AtomicBool::new(true);
    let bucket = once_proven(driver, move |turn, _| match fails.fetch_not(SeqCst) {
        true => turn.refuse(500, "InternalError"),
        false => serve(turn),
    });
    let bucket = bucket.holding(SINGLE);
    let client = demanding(&bucket);
    for report in [read(&client, SINGLE).await, write(&client, &bucket, SINGLE).await] {
        assert_by_dc(&report);
        assert_eq!(report.retries(), 1);
    }
}
