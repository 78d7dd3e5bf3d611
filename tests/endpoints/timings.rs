//! A delay shows in the phase that it belongs to, and a snapshot shows the queues.

use crate::stand_ins::{DeadPort, OBJECT, assert_hello, hello};
use crate::support::scripted::{Scripted, head};
use crate::support::tls::{Authority, Manner, https_url};
use crate::support::{builder, credentials, eventually, on_both_drivers};
use futures_util::future::{join, join_all};
use objring::{ClientBuilder, Driver, Report};
use std::sync::{Arc, RwLock};
use std::thread::sleep;
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(300);

on_both_drivers!(
    delays_before_the_request_are_told_apart,
    a_slow_head_and_a_slow_body_are_told_apart,
    a_retry_has_its_wait_and_its_reason,
    a_full_pool_shows_as_admission,
    a_snapshot_shows_queues_latencies_and_throttling,
);

async fn report_of(builder: ClientBuilder) -> Report {
    builder.build().unwrap().get(OBJECT).await.unwrap().report().clone()
}

/// The phase holds the delay, and no time is counted twice.
#[track_caller]
fn assert_delayed(report: &Report, phase: &str) {
    let time = report.timings();
    let phases = [
        ("admission", time.admission),
        ("credentials", time.credentials),
        ("dns", time.dns),
        ("connect", time.connect),
        ("tls", time.tls),
        ("first_byte", time.first_byte),
        ("body", time.body),
        ("backoff", time.backoff),
    ];
    assert!(phases.iter().any(|&(name, spent)| name == phase && spent >= DELAY), "{phase}: {time:?}");
    assert!(phases.iter().map(|(_, spent)| spent).sum::<Duration>() <= time.total, "{time:?}");
}

async fn delays_before_the_request_are_told_apart(driver: Driver) {
    let (server, silent, authority) = (Scripted::start(hello), DeadPort::silent(), Authority::generate());
    let (live, dead) = (server.address(), silent.address);
    let slow_provider = builder(&server.url(), driver).credentials_provider(|| {
        sleep(2 * DELAY);
        Ok(credentials())
    });
    assert_delayed(&report_of(slow_provider).await, "credentials");
    let slow_lookup = builder("http://store.test", driver).resolver(move |_, _| {
        sleep(2 * DELAY);
        Ok(vec![live])
    });
    assert_delayed(&report_of(slow_lookup).await, "dns");
    let dead_first = builder("http://store.test", driver).resolver(move |_, _| Ok(vec![dead, live]));
    assert_delayed(&report_of(dead_first.connect_timeout(DELAY)).await, "connect");
    let secure = authority.serve(Manner { handshake_delay: DELAY, ..Manner::default() }, hello);
    assert_delayed(&report_of(builder(&https_url(&secure), driver).ca_bundle(authority.bundle())).await, "tls");
}

async fn a_slow_head_and_a_slow_body_are_told_apart(driver: Driver) {
    let slow_head = Scripted::start(|request, peer| {
        sleep(DELAY);
        hello(request, peer)
    });
    assert_delayed(&report_of(builder(&slow_head.url(), driver)).await, "first_byte");
    // The client's clock for the body starts only once it has been scheduled.
    let slow_body = Scripted::start(|_, peer| {
        peer.send(head(200, &[("Content-Length", "5")]) + "he")?;
        sleep(4 * DELAY);
        peer.send("llo")
    });
    assert_delayed(&report_of(builder(&slow_body.url(), driver)).await, "body");
}

async fn a_retry_has_its_wait_and_its_reason(driver: Driver) {
    let server = Scripted::start(|request, peer| match request.number {
        0 => peer.reply(503, &[("x-amz-retry-after", &DELAY.as_millis().to_string())], ""),
        1 => peer.refuse(500, "InternalError"),
        _ => hello(request, peer),
    });
    let report = report_of(builder(&server.url(), driver)).await;
    assert_delayed(&report, "backoff");
    assert_eq!((report.attempts(), report.peer(), report.request_id()), (3, Some(server.address()), Some("REQ-OK")));
    let [first, second] = report.retry_reasons() else { panic!("{report:?}") };
    assert!(first.contains("503") && second.contains("InternalError") && second.contains("REQ-1"), "{report:?}");
}

/// A server that answers nothing while the gate is locked for writing.
fn gated() -> (Scripted, Arc<RwLock<()>>) {
    let gate = Arc::new(RwLock::new(()));
    let shared = Arc::clone(&gate);
    let server = Scripted::start(move |request, peer| {
        drop(shared.read());
        if request.path() == "/bucket/throttled" { peer.refuse(503, "SlowDown") } else { hello(request, peer) }
    });
    (server, gate)
}

async fn a_full_pool_shows_as_admission(driver: Driver) {
    let (server, gate) = gated();
    let (client, closed) = (builder(&server.url(), driver).connections(1).build().unwrap(), gate.write());
    let open_late = async {
        eventually("one waits", || client.snapshot().requests_waiting == 1).await;
        tokio::time::sleep(DELAY).await;
        drop(closed);
    };
    let (reads, ()) = join(join_all([(); 2].map(|()| client.get(OBJECT).into_future())), open_late).await;
    let reports = reads.into_iter().map(|read| read.unwrap().report().clone());
    assert_delayed(&reports.max_by_key(|report| report.timings().admission).unwrap(), "admission");
}

async fn a_snapshot_shows_queues_latencies_and_throttling(driver: Driver) {
    const CALLS: usize = 1100;
    let (server, gate) = gated();
    let (client, closed) =
        (builder(&server.url(), driver).connections(4).max_attempts(1).build().unwrap(), gate.write());
    let look_then_open = async {
        eventually("all queue up", || {
            let now = client.snapshot();
            now.requests_active + now.requests_waiting + now.calls_waiting == CALLS && server.requests().len() == 4
        })
        .await;
        let now = client.snapshot();
        assert_eq!((now.requests_active, now.connections, now.connections_idle, now.window), (4, 4, 0, 4));
        assert_eq!((now.calls_active, now.calls_waiting), (1024, CALLS - 1024));
        tokio::time::sleep(DELAY).await;
        drop(closed);
    };
    join(join_all((0..CALLS).map(|_| assert_hello(&client))), look_then_open).await;
    client.get("s3://bucket/throttled").await.unwrap_err();

    let now = client.snapshot();
    assert_eq!((now.calls, now.failed_calls, now.throttled), (CALLS as u64 + 1, 1, 1));
    assert_eq!((now.window, now.window_limit), (2, 4));
    assert_eq!((now.call_latency.count(), now.first_byte_latency.count()), (CALLS as u64 + 1, CALLS as u64));
    assert!(now.call_latency.quantile(0.5) >= DELAY && now.first_byte_latency.quantile(1.0) >= DELAY, "{now:?}");
    assert!(now.rings.iter().all(|ring| !ring.busy.is_zero() && ring.busy < ring.age), "{now:?}");
}
