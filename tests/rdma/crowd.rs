//! RDMA and TCP share one loop, which sleeps while it waits for both.

use crate::front::Front;
use crate::setup::{OBJECT, RDMA_MIN_BYTES, Setup};
use crate::support::bucket::Gate;
use crate::support::content::{assert_same, object};
use crate::support::{assert_at_rest, eventually};
use objring::{Client, Report, TransportChoice};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use tokio::time::sleep;

with_a_device!([rc_v2, rc_v3]: one_ring_finishes_a_thousand_mixed_transfers, a_waiting_ring_uses_no_cpu);

/// In a second. An emulated processor can take 25 ms for the timers alone, and a ring that spins takes it all.
const IDLE_CPU_MAX: Duration = Duration::from_millis(100);

/// One in five is large enough for RDMA.
fn len_of(number: usize) -> usize {
    if number.is_multiple_of(5) { RDMA_MIN_BYTES + number } else { 1 + number }
}

/// Odd numbers upload, and even ones read the start of [`OBJECT`].
async fn transfer(client: Client, number: usize) -> Report {
    let len = len_of(number);
    if number % 2 == 1 {
        return client.put(format!("s3://test/{number}"), object(number as u64, len)).await.unwrap().report().clone();
    }
    let got = client.get(OBJECT).range(0..len as u64).await.unwrap();
    assert_same(got.bytes(), &object(0, len));
    got.report().clone()
}

async fn finish(setup: Setup, transfers: Vec<tokio::task::JoinHandle<Report>>) {
    for (number, transfer) in transfers.into_iter().enumerate() {
        match (transfer.await.unwrap(), len_of(number)) {
            (report, len) if len >= RDMA_MIN_BYTES => setup.assert_carried(&report, len),
            (report, len) => assert_eq!((report.tcp_bytes(), report.rdma_bytes()), (len as u64, 0)),
        }
    }
}

async fn one_ring_finishes_a_thousand_mixed_transfers(setup: Setup) {
    let server = setup.server();
    let client = setup.builder(&server.endpoint_url(), TransportChoice::Auto).threads(1).build().unwrap();
    client.put(OBJECT, object(0, 2 * RDMA_MIN_BYTES)).await.unwrap();
    finish(setup, (0..1000).map(|number| tokio::spawn(transfer(client.clone(), number))).collect()).await;
    assert_eq!(client.snapshot().rings.len(), 1);
    assert_at_rest(&client).await;

    let plain = setup.client(&server.endpoint_url(), TransportChoice::Tcp);
    for number in (5..1000).step_by(10) {
        let stored = plain.get(format!("s3://test/{number}")).await.unwrap();
        assert_same(stored.bytes(), &object(number as u64, len_of(number)));
    }
}

async fn a_waiting_ring_uses_no_cpu(setup: Setup) {
    const TRANSFERS: usize = 20;
    let ((gate, held_at), state) = (Gate::pair(), Arc::new((AtomicBool::new(false), AtomicUsize::new(0))));
    let shared = Arc::clone(&state);
    let front = Front::scripted(setup, move |passing| {
        let is_data = passing.moves_bytes() || matches!(passing.request.method.as_str(), "GET" | "PUT");
        if is_data && shared.0.load(SeqCst) {
            shared.1.fetch_add(1, SeqCst);
            held_at.wait();
        }
        passing.pass()
    });
    let builder = setup.builder(&front.url(), TransportChoice::Auto);
    let client = builder.threads(1).concurrency(TRANSFERS).connections(TRANSFERS).build().unwrap();
    client.put(OBJECT, object(0, 2 * RDMA_MIN_BYTES)).await.unwrap();
    client.get(OBJECT).await.unwrap();

    state.0.store(true, SeqCst);
    let transfers = (0..TRANSFERS).map(|number| tokio::spawn(transfer(client.clone(), number))).collect();
    eventually("every transfer waits for the server", || state.1.load(SeqCst) == TRANSFERS).await;
    // An rc-v2 upload still writes after it has sent READY, for as long as the machine takes.
    let mut used = Duration::MAX;
    for _ in 0..5 {
        let before = client.snapshot().rings[0].busy;
        sleep(Duration::from_secs(1)).await;
        used = client.snapshot().rings[0].busy - before;
        if used < IDLE_CPU_MAX {
            break;
        }
    }
    gate.open();
    assert!(used < IDLE_CPU_MAX, "the ring used {used:?} in its fifth second of waiting");
    finish(setup, transfers).await;
}
