//! Finding out what an endpoint speaks: once, harmlessly, and without jumping to conclusions.

use crate::prelude::*;
use futures_util::future::join_all;

on_the_double!(
    many_readers_share_one_probe_that_needs_only_read_permission,
    many_writers_share_one_probe_that_leaves_nothing_behind,
    a_put_after_a_read_still_waits_for_one_scratch_part,
    an_endpoint_without_rdma_is_asked_once,
    versitygw_takes_whole_objects_and_no_parts,
    a_writer_that_cannot_probe_uses_tcp,
    a_dropped_probe_leaves_no_upload,
    an_object_that_goes_during_the_probe_says_nothing_of_the_endpoint,
    a_passing_failure_of_the_probe_is_not_final,
    a_declined_probe_is_made_again_in_time,
);

fn probes(bucket: &Bucket) -> usize {
    tokens(bucket).len() - transfers(bucket).len()
}

async fn many_readers_share_one_probe_that_needs_only_read_permission(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    let client = client(&bucket);
    join_all((0..8).map(|_| read(&client, LARGE))).await.iter().for_each(assert_by_dc);
    assert_eq!(probes(&bucket), 1);
    assert_eq!(bucket.count(Call::Get) + bucket.count(Call::Head), bucket.server.requests().len());
}

async fn many_writers_share_one_probe_that_leaves_nothing_behind(driver: Driver) {
    let bucket = conforming(driver);
    let (client, keys) = (client(&bucket), Vec::from_iter((0..8).map(|n| format!("folder/{n}"))));
    let puts = keys.iter().map(|key| client.put(format!("s3://bucket/{key}"), object(2, SINGLE)).into_future());
    join_all(puts).await.into_iter().for_each(|written| assert_by_dc(written.unwrap().report()));
    assert_eq!((probes(&bucket), bucket.keys(), bucket.open_uploads()), (1, keys, 0));
    let first = &tokens(&bucket)[0];
    assert!(first.path().starts_with("/bucket/folder/.objring-probe-") && first.query("uploadId").is_some());
    assert!(transfers(&bucket).iter().all(|part| part.number > bucket.requests(Call::Abort)[0].number));
}

async fn a_put_after_a_read_still_waits_for_one_scratch_part(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    let client = client(&bucket);
    assert_by_dc(&read(&client, SINGLE).await);
    for _ in 0..2 {
        assert_by_dc(&write(&client, &bucket, SINGLE).await);
    }
    assert_eq!((probes(&bucket), bucket.count(Call::Abort)), (2, 1));
}

async fn an_endpoint_without_rdma_is_asked_once(driver: Driver) {
    let bucket = with_tokens(driver, |turn, _| ignore(turn)).holding(LARGE);
    let client = client(&bucket);
    assert_by_tcp(&read(&client, LARGE).await, "ignored the token");
    let before = bucket.server.requests().len();
    assert_by_tcp(&write(&client, &bucket, SINGLE).await, "ignored the token");
    client.get("s3://bucket/written").await.unwrap();
    assert_eq!((tokens(&bucket).len(), bucket.server.requests().len() - before), (1, 2));
}

async fn versitygw_takes_whole_objects_and_no_parts(driver: Driver) {
    let bucket = with_tokens(driver, |turn, window| match turn.call {
        Call::Part => turn.refuse(501, "NotImplemented"),
        _ => transfer(turn, window)?.with(REPLY, 200).send(turn.peer),
    });
    let bucket = bucket.holding(LARGE);
    let client = vouching(&bucket);
    for _ in 0..2 {
        assert_by_dc(&write(&client, &bucket, SINGLE).await);
        assert_by_tcp(&write(&client, &bucket, MULTIPART).await, "declined");
        assert_by_dc(&read(&client, LARGE).await);
    }
    assert_eq!((probes(&bucket), bucket.open_uploads()), (2, 0));
    assert_by_tcp(&write(&crate::prelude::client(&bucket), &bucket, SINGLE).await, "single RDMA PUTs are not allowed");
}

