//! RDMA under a bandwidth ceiling, and to several endpoints.

use crate::setup::{OBJECT, PACKET_MAX_BYTES, Setup, packets_received};
use crate::support::content::{assert_same, object};
use futures_util::future::try_join_all;
use objring::TransportChoice::{Rdma, Tcp};
use std::time::{Duration, Instant};

with_a_device!([rc_v2]: the_ceiling_holds_by_the_devices_counter, a_session_stays_with_its_endpoint);

const PIECE: usize = 128 << 10;
const PIECES: usize = 12;

async fn the_ceiling_holds_by_the_devices_counter(setup: Setup) {
    const RATE: usize = 256 << 10;
    let (server, content) = (setup.server(), object(1, PIECES * PIECE));
    let builder = setup.builder(&server.endpoint_url(), Rdma).part_size(PIECE as u64).max_bandwidth(RATE as u64);
    // Shorter than the last piece's wait for its turn.
    let client = builder.stall_timeout(Duration::from_secs(4)).build().unwrap();
    setup.client(&server.endpoint_url(), Tcp).put(OBJECT, content.clone()).await.unwrap();
    // So that no probe is timed.
    client.put("s3://test/first", "first").await.unwrap();
    client.get("s3://test/first").await.unwrap();

    let pieces =
        (0..PIECES).map(|index| client.put(format!("s3://test/{index}"), content.slice(..PIECE)).into_future());
    assert_at(RATE, async { try_join_all(pieces).await.unwrap() }).await;
    assert_at(RATE, async { assert_same(client.get(OBJECT).await.unwrap().bytes(), &content) }).await;
    assert_eq!(client.snapshot().retries, 0);
}

/// Checks the rate from the start of `work` until its last piece has crossed the device.
async fn assert_at(rate: usize, work: impl Future) {
    let at_start = packets_received().await;
    let (started, mut samples) = (Instant::now(), Vec::new());
    let mut sample =
        async || samples.push(((packets_received().await - at_start) * PACKET_MAX_BYTES, started.elapsed()));
    let sampling = async {
        loop {
            sample().await;
        }
    };
    tokio::select! { _ = work => {}, () = sampling => {} }
    sample().await;
    // Acknowledgements are counted too, so the packets tell the time and not the bytes.
    let total = samples.last().unwrap().0;
    let (_, time) = samples.iter().find(|(bytes, _)| *bytes >= total - PIECE / 2).unwrap();
    let share = (PIECES * PIECE) as f64 / time.as_secs_f64() / rate as f64;
    println!("{share:.3} of the ceiling");
    // A busy machine can only lower the rate.
    assert!(total >= PIECES * PIECE && (0.7..=1.1).contains(&share));
}

async fn a_session_stays_with_its_endpoint(setup: Setup) {
    let (servers, content) = ([setup.server(), setup.server()], object(1, 9 * PIECE));
    for server in &servers {
        setup.client(&server.endpoint_url(), Tcp).put(OBJECT, content.clone()).await.unwrap();
    }
    let urls = servers.each_ref().map(|server| server.endpoint_url()).join(",");
    let client = setup.builder(&urls, Rdma).part_size(PIECE as u64).max_attempts(1).build().unwrap();
    let got = client.get(OBJECT).await.unwrap();
    assert_same(got.bytes(), &content);
    setup.assert_carried(got.report(), content.len());
    assert!(client.snapshot().endpoints.iter().all(|endpoint| endpoint.requests >= 4));
}
