//! What is tried again, what is not, and how the client holds back.

use crate::prelude::*;
use std::sync::Mutex;
use std::time::Instant;

on_both_drivers!(
    passing_refusals_are_tried_again,
    lasting_refusals_are_not_tried_again,
    the_wait_that_a_server_asks_for_is_kept,
    #[ignore = "slow"]
    counted_retries_drain_the_budget,
    endless_throttling_is_an_error,
    #[ignore = "slow"]
    throttling_narrows_the_window_and_all_finish,
    #[ignore = "heavy: run with --profile bench"]
    ten_thousand_throttled_gets_all_finish,
    #[ignore = "slow"]
    an_error_inside_a_200_is_an_error,
    a_plain_write_can_fail_inside_a_200_too,
    a_bulk_delete_reports_each_key,
);

async fn passing_refusals_are_tried_again(driver: Driver) {
    let bare = [408, 429, 499, 500, 502, 503, 504, 509, 520, 521, 522, 523, 524, 530, 598].map(|status| (status, ""));
    let coded = [(400, "RequestTimeout"), (500, "InternalError"), (503, "SlowDown"), (503, "SlowDownRead")];
    let throttling = ["Throttling", "ThrottlingException", "RequestLimitExceeded", "TooManyRequestsException"];
    for (status, code) in bare.into_iter().chain(coded).chain(throttling.map(|code| (400, code))) {
        let bucket = Bucket::scripted(driver, move |turn| match (turn.nth, code) {
            (0, "") if turn.call == Call::Get => turn.peer.reply(status, &[], "<html><body>Bad day</html>"),
            (0, "") => turn.peer.reply(status, &[], ""),
            (0, _) => turn.refuse(status, code),
            _ => turn.serve(),
        });
        let client = bucket.client();
        assert_eq!(client.put(OBJECT, object(1, SMALL)).await.unwrap().report().retries(), 1, "{status} {code}");
        assert_eq!(Destination::Buffer.whole(client.get(OBJECT), SMALL).await.gives(&object(1, SMALL)).retries(), 1);
    }
}

async fn lasting_refusals_are_not_tried_again(driver: Driver) {
    let refusals = [
        (403, "AccessDenied", ErrorKind::AccessDenied),
        (404, "NoSuchKey", ErrorKind::NotFound),
        (400, "InvalidArgument", ErrorKind::Service),
        (501, "NotImplemented", ErrorKind::Service),
    ];
    for (status, code, kind) in refusals {
        let bucket = Bucket::scripted(driver, move |turn| turn.refuse(status, code));
        let client = bucket.client();
        for destination in ALL {
            let error = destination.whole(client.get(OBJECT), SMALL).await.fails(kind);
            assert_eq!((error.status(), error.code(), error.request_id()), (Some(status), Some(code), Some("REQ-1")));
            assert_eq!(error.location().unwrap().key(), KEY);
        }
        // These two could be about the checksum that a read asks for, so it is tried without.
        let each = if kind == ErrorKind::Service { 2 } else { 1 };
        assert_eq!(bucket.server.requests().len(), each * ALL.len());
    }
}

async fn the_wait_that_a_server_asks_for_is_kept(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.nth {
        0 => Response::error(503, "SlowDown").with("x-amz-retry-after", 400).send(turn.peer),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    assert!(bucket.client().get(OBJECT).await.unwrap().report().timings().backoff >= Duration::from_millis(400));
}

async fn counted_retries_drain_the_budget(driver: Driver) {
    const CALLS: usize = 300;
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Get => turn.refuse(500, "InternalError"),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().concurrency(8).max_attempts(8).build().unwrap();
    let (budget, started) = (client.snapshot().retry_budget, Instant::now());
    for result in client.get_many(vec![OBJECT; CALLS]).collect::<Vec<_>>().await {
        failure(result, ErrorKind::Service);
    }
    // Time brings back ten retries a second.
    let allowed = budget + 10 * (started.elapsed().as_secs() + 1);
    assert!((budget..=allowed).contains(&((bucket.count(Call::Get) - CALLS) as u64)));
    assert!(client.head(OBJECT).await.is_ok(), "a first attempt needs no budget");
}

async fn endless_throttling_is_an_error(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.refuse(503, "SlowDown"));
    let client = bucket.builder().max_attempts(3).concurrency(16).build().unwrap();
    failure(client.get(OBJECT).await, ErrorKind::Throttled);
    let snapshot = client.snapshot();
    assert_eq!((snapshot.throttled, snapshot.window, snapshot.window_limit), (3, 2, 16));
}

async fn throttling_narrows_the_window_and_all_finish(driver: Driver) {
    get_under_a_rate_limit(driver, 200.0, 800).await;
}

