//! What rc-v2 cannot carry, and the limits of its servers.

use crate::front::{self, Front, offered_len};
use crate::setup::{OBJECT, Setup, assert_fell_back};
use crate::support::bucket::{Bucket, Gate, UPLOAD_PART};
use crate::support::content::{assert_same, generate, object};
use crate::support::{assert_at_rest, eventually};
use crate::wire::{self, CANCEL, PREPARE, READY};
use objring::ErrorKind;
use objring::TransportChoice::{Auto, Rdma};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

with_a_device!([rc_v2]:
    a_single_put_with_conditions_or_metadata_goes_over_tcp_or_fails,
    a_put_that_fails_after_ready_goes_over_tcp,
    a_data_phase_that_fails_is_met_by_the_probe,
    a_server_that_gives_no_etag_carries_both_ways,
    the_servers_checksum_stands_in_for_a_lost_acknowledgement,
    a_download_whose_ready_is_always_lost_gives_up,
    at_most_sixteen_sessions_are_open,
    offsets_past_two_gib_go_over_tcp,
    a_dropped_transfer_is_cancelled,
    a_server_that_ignores_the_query_never_gets_a_part,
    a_writer_that_may_not_read_sends_no_part_on_trust,
);
with_a_device!([rc_v2, rc_v3]: a_create_only_put_never_overwrites, a_change_between_parts_fails_the_download);

const LEN: usize = 20_000;

async fn a_single_put_with_conditions_or_metadata_goes_over_tcp_or_fails(setup: Setup) {
    let front = Front::start(setup);
    let as_a_part = setup.client(&front.url(), Rdma).put(OBJECT, object(1, LEN)).metadata("colour", "green");
    setup.assert_carried(as_a_part.if_none_match("*").await.unwrap().report(), LEN);

    let [auto, strict] =
        [Auto, Rdma].map(|choice| setup.builder(&front.url(), choice).rdma_single_put(true).build().unwrap());
    let written = auto.put(OBJECT, object(1, LEN)).metadata("colour", "red").await.unwrap();
    assert_fell_back(written.report(), LEN, "x-amz-meta-colour");
    let head = wire::ask(front.server.address(), "HEAD /test/object", &Vec::new(), b"");
    assert_eq!(wire::field(&head.headers, "x-amz-meta-colour"), "red");

    let etag = written.etag().unwrap();
    // A read's conditions are settled over HTTP, and the ETag then ties the bytes to that answer.
    for client in [&auto, &strict] {
        setup.assert_carried(client.get(OBJECT).if_none_match("\"other\"").await.unwrap().report(), LEN);
        assert_eq!(client.get(OBJECT).if_none_match(etag).await.unwrap_err().kind(), ErrorKind::NotModified);
        assert_eq!(client.get(OBJECT).if_match("\"other\"").await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
    }

    let put = || strict.put(OBJECT, object(2, LEN));
    for put in [put().metadata("colour", "blue"), put().content_type("text/plain"), put().if_match(etag)] {
        assert_eq!(put.await.unwrap_err().kind(), ErrorKind::Rdma);
    }
    assert_same(&front.stored("object"), &object(1, LEN));
    assert_fell_back(auto.put(OBJECT, object(3, LEN)).if_match(etag).await.unwrap().report(), LEN, "if-match");
}

async fn a_create_only_put_never_overwrites(setup: Setup) {
    let front = Front::start(setup);
    front.store("object", b"old");
    for choice in [Auto, Rdma] {
        let error = setup.client(&front.url(), choice).put(OBJECT, object(2, LEN)).if_none_match("*").await;
        assert_eq!(error.unwrap_err().kind(), ErrorKind::PreconditionFailed);
        assert_eq!(front.stored("object"), "old");
    }
}

async fn a_change_between_parts_fails_the_download(setup: Setup) {
    const PART: usize = 64 << 10;
    let front = Front::scripted(setup, |passing| {
        if offered_len(&passing.request) == Some(LEN) {
            front::store(passing.server, "object", &object(2, PART + LEN));
        }
        passing.pass()
    });
    // With no checksum, only the ETag can tell.
    for choice in [Auto, Rdma] {
        front.store("object", &object(1, PART + LEN));
        let client = setup.builder(&front.url(), choice).part_size(PART as u64).verify_downloads(false);
        let error = client.build().unwrap().get(OBJECT).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ObjectChanged, "{error}");
    }
}

