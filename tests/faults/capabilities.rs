//! Servers that ignore conditions or rename keys, and the probes that find them out.

use crate::prelude::*;
use crate::uploads::ORIGINS;
use futures_util::future::join_all;

on_both_drivers!(
    a_condition_that_would_be_ignored_is_never_sent,
    a_refused_head_lets_no_read_through_to_another_key,
    a_conditional_copy_goes_the_way_that_is_honoured,
    if_match_is_made_good_on_a_missing_key_and_in_its_form,
    writers_share_one_probe_which_leaves_nothing,
    a_dropped_call_leaves_no_scratch_object,
    without_the_right_to_probe_nothing_is_risked,
    a_key_that_would_be_renamed_is_refused,
    a_writer_that_may_not_read_probes_once,
    a_scratch_version_that_is_locked_is_hidden,
    a_reply_with_another_root_is_judged_by_its_fields,
    a_missing_etag_is_never_another_writers,
    #[ignore = "heavy: run with --profile bench"]
    the_parts_of_a_long_stream_grow,
);

const WRITES: &[Call] = &[Call::Put, Call::Complete, Call::Copy, Call::Delete];

fn ignoring(driver: Driver, ignores_conditions_on: &'static [Call]) -> Bucket {
    Bucket::start(driver).with(Quirks { ignores_conditions_on, ..Quirks::default() }).holding(SMALL)
}

async fn a_condition_that_would_be_ignored_is_never_sent(driver: Driver) {
    let bucket = ignoring(driver, WRITES);
    let (client, date) = (bucket.client(), "Sat, 01 Jan 2000 00:00:00 GMT");
    let conditions =
        [("if-none-match", "*"), ("if-match", "v9"), ("if-none-match", "v1"), ("if-unmodified-since", date)];
    for (origin, len) in ORIGINS.into_iter().flat_map(|origin| [(origin, SMALL), (origin, MULTIPART)]) {
        for condition in conditions {
            let error = failure(origin.put(&client, vec![0; len].into(), &[condition]).await, ErrorKind::Unsupported);
            assert!(error.to_string().contains(&format!("the server cannot honour {}", condition.0)), "{error}");
        }
    }
    failure(client.upload(OBJECT).if_none_match("*").multipart().await, ErrorKind::Unsupported);
    failure(client.copy(OBJECT, OBJECT).if_none_match("*").await, ErrorKind::Unsupported);
    failure(client.delete(OBJECT).header("if-match", "v9").await, ErrorKind::Unsupported);
    assert_eq!([Call::Put, Call::Create, Call::Copy, Call::Delete].map(|call| bucket.count(call)), [0; 4]);
    assert_eq!((bucket.keys(), bucket.open_uploads()), (vec![KEY.to_owned()], 0));
}

async fn a_conditional_copy_goes_the_way_that_is_honoured(driver: Driver) {
    let bucket = ignoring(driver, &[Call::Copy]);
    let client = bucket.client();
    client.copy(OBJECT, "s3://bucket/copy").if_none_match("*").await.unwrap();
    bucket.generate(KEY, 2, SMALL as u64);
    failure(client.copy(OBJECT, "s3://bucket/copy").if_none_match("*").await, ErrorKind::PreconditionFailed);
    assert_same(&bucket.bytes("copy"), &object(1, SMALL));
}

async fn if_match_is_made_good_on_a_missing_key_and_in_its_form(driver: Driver) {
    for matches_only_bare_etags in [false, true] {
        let quirks = Quirks { ignores_if_match_on_a_missing_key: true, matches_only_bare_etags, ..Quirks::default() };
        let bucket = Bucket::start(driver).with(quirks);
        let client = bucket.client();
        for len in [SMALL, MULTIPART] {
            bucket.remove(KEY);
            failure(client.put(OBJECT, vec![0; len]).if_match("v1").await, ErrorKind::NotFound);
            assert_eq!(bucket.keys(), [""; 0]);
            bucket.generate(KEY, 1, 10);
            failure(client.put(OBJECT, vec![0; len]).if_match("v2").await, ErrorKind::PreconditionFailed);
            client.put(OBJECT, vec![0; len]).if_match("v1").await.unwrap();
        }
    }
}