async fn ten_thousand_throttled_gets_all_finish(driver: Driver) {
    get_under_a_rate_limit(driver, 500.0, 10_000).await;
}

async fn get_under_a_rate_limit(driver: Driver, per_second: f64, calls: usize) {
    let (allowance, verdicts) = (Mutex::new((0.0, Instant::now())), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&verdicts);
    let bucket = Bucket::scripted(driver, move |turn| {
        let allowed = {
            let (tokens, counted_at) = &mut *allowance.lock().unwrap();
            let earned = std::mem::replace(counted_at, Instant::now()).elapsed().as_secs_f64() * per_second;
            *tokens = (*tokens + earned).min(per_second / 10.0);
            // The first ones are always refused, so that a slow machine meets throttling too.
            let allowed = *tokens >= 1.0 && turn.nth >= 100;
            *tokens -= f64::from(u8::from(allowed));
            allowed
        };
        log.lock().unwrap().push(allowed);
        if allowed { turn.serve() } else { turn.refuse(503, "SlowDown") }
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    let got: Vec<_> = client.get_many(vec![OBJECT; calls]).try_collect().await.unwrap();
    assert!(got.len() == calls && got.iter().all(|got| got.bytes() == &object(1, SMALL)));

    let verdicts = verdicts.lock().unwrap();
    let refused = |verdicts: &[bool]| verdicts.iter().filter(|allowed| !**allowed).count();
    let (early, late) = (refused(&verdicts[..300]), refused(&verdicts[verdicts.len() - 300..]));
    assert!(late < early && late < 100, "of 300 requests, {early} were refused at first and {late} at last");
    assert_eq!(client.snapshot().throttled, refused(&verdicts) as u64);
}

async fn an_error_inside_a_200_is_an_error(driver: Driver) {
    let bodies = [
        ("<?xml version=\"1.0\"?><Error><Code>InternalError</Code></Error>", None),
        ("<Error><Code>SlowDown</Code></Error>", None),
        ("<CompleteMultipartUploadResult><ETag>\"cut", None),
        ("<CompleteMultipartUploadResult><ETag>\"cut\"</ETag>", None),
        ("<CopyObjectResult><ETag>\"cut\"</ETag>", None),
        ("", None),
        ("<Error><Code>AccessDenied</Code></Error>", Some(ErrorKind::AccessDenied)),
    ];
    for (body, verdict) in bodies {
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            Call::Complete | Call::Copy | Call::CopyPart if turn.nth == 0 => {
                turn.peer.body()?;
                Response::new(200, " \n".repeat(8000) + body).send_chunked(turn.peer)
            }
            _ => turn.serve(),
        });
        let bucket = bucket.holding(MULTIPART);
        let client = bucket.client();
        let upload = client.upload("s3://bucket/parts").multipart().await.unwrap();
        let part = upload.put_part(1, "only").await.unwrap();
        let results = [
            upload.complete([part]).await,
            client.copy(OBJECT, "s3://bucket/whole").await,
            client.copy(OBJECT, "s3://bucket/pieces").part_size(1).await,
        ];
        for result in results {
            assert_eq!(
                result.map(|done| done.report().retries()).map_err(|error| error.kind()),
                verdict.map_or(Ok(1), Err)
            );
        }
        assert_eq!((bucket.keys().len(), bucket.open_uploads()), (if verdict.is_none() { 4 } else { 1 }, 0));
    }
}

async fn a_plain_write_can_fail_inside_a_200_too(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Put if turn.nth > 0 => turn.serve(),
        Call::Put => turn.refuse(200, "InternalError"),
        _ => turn.refuse(200, "AccessDenied"),
    });
    let client = bucket.client();
    client.put(OBJECT, "kept").await.unwrap();
    failure(client.delete(OBJECT).await, ErrorKind::AccessDenied);
    assert_eq!(bucket.bytes(KEY), "kept");
}

async fn a_bulk_delete_reports_each_key(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::DeleteMany => turn.peer.reply(
            200,
            &[],
            "<DeleteResult><Deleted><Key>gone</Key></Deleted><Error><Key>locked</Key><Code>AccessDenied</Code></Error>\
             <Error><Key>unlucky</Key><Code>InternalError</Code></Error></DeleteResult>",
        ),
        _ => turn.serve(),
    });
    let keys = ["gone", "locked", "unlucky", "unmentioned"].map(|key| ("bucket", key));
    let (deleted, failed): (Vec<_>, Vec<_>) =
        bucket.client().delete_many(keys).collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
    assert_eq!((deleted.len(), failed.len()), (3, 1));
    assert_eq!(failure(failed[0].clone(), ErrorKind::AccessDenied).location().unwrap().key(), "locked");
    assert_eq!(bucket.count(Call::Delete), 2);
}
