//! Objects that are replaced or removed during a transfer, and servers that give nothing to pin a version with.

use crate::prelude::*;

on_both_drivers!(
    an_object_replaced_between_parts_is_never_mixed,
    an_object_removed_or_resized_between_parts_has_changed,
    an_object_replaced_before_a_resume_is_never_mixed,
    ranges_sent_together_are_compared_afterwards,
    a_callers_condition_holds_even_if_the_server_ignores_it,
    without_a_strong_etag_an_object_comes_in_one_reply,
    without_a_strong_etag_a_cut_body_starts_over,
    a_weak_etag_that_differs_shows_a_change,
    without_a_strong_etag_replies_are_never_joined,
    a_resumed_body_must_have_the_same_encoding,
    a_replaced_version_is_read_on_by_its_id,
    without_the_right_to_old_versions_an_object_has_changed,
    a_long_body_that_cannot_be_resumed_starts_over,
    a_failed_download_leaves_the_old_file,
    a_dropped_download_leaves_no_file,
);

async fn an_object_replaced_between_parts_is_never_mixed(driver: Driver) {
    for (destination, ignored) in ALL.into_iter().flat_map(|each| [(each, "none"), (each, "if-match")]) {
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = turn.answer_ignoring(&[ignored])?;
            turn.store.generate(KEY, 2, LARGE as u64);
            // The checksum would catch a mixture too, and so hide a missing check.
            response.without_checksum().send(turn.peer)
        });
        let bucket = bucket.holding(LARGE);
        let client = bucket.builder().verify_downloads(false).build().unwrap();
        destination.whole(client.get(OBJECT), LARGE).await.fails_within(ErrorKind::ObjectChanged, &object(1, LARGE));
        assert!(bucket.requests(Call::Get)[1..].iter().all(|get| get.header("if-match") == Some("\"v1\"")));
        assert_at_rest(&client).await;
    }
}

async fn an_object_removed_or_resized_between_parts_has_changed(driver: Driver) {
    let changes: [fn(&Store); 3] =
        [|store| store.remove(KEY), |store| store.generate(KEY, 1, 10), |store| store.generate(KEY, 1, 1 << 20)];
    for (destination, change) in ALL.into_iter().flat_map(|each| changes.map(|change| (each, change))) {
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = turn.answer()?;
            change(turn.store);
            response.send(turn.peer)
        });
        let bucket = bucket.holding(LARGE);
        let client = bucket.builder().verify_downloads(false).build().unwrap();
        destination.whole(client.get(OBJECT), LARGE).await.fails(ErrorKind::ObjectChanged);
    }
}

async fn an_object_replaced_before_a_resume_is_never_mixed(driver: Driver) {
    for destination in ALL {
        let bucket = Bucket::scripted(driver, |turn| {
            let response = turn.answer_ignoring(&["if-match"])?.without_checksum();
            turn.store.generate(KEY, 2, SMALL as u64);
            response.send_only(turn.peer, response.body.len().min(SMALL as u64 / 2))?;
            turn.peer.close()
        });
        let bucket = bucket.holding(SMALL);
        destination.whole(bucket.client().get(OBJECT), SMALL).await.fails(ErrorKind::ObjectChanged);
    }
}

async fn ranges_sent_together_are_compared_afterwards(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        response.with("etag", format!("\"v{}\"", turn.nth)).send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    failure(bucket.client().get(OBJECT).merge_gap(0).ranges([0..10, 500..510]).await, ErrorKind::ObjectChanged);
}

async fn a_callers_condition_holds_even_if_the_server_ignores_it(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer_ignoring(&["if-match"])?.send(turn.peer)).holding(LARGE);
    let client = bucket.client();
    for destination in ALL {
        destination.whole(client.get(OBJECT).if_match("v2"), LARGE).await.fails(ErrorKind::PreconditionFailed);
        destination.whole(client.get(OBJECT).if_none_match("v1"), LARGE).await.fails(ErrorKind::NotModified);
        destination.whole(client.get(OBJECT).if_match("v1"), LARGE).await.gives(&object(1, LARGE));
    }
}