/// A front that treats READY as `script` says once the returned switch is on.
fn bending_ready(
    setup: Setup,
    script: impl Fn(&mut front::Passing) -> std::io::Result<()> + Send + Sync + 'static,
) -> (Front, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let on = Arc::clone(&switch);
    let front =
        Front::scripted(
            setup,
            move |passing| if passing.is(READY) && on.load(SeqCst) { script(passing) } else { passing.pass() },
        );
    (front, switch)
}

async fn a_put_that_fails_after_ready_goes_over_tcp(setup: Setup) {
    for failure in ["lost", "502", "short count", "other cookie"] {
        let (front, switch) = bending_ready(setup, move |passing| {
            let reply = passing.forward()?;
            match failure {
                "lost" => passing.peer.close(),
                "502" => passing.peer.refuse(502, "RdmaTransferFailed"),
                "short count" => passing.send(&reply.with("x-amz-rdma-bytes-transferred", LEN - 1)),
                _ => passing.send(&reply.with("x-amz-rdma-cookie", "00000000")),
            }
        });
        for single in [false, true] {
            switch.store(false, SeqCst);
            let client = setup.builder(&front.url(), Auto).rdma_single_put(single).build().unwrap();
            setup.assert_carried(client.put(OBJECT, object(1, LEN)).await.unwrap().report(), LEN);
            switch.store(true, SeqCst);
            assert_fell_back(client.put(OBJECT, object(2, LEN)).await.unwrap().report(), LEN, "");
            assert_same(&front.stored("object"), &object(2, LEN));
        }
    }
}

/// As between ports of different MTUs, no packet of a long write arrives, and so READY is never answered.
async fn a_data_phase_that_fails_is_met_by_the_probe(setup: Setup) {
    let front = Front::scripted(setup, |passing| {
        let is_long = offered_len(&passing.request).is_some_and(|len| len > 4096);
        let reply = passing.forward()?;
        passing.send(&if is_long && passing.is(PREPARE) { reply.with("x-amz-rdma-qpn", "fffff0") } else { reply })
    });
    let client = setup.builder(&front.url(), Auto).stall_timeout(Duration::from_secs(2)).build().unwrap();
    assert_fell_back(client.put(OBJECT, object(1, LEN)).await.unwrap().report(), LEN, "speaks no RDMA");
    assert_same(&front.stored("object"), &object(1, LEN));
    assert!(front.requests().iter().all(|request| offered_len(request) != Some(LEN)));
}

/// As elbencho and the reference server: no ETag or checksum with a transfer, and no parts.
async fn a_server_that_gives_no_etag_carries_both_ways(setup: Setup) {
    let (replaces, replacing) = (Arc::new(AtomicBool::new(false)), AtomicBool::new(false));
    let switch = Arc::clone(&replaces);
    let front = Front::scripted(setup, move |passing| {
        for (_, target) in passing.request.headers.iter_mut().filter(|(name, _)| name == "x-amz-rdma-target") {
            target.truncate(target.find('?').unwrap_or(target.len()));
        }
        if passing.is(PREPARE) && replaces.load(SeqCst) && !replacing.swap(true, SeqCst) {
            front::store(passing.server, "object", &object(2, LEN));
        }
        let reply = passing.forward()?.without("x-amz-rdma-etag").without("x-amz-rdma-checksum");
        passing.send(&reply)
    });
    let client = setup.builder(&front.url(), Auto).verify_downloads(false).build().unwrap();
    let written = client.put(OBJECT, object(1, LEN)).await.unwrap();
    setup.assert_carried(written.report(), LEN);
    let got = client.get(OBJECT).await.unwrap();
    setup.assert_carried(got.report(), LEN);
    assert_eq!((got.bytes(), got.info().etag()), (&object(1, LEN), written.etag()));
    let listing = wire::ask(front.server.address(), "GET /test?list-type=2", &Vec::new(), b"").body.bytes();
    assert_eq!(String::from_utf8_lossy(&listing).matches("<Key>").count(), 1, "the probe left an object");

    switch.store(true, SeqCst);
    assert_eq!(client.get(OBJECT).await.unwrap_err().kind(), ErrorKind::ObjectChanged);
}