async fn writers_share_one_probe_which_leaves_nothing(driver: Driver) {
    let bucket = Bucket::start(driver).with(Quirks { is_versioned: true, ignores_crc: true, ..Quirks::default() });
    let client = bucket.builder().connections(1).build().unwrap();
    let take =
        |_| client.put("s3://bucket/logs/lock", "mine").if_none_match("*").storage_class("GLACIER").into_future();
    assert_eq!(join_all((0..20).map(take)).await.iter().flatten().count(), 1);
    let probes = bucket.probes();
    assert_eq!(probes.iter().map(|request| &*request.method).collect::<Vec<_>>(), ["PUT", "PUT", "DELETE"]);
    assert!(probes.iter().all(|probe| probe.path().starts_with("/bucket/logs/.objring-probe-")));
    assert_eq!((probes[0].header("x-amz-storage-class"), bucket.versions()), (None, 1));
}

async fn a_dropped_call_leaves_no_scratch_object(driver: Driver) {
    for requests in 1..5 {
        let bucket = ignoring(driver, &[]);
        let client = bucket.client();
        let probed = async {
            while bucket.probes().len() < requests {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            _ = client.put(OBJECT, vec![0; MULTIPART]).if_match("v1").into_future() => {}
            () = probed => {}
        }
        assert_at_rest(&client).await;
        assert_eq!((bucket.keys(), bucket.open_uploads()), (vec![KEY.to_owned()], 0));
    }
}

async fn without_the_right_to_probe_nothing_is_risked(driver: Driver) {
    let bucket = Bucket::start(driver).with(Quirks { forbids_dot_files: true, ..Quirks::default() });
    let client = bucket.client();
    for put in [client.put(OBJECT, "x").if_none_match("*"), client.put("s3://bucket/a\\b", "x")] {
        assert!(failure(put.await, ErrorKind::AccessDenied).to_string().contains("scratch object"));
    }
    assert_eq!(bucket.count(Call::Put), 0);

    let (trusting, probes) = (bucket.builder().probe_server(false).build().unwrap(), bucket.probes().len());
    trusting.put("s3://bucket/a\\b", "x").if_none_match("*").await.unwrap();
    failure(trusting.put("s3://bucket/a\\b", "x").if_none_match("*").await, ErrorKind::PreconditionFailed);
    assert_eq!(bucket.probes().len(), probes);

    bucket.set_quirks(Quirks::default());
    client.put(OBJECT, "x").if_none_match("*").await.expect("a probe that failed is made again");
}

async fn a_key_that_would_be_renamed_is_refused(driver: Driver) {
    let bucket = Bucket::start(driver).with(Quirks { takes_keys_for_paths: true, ..Quirks::default() });
    bucket.generate("a/b", 1, 10);
    let client = bucket.client();
    for key in ["a\\b", "a//b", "/a/b", "a/./b", "a/c/../b", "a/b/", "a/b/.", "a/b/c/..", "./a\\b//"] {
        let at = ("bucket", key);
        failure(client.put(at, "x").await, ErrorKind::Unsupported);
        failure(client.put(at, "").await, ErrorKind::Unsupported);
        failure(client.upload(at).multipart().await, ErrorKind::Unsupported);
        failure(client.copy("s3://bucket/a/b", at).await, ErrorKind::Unsupported);
        failure(client.get(at).await, ErrorKind::NotFound);
        client.delete(at).await.unwrap();
        client.delete_many([at]).next().await.unwrap().unwrap();
        assert_eq!(bucket.keys(), ["a/b"], "{key}");
    }
    assert_same(&bucket.bytes("a/b"), &object(1, 10));
}

async fn a_writer_that_may_not_read_probes_once(driver: Driver) {
    let bucket = Bucket::scripted_with_probes(driver, |turn| match turn.call {
        Call::Put => turn.serve(),
        _ => turn.refuse(403, "AccessDenied"),
    });
    let client = bucket.client();
    for name in ["a", "b", "c"] {
        client.put(("bucket", format!("cafe\u{301}/{name}")), "x").await.unwrap();
        failure(client.put(("bucket", format!("x//{name}")), "x").await, ErrorKind::AccessDenied);
    }
    assert_eq!(bucket.keys().len(), 3 + 2, "{:?}", bucket.keys());
}

async fn a_scratch_version_that_is_locked_is_hidden(driver: Driver) {
    let bucket = Bucket::scripted_with_probes(driver, |turn| match turn.request.query("versionId") {
        Some(_) => turn.refuse(400, "InvalidRequest"),
        None => turn.serve(),
    });
    let bucket = bucket.with(Quirks { is_versioned: true, ..Quirks::default() });
    bucket.client().put(OBJECT, "x").if_none_match("*").await.unwrap();
    assert_eq!(bucket.keys(), [KEY]);
}

async fn a_reply_with_another_root_is_judged_by_its_fields(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Complete if turn.nth == 0 => turn.peer.reply(200, &[], "<html><body>Sign in</body></html>"),
        Call::Create | Call::Complete | Call::Copy => {
            let renamed = String::from_utf8_lossy(&turn.answer()?.body.bytes()).replace("Result>", ">");
            turn.peer.reply(200, &[], renamed)
        }
        _ => turn.serve(),
    });
    let client = bucket.client();
    assert_eq!(client.put(OBJECT, object(1, MULTIPART)).await.unwrap().report().retries(), 1);
    client.copy(OBJECT, "s3://bucket/copy").await.unwrap();
    assert_same(&bucket.bytes("copy"), &object(1, MULTIPART));
    assert_eq!((bucket.count(Call::Create), bucket.open_uploads()), (1, 0));
}