const UNUSABLE_ETAGS: [Option<&str>; 2] = [None, Some("W/\"weak\"")];

fn retagged(response: Response, etag: Option<&str>) -> Response {
    etag.into_iter().fold(response.without("etag").without_checksum(), |response, etag| response.with("etag", etag))
}

async fn without_a_strong_etag_an_object_comes_in_one_reply(driver: Driver) {
    for etag in UNUSABLE_ETAGS {
        let bucket = Bucket::scripted(driver, move |turn| retagged(turn.answer()?, etag).send(turn.peer));
        let bucket = bucket.holding(LARGE);
        let client = bucket.client();
        for destination in WHOLE {
            assert_eq!(destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE)).attempts(), 1);
        }
        for destination in ALL {
            let span = 7..LARGE as u64 - 7;
            destination.range(client.get(OBJECT), span.clone()).await.gives(&generate(1, span.clone()));
            let last = bucket.requests(Call::Get).pop().unwrap();
            assert_eq!(last.header("range"), Some(&*format!("bytes=7-{}", span.end - 1)));
        }
    }
}

async fn without_a_strong_etag_a_cut_body_starts_over(driver: Driver) {
    for (destination, etag) in ALL.into_iter().flat_map(|each| UNUSABLE_ETAGS.map(|etag| (each, etag))) {
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = retagged(turn.answer()?, etag);
            turn.store.generate(KEY, 2, SMALL as u64);
            response.send_only(turn.peer, if turn.nth == 0 { 1000 } else { response.body.len() })?;
            turn.peer.close()
        });
        let bucket = bucket.holding(SMALL);
        destination.whole(bucket.client().get(OBJECT), SMALL).await.gives(&object(2, SMALL));
    }
}

async fn a_weak_etag_that_differs_shows_a_change(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = retagged(turn.answer()?, Some(&format!("W/\"{}\"", turn.nth)));
        response.send_only(turn.peer, if turn.nth == 0 { 1000 } else { response.body.len() })?;
        turn.peer.close()
    });
    let bucket = bucket.holding(SMALL);
    failure(bucket.client().get(OBJECT).await, ErrorKind::ObjectChanged);
}

async fn without_a_strong_etag_replies_are_never_joined(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = retagged(turn.answer()?, None);
        response.send_only(turn.peer, response.body.len().min(2 * PART as u64 + 5))?;
        turn.peer.close()
    });
    let bucket = bucket.holding(LARGE);
    let client = bucket.builder().max_attempts(3).build().unwrap();
    for destination in ALL {
        destination.whole(client.get(OBJECT), LARGE).await.fails_within(ErrorKind::Disconnected, &object(1, LARGE));
    }
    failure(client.get(OBJECT).merge_gap(0).ranges([0..10, 500..510]).await, ErrorKind::Protocol);
}

/// The server inflates a whole object as it sends it, but takes ranges from the stored bytes, under one ETag.
async fn a_resumed_body_must_have_the_same_encoding(driver: Driver) {
    for destination in WHOLE {
        let bucket = Bucket::scripted(driver, |turn| {
            if turn.nth > 0 {
                return turn.answer()?.with("content-encoding", "gzip").send(turn.peer);
            }
            Response::new(200, object(9, 2 * SMALL)).with("etag", "\"v1\"").send_chunks(turn.peer, 1000)?;
            turn.peer.close()
        });
        let bucket = bucket.holding(SMALL);
        destination.whole(bucket.client().get(OBJECT), 2 * SMALL).await.fails(ErrorKind::ObjectChanged);
    }
}

/// The object is replaced as soon as the first request has been answered.
fn versioned(driver: Driver, script: fn(&mut Turn) -> std::io::Result<Response>) -> Bucket {
    let first = std::sync::Mutex::new(true);
    let bucket = Bucket::scripted(driver, move |turn| {
        let mut first = first.lock().unwrap();
        let response = script(turn)?;
        if std::mem::take(&mut *first) {
            turn.store.generate(KEY, 2, LARGE as u64);
        }
        drop(first);
        response.send(turn.peer)
    });
    bucket.with(Quirks { is_versioned: true, ..Quirks::default() }).holding(LARGE)
}