/// The client is told of a queue pair that does not exist, and gets the answer to an earlier PUT.
async fn the_servers_checksum_stands_in_for_a_lost_acknowledgement(setup: Setup) {
    for (seed, with_checksum) in [(1, true), (1, false), (2, true)] {
        let (switch, answer) = (Arc::new(AtomicBool::new(false)), Mutex::new(None));
        let on = Arc::clone(&switch);
        let front = Front::scripted(setup, move |passing| match (on.load(SeqCst), passing.request.path()) {
            (false, READY) => {
                let reply = passing.forward()?;
                passing.send(answer.lock().unwrap().insert(reply))
            }
            (true, PREPARE) => {
                let reply = passing.forward()?;
                passing.send(&reply.with("x-amz-rdma-qpn", "fffff0"))
            }
            (true, READY) => {
                let cookie = passing.request.header("x-amz-rdma-cookie").unwrap();
                let reply = answer.lock().unwrap().take().unwrap().with("x-amz-rdma-cookie", cookie);
                passing.send(&if with_checksum { reply } else { reply.without("x-amz-rdma-checksum") })
            }
            _ => passing.pass(),
        });
        let once = setup.builder(&front.url(), Rdma).rdma_single_put(true).max_attempts(1);
        let client = once.stall_timeout(Duration::from_secs(3)).build().unwrap();
        client.put(OBJECT, object(1, LEN)).await.unwrap();
        switch.store(true, SeqCst);
        match client.put(OBJECT, object(seed, LEN)).await {
            outcome if seed == 1 && with_checksum => setup.assert_carried(outcome.unwrap().report(), LEN),
            outcome => assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Rdma),
        }
        assert_at_rest(&client).await;
    }
}

async fn a_download_whose_ready_is_always_lost_gives_up(setup: Setup) {
    let (front, switch) = bending_ready(setup, |passing| passing.peer.close());
    let client = setup.builder(&front.url(), Rdma).max_attempts(2).build().unwrap();
    client.put(OBJECT, object(1, LEN)).await.unwrap();
    client.get(OBJECT).await.unwrap();
    switch.store(true, SeqCst);
    let before = front.requests_to(READY).len();
    let error = client.get(OBJECT).timeout(Duration::from_secs(20)).await.unwrap_err();
    assert_eq!((error.kind(), front.requests_to(READY).len() - before), (ErrorKind::Disconnected, 2), "{error}");
}

async fn at_most_sixteen_sessions_are_open(setup: Setup) {
    let (gate, held_at) = Gate::pair();
    let (front, switch) = bending_ready(setup, move |passing| {
        held_at.wait();
        passing.pass()
    });
    let client = setup.builder(&front.url(), Rdma).concurrency(64).connections(64).build().unwrap();
    client.put(OBJECT, object(1, LEN)).await.unwrap();
    switch.store(true, SeqCst);
    let before = front.requests_to(PREPARE).len();
    let put = |number| tokio::spawn(client.put(format!("s3://test/{number}"), object(number, LEN)).into_future());
    let puts: Vec<_> = (0..24).map(put).collect();
    eventually("sixteen sessions open", || front.requests_to(PREPARE).len() - before >= 16).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    let open = front.requests_to(PREPARE).len() - before;
    gate.open();
    assert_eq!(open, 16);
    for put in puts {
        setup.assert_carried(put.await.unwrap().unwrap().report(), LEN);
    }
}