async fn a_missing_etag_is_never_another_writers(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        if turn.call != Call::Complete {
            return turn.serve();
        }
        turn.answer()?;
        if turn.nth == 1 {
            turn.store.generate(KEY, 2, MULTIPART as u64);
        }
        turn.peer.reply(200, &[], "<CompleteMultipartUploadResult><ETag></ETag></CompleteMultipartUploadResult>")
    });
    let client = bucket.client();
    let written = client.put(OBJECT, object(1, MULTIPART)).await.unwrap();
    assert_eq!(written.etag(), client.head(OBJECT).await.unwrap().etag());
    assert_eq!(client.put(OBJECT, object(1, MULTIPART)).await.unwrap().etag(), None);
}

async fn the_parts_of_a_long_stream_grow(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Part => turn.peer.reply(200, &[("etag", "\"part\"")], ""),
        Call::Complete => turn.peer.reply(200, &[], "<Done><ETag>whole</ETag></Done>"),
        _ => turn.serve(),
    });
    let (client, block) = (bucket.builder().upload_checksums(false).build().unwrap(), vec![0; UPLOAD_PART]);
    let mut writer = client.upload(OBJECT).writer().unwrap();
    for _ in 0..1004 {
        writer.put(&block).await.unwrap();
    }
    writer.finish().await.unwrap();
    let (parts, doubled) = (bucket.requests(Call::Part), (2 * UPLOAD_PART).to_string());
    let grown = parts.iter().filter(|part| part.header("content-length") == Some(&doubled));
    assert_eq!((parts.len(), grown.count()), (1002, 2));
}

async fn a_refused_head_lets_no_read_through_to_another_key(driver: Driver) {
    // The first is of the key itself, and the second of the key that it may be taken for.
    for refused in [0, 1] {
        let script =
            move |turn: &mut Turn| if turn.is(Call::Head, refused) { turn.refuse(403, "") } else { turn.serve() };
        let bucket = Bucket::scripted(driver, script).with(Quirks { takes_keys_for_paths: true, ..Quirks::default() });
        bucket.generate("a/b", 1, SMALL as u64);
        let client = bucket.client();
        for _ in 0..2 {
            failure(client.get(("bucket", "a//b")).await, ErrorKind::NotFound);
        }
    }
}