async fn a_replaced_version_is_read_on_by_its_id(driver: Driver) {
    for destination in ALL {
        for bucket in
            [versioned(driver, |turn| turn.answer()), versioned(driver, |turn| turn.answer_ignoring(&["if-match"]))]
        {
            destination.whole(bucket.client().get(OBJECT), LARGE).await.gives(&object(1, LARGE));
        }
    }
    let bucket = versioned(driver, |turn| turn.answer());
    let got = bucket.client().get(OBJECT).merge_gap(0).ranges([0..10, 500..510]).await.unwrap();
    let version = if got.info().etag() == Some("\"v1\"") { 1 } else { 2 };
    assert_eq!(got.parts(), [generate(version, 0..10), generate(version, 500..510)]);

    let bucket = versioned(driver, |turn| turn.answer());
    bucket.client().copy(OBJECT, "s3://bucket/copy").await.unwrap();
    assert_same(&bucket.bytes("copy"), &object(1, LARGE));
}

async fn without_the_right_to_old_versions_an_object_has_changed(driver: Driver) {
    let bucket = versioned(driver, |turn| match turn.request.query("versionId") {
        Some(_) => Ok(Response::error(403, "AccessDenied")),
        None => turn.answer(),
    });
    let client = bucket.client();
    failure(client.get(OBJECT).await, ErrorKind::ObjectChanged);
    assert_same(client.get(OBJECT).await.expect("that right is needed only then").bytes(), &object(2, LARGE));
}

async fn a_long_body_that_cannot_be_resumed_starts_over(driver: Driver) {
    type Cut = fn(&Response, &mut Turn, u64) -> std::io::Result<()>;
    let cuts: [Cut; 3] = [
        |response, turn, len| response.send_only(turn.peer, len),
        |response, turn, len| response.send_chunks(turn.peer, len),
        |response, turn, len| response.send_until_close(turn.peer, len),
    ];
    for (destination, cut) in WHOLE.into_iter().flat_map(|each| cuts.map(|cut| (each, cut))) {
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = retagged(turn.answer()?, None);
            if turn.call != Call::Get || turn.nth > 1 {
                return response.send(turn.peer);
            }
            cut(&response, turn, 2 * PART as u64 + 5)?;
            turn.peer.close()
        });
        let bucket = bucket.holding(LARGE);
        let outcome = destination.whole(bucket.client().get(OBJECT), LARGE).await;
        match destination {
            // What it has handed over cannot be taken back.
            Destination::Reader => drop(outcome.fails_within(ErrorKind::Disconnected, &object(1, LARGE))),
            _ => assert_eq!(outcome.gives(&object(1, LARGE)).retries(), 2),
        }
    }
}

async fn a_failed_download_leaves_the_old_file(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.nth {
        0 => turn.serve(),
        _ => turn.refuse(403, "AccessDenied"),
    });
    let (bucket, folder) = (bucket.holding(LARGE), tempfile::tempdir().unwrap());
    let (client, path) = (bucket.client(), folder.path().join("model"));
    std::fs::write(&path, "old").unwrap();
    failure(client.get(OBJECT).to_file(&path).await, ErrorKind::AccessDenied);
    client.idle().await;
    assert_eq!((std::fs::read(&path).unwrap(), entries(folder.path())), (b"old".to_vec(), 1));
}

async fn a_dropped_download_leaves_no_file(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.nth == 0 { turn.serve() } else { turn.peer.stay_silent() });
    let (bucket, folder) = (bucket.holding(LARGE), tempfile::tempdir().unwrap());
    let client = bucket.client();
    tokio::select! {
        saved = client.get(OBJECT).to_file(folder.path().join("model")) => panic!("it ended: {saved:?}"),
        () = eventually("the parts are asked for", || bucket.count(Call::Get) == 5) => {}
    }
    client.idle().await;
    assert_eq!(entries(folder.path()), 0);
    assert_at_rest(&client).await;
}