async fn offsets_past_two_gib_go_over_tcp(setup: Setup) {
    const LIMIT: u64 = (1 << 31) - 1;
    let generated = Bucket::scripted(setup.driver, |turn| turn.serve().and_then(|()| turn.peer.close()));
    generated.generate("huge", 1, 3 << 30);
    let elsewhere = generated.server.address();
    let front = Front::scripted(setup, move |passing| {
        if passing.is("/test/huge") {
            passing.server = elsewhere;
        }
        passing.pass()
    });
    let client = setup.client(&front.url(), Auto);
    client.put(OBJECT, object(1, LEN)).await.unwrap();
    setup.assert_carried(client.get(OBJECT).await.unwrap().report(), LEN);
    let before = front.requests_to(PREPARE).len();
    for start in [LIMIT - LEN as u64 + 1, 5 << 29] {
        let range = start..start + LEN as u64;
        let got = client.get("s3://test/huge").range(range.clone()).await.unwrap();
        assert_same(got.bytes(), &generate(1, range));
        assert_fell_back(got.report(), LEN, "2 GiB");
    }
    assert_eq!(front.requests_to(PREPARE).len(), before);
}

async fn a_dropped_transfer_is_cancelled(setup: Setup) {
    let (front, switch) = bending_ready(setup, |passing| passing.peer.stay_silent());
    let client = setup.client(&front.url(), Rdma);
    client.put(OBJECT, object(1, LEN)).await.unwrap();
    client.idle().await;
    switch.store(true, SeqCst);
    let (before, stored_bytes) = (front.requests_to(READY).len(), front.server.stored_bytes());
    let put = tokio::spawn(client.put(OBJECT, object(2, LEN)).into_future());
    eventually("READY is sent", || front.requests_to(READY).len() > before).await;
    put.abort();

    let ready = front.requests_to(READY).pop().unwrap();
    let session = ready.header("x-amz-rdma-session");
    let cancelled = || front.requests_to(CANCEL).iter().any(|cancel| cancel.header("x-amz-rdma-session") == session);
    eventually("CANCEL is sent", cancelled).await;
    eventually("the server frees its staging", || front.server.stored_bytes() <= stored_bytes).await;
    assert_same(&front.stored("object"), &object(1, LEN));
    assert_at_rest(&client).await;
}

/// Such a server would store each part as the whole object.
async fn a_server_that_ignores_the_query_never_gets_a_part(setup: Setup) {
    let front = Front::scripted(setup, |passing| {
        for (_, target) in passing.request.headers.iter_mut().filter(|(name, _)| name == "x-amz-rdma-target") {
            target.truncate(target.find('?').unwrap_or(target.len()));
        }
        let reply = passing.forward()?.without("x-amz-rdma-capabilities");
        passing.send(&reply)
    });
    let content = object(2, UPLOAD_PART + LEN);
    for reads_first in [false, true] {
        front.store("object", &object(1, LEN));
        let client = setup.builder(&front.url(), Auto).part_size(UPLOAD_PART as u64).build().unwrap();
        if reads_first {
            setup.assert_carried(client.get(OBJECT).await.unwrap().report(), LEN);
        }
        assert_fell_back(client.put(OBJECT, content.clone()).await.unwrap().report(), content.len(), "");
        assert!(front.stored("object") == content);
        client.idle().await;
    }
    for prepare in front.requests_to(PREPARE) {
        assert!(!prepare.header("x-amz-rdma-target").unwrap().starts_with("/test/object?"), "{prepare:?}");
    }
    let listing = wire::ask(front.server.address(), "GET /test?list-type=2", &Vec::new(), b"").body.bytes();
    assert_eq!(String::from_utf8_lossy(&listing).matches("<Key>").count(), 1, "the probe left an object");
    assert_eq!(front.server.open_uploads(), 0);
}

/// Its HEAD of the scratch key is refused whether or not the part became an object.
async fn a_writer_that_may_not_read_sends_no_part_on_trust(setup: Setup) {
    let front = Front::scripted(setup, |passing| match &*passing.request.method {
        "HEAD" => passing.peer.reply(403, &[], ""),
        _ => passing.pass(),
    });
    let content = object(2, UPLOAD_PART + LEN);
    let client = setup.builder(&front.url(), Auto).part_size(UPLOAD_PART as u64).build().unwrap();
    assert_fell_back(client.put(OBJECT, content.clone()).await.unwrap().report(), content.len(), "cannot be checked");
    assert_eq!(front.requests_to(PREPARE).len(), 1);
}