async fn a_writer_that_cannot_probe_uses_tcp(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Create | Call::List => turn.refuse(403, "AccessDenied"),
        _ => serve(turn),
    });
    let bucket = bucket.holding(SINGLE);
    let client = client(&bucket);
    for _ in 0..2 {
        assert_by_tcp(&write(&client, &bucket, SINGLE).await, "AccessDenied");
    }
    assert_eq!((tokens(&bucket).len(), bucket.count(Call::Create)), (0, 1));
    assert_by_dc(&read(&client, SINGLE).await);
}

async fn a_dropped_probe_leaves_no_upload(driver: Driver) {
    let bucket =
        with_tokens(driver, |turn, _| if turn.is(Call::Part, 0) { turn.peer.stay_silent() } else { serve(turn) });
    let client = client(&bucket);
    tokio::select! {
        _ = client.put(OBJECT, object(2, SINGLE)).into_future() => panic!("the PUT ended"),
        () = eventually("the probe arrives", || probes(&bucket) == 1) => assert_eq!(bucket.open_uploads(), 1),
    }
    assert_at_rest(&client).await;
    assert_eq!((bucket.open_uploads(), bucket.keys().len()), (0, 0));
    assert_by_dc(&write(&client, &bucket, SINGLE).await);
}

async fn an_object_that_goes_during_the_probe_says_nothing_of_the_endpoint(driver: Driver) {
    for (removed, make) in [(true, client as fn(&Bucket) -> Client), (false, client), (false, demanding)] {
        let first = AtomicBool::new(true);
        let bucket = with_tokens(driver, move |turn, _| {
            match first.swap(false, SeqCst) {
                true if removed => turn.store.remove(KEY),
                true => turn.store.generate(KEY, 2, SINGLE as u64),
                false => {}
            }
            serve(turn)
        });
        let bucket = bucket.holding(SINGLE);
        let client = make(&bucket);
        failure(client.get(OBJECT).await, ErrorKind::ObjectChanged, "GET s3://bucket/object");
        bucket.generate(KEY, 1, SINGLE as u64);
        assert_by_dc(&read(&client, SINGLE).await);
    }
}

async fn a_passing_failure_of_the_probe_is_not_final(driver: Driver) {
    for (status, code) in [(500, "InternalError"), (400, "RequestTimeout"), (403, "AccessDenied")] {
        let first = AtomicBool::new(true);
        let bucket =
            with_tokens(
                driver,
                move |turn, _| if first.swap(false, SeqCst) { turn.refuse(status, code) } else { serve(turn) },
            );
        let bucket = bucket.holding(SINGLE);
        let client = demanding(&bucket);
        failure(client.get(OBJECT).await, ErrorKind::Rdma, code);
        assert_by_dc(&read(&client, SINGLE).await);
    }
    let bucket = conforming(driver).holding(SINGLE);
    for (switch, value, reason) in [("register_error", libc::ENOMEM, "registering"), ("ports_down", 1, "is down")] {
        let client = bucket.builder().transport(TransportChoice::Rdma).rdma_dialect(RdmaDialect::Dc).build().unwrap();
        set(switch, value);
        failure(client.get(OBJECT).await, ErrorKind::Rdma, reason);
        set(switch, 0);
        assert_by_dc(&read(&client, SINGLE).await);
    }
}

async fn a_declined_probe_is_made_again_in_time(driver: Driver) {
    let (declines, declining) = switch();
    let bucket = with_tokens(driver, move |turn, _| match declining.load(SeqCst) {
        true => turn.refuse(501, "NotImplemented"),
        false => serve(turn),
    });
    let bucket = bucket.holding(SINGLE);
    let (reader, writer) = (client(&bucket), client(&bucket));
    assert_by_tcp(&read(&reader, SINGLE).await, "declined");
    assert_by_tcp(&write(&writer, &bucket, SINGLE).await, "declined");
    declines.store(false, SeqCst);
    tokio::time::sleep(Duration::from_millis(10_100)).await;
    assert_by_dc(&read(&reader, SINGLE).await);
    assert_by_dc(&write(&writer, &bucket, SINGLE).await);
}
