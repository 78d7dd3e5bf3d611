//! The habits of other projects' servers cost no stall and no fallback. `--nocapture` shows the times.

use crate::foreign;
use crate::front::Front;
use crate::setup::{OBJECT, Setup, assert_fell_back, device};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, assert_at_rest};
use crate::wire::{CANCEL, PREPARE, READY};
use objring::Client;
use objring::TransportChoice::{Auto, Rdma};
use objring_runtime::rdma::{Device, DeviceSettings};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

with_a_device!([rc_v2]:
    a_put_waits_for_no_retransmission,
    a_server_on_its_first_gid_is_met_in_that_family,
    a_gid_that_was_named_is_kept_and_the_mismatch_is_told,
);
with_a_device!([rc_v3]: a_server_that_hangs_up_is_answered);
with_a_device!([rc_v2, rc_v3]: the_built_in_server_meets_a_client_on_its_first_gid);

const LEN: usize = 20_000;
const ROUNDS: usize = 3;

/// Writes and reads an object by RDMA, and returns the time of each.
async fn go_both_ways(setup: Setup, client: &Client, len: usize) -> [Duration; 2] {
    let (content, started) = (object(1, len), Instant::now());
    setup.assert_carried(client.put(OBJECT, content.clone()).await.unwrap().report(), len);
    let written = started.elapsed();
    let got = client.get(OBJECT).await.unwrap();
    let read = started.elapsed() - written;
    setup.assert_carried(got.report(), len);
    assert_same(got.bytes(), &content);
    [written, read]
}

async fn print_times(setup: Setup, client: &Client, len: usize) {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(go_both_ways(setup, client, len).await);
    }
    let [put, get] = [0, 1].map(|which| times.iter().map(|pair| pair[which]).min().unwrap().as_millis());
    println!("{}, {len} bytes, best of {ROUNDS}: PUT {put} ms, GET {get} ms", setup.name);
}

async fn retransmissions() -> usize {
    // The kernel keeps a reading for 10 ms.
    tokio::time::sleep(Duration::from_millis(30)).await;
    let counter = std::fs::read_to_string("/sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err");
    counter.unwrap().trim().parse().unwrap()
}

async fn a_put_waits_for_no_retransmission(setup: Setup) {
    let front = foreign::connecting_on_ready(setup, device());
    let client = setup.client(&front.url(), Rdma);
    go_both_ways(setup, &client, LEN).await;
    print_times(setup, &client, MIB).await;
    let before = retransmissions().await;
    print_times(setup, &client, LEN).await;
    // A busy machine may cause one.
    assert!(retransmissions().await - before < ROUNDS, "each PUT was sent again by the NIC");
    assert_at_rest(&client).await;
}

async fn a_server_that_hangs_up_is_answered(setup: Setup) {
    let (front, stalls) = foreign::hanging_up(setup, device());
    let client = setup.client(&front.url(), Rdma);
    go_both_ways(setup, &client, LEN).await;
    print_times(setup, &client, MIB).await;
    assert_eq!(stalls.load(SeqCst), 0);
}

/// Index 0 is link-local, and a client would rather use IPv4.
fn on_its_first_gid(setup: Setup) -> Front {
    let device = Device::open(&DeviceSettings { gid_index: Some(0), ..DeviceSettings::default() });
    foreign::connecting_on_ready(setup, device.unwrap())
}

async fn a_server_on_its_first_gid_is_met_in_that_family(setup: Setup) {
    let front = on_its_first_gid(setup);
    let client = setup.builder(&front.url(), Rdma).max_attempts(1).build().unwrap();
    go_both_ways(setup, &client, LEN).await;
    assert_at_rest(&client).await;
    let [prepares, readies, cancels] = [PREPARE, READY, CANCEL].map(|path| front.requests_to(path).len());
    assert_eq!((prepares - readies, cancels), (1, 1), "only the first session is in vain");
}

async fn a_gid_that_was_named_is_kept_and_the_mismatch_is_told(setup: Setup) {
    let front = on_its_first_gid(setup);
    front.store("object", &object(1, LEN));
    let client = setup.builder(&front.url(), Auto).rdma_gid_index(1).build().unwrap();
    assert_fell_back(client.get(OBJECT).await.unwrap().report(), LEN, "another family");
    assert_eq!(front.requests_to(READY).len(), 0);
}

async fn the_built_in_server_meets_a_client_on_its_first_gid(setup: Setup) {
    let server = setup.server();
    let client = setup.builder(&server.endpoint_url(), Rdma).rdma_gid_index(0).max_attempts(1).build().unwrap();
    go_both_ways(setup, &client, LEN).await;
}
