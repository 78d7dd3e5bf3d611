//! A NIC that fails is set aside, its parts go to the other, and it is tried again.

use crate::network::{counters, run};
use crate::prelude::*;

in_a_network!(
    a_download_survives_a_link_that_goes_down_half_way,
    an_upload_survives_a_link_that_is_switched_off_half_way,
    a_nic_that_has_a_link_and_loses_every_packet_is_set_aside,
    a_nic_that_is_down_from_the_start_costs_no_attempt,
    a_put_that_was_moved_does_not_land_when_the_link_returns,
);

/// Longer than the tests' own limit, so that only the loss of the link can end a wait.
const NEVER: Duration = Duration::from_secs(3600);

fn slow_client(network: &Network, bucket: &Bucket) -> objring::ClientBuilder {
    DATA.iter().for_each(|link| network.shape(link, 100));
    bucket.builder().nics(BOTH).part_size(512 << 10).stall_timeout(NEVER).call_timeout(Duration::from_secs(60))
}

#[track_caller]
fn assert_second_set_aside(client: &Client) {
    let nics = client.snapshot().nics;
    assert!(!nics[0].set_aside && nics[1].set_aside && nics[1].failures > 0, "{nics:?}");
}

async fn a_download_survives_a_link_that_goes_down_half_way(network: Network) {
    const LEN: usize = 20 * MIB;
    let bucket = network.bucket().holding(LEN);
    let client = slow_client(&network, &bucket).build().unwrap();
    let cut = async {
        eventually("half has arrived", || DATA.iter().all(|link| counters(link).0 > LEN / 5)).await;
        network.at_the_server("ip link set data2 down");
    };
    let (report, ()) = tokio::join!(read(&client, LEN), cut);
    assert!(report.retry_reasons().iter().any(|reason| reason.contains("the link of data2 went down")), "{report:?}");
    assert_second_set_aside(&client);

    network.at_the_server("ip link set data2 up");
    await_return(&client, |now| now.nics[1].clone()).await;
    let before = counters(DATA[1]).0;
    read(&client, LEN).await;
    assert!(counters(DATA[1]).0 - before > LEN / 5);
    assert_at_rest(&client).await;
}

async fn an_upload_survives_a_link_that_is_switched_off_half_way(network: Network) {
    const LEN: usize = 4 * UPLOAD_PART;
    let bucket = network.bucket();
    let client = slow_client(&network, &bucket).build().unwrap();
    let cut = async {
        eventually("half has left", || DATA.iter().all(|link| counters(link).1 > LEN / 5)).await;
        run("ip link set data2 down");
    };
    let (report, ()) = tokio::join!(write(&client, &bucket, LEN), cut);
    assert!(report.retries() > 0, "{report:?}");
    assert_second_set_aside(&client);
    assert_eq!(bucket.open_uploads(), 0);
}

async fn a_nic_that_has_a_link_and_loses_every_packet_is_set_aside(network: Network) {
    const LEN: usize = 12 * MIB;
    let (bucket, patience) = (network.bucket().holding(LEN), Duration::from_millis(1500));
    let client = slow_client(&network, &bucket).stall_timeout(patience).connect_timeout(patience).build().unwrap();
    let cut = async {
        eventually("half has arrived", || counters(DATA[1]).0 > LEN / 5).await;
        network.at_the_server("ip route add blackhole 10.9.2.2");
    };
    tokio::join!(read(&client, LEN), cut);
    assert!(client.snapshot().nics[1].set_aside);
}

async fn a_nic_that_is_down_from_the_start_costs_no_attempt(network: Network) {
    let bucket = network.bucket().holding(MIB);
    run("ip link set data2 down");
    let client = bucket.builder().nics(BOTH).max_attempts(1).connect_timeout(NEVER).build().unwrap();
    read(&client, MIB).await;
    assert_second_set_aside(&client);
    run("ip link set data1 down");
    let error = client.get(OBJECT).timeout(Duration::from_secs(30)).await.unwrap_err();
    assert!(error.to_string().contains("link") && error.to_string().contains("data"), "{error}");
    assert!(counters(CONTROL).0 < MIB / 16);
}

async fn a_put_that_was_moved_does_not_land_when_the_link_returns(network: Network) {
    let bucket = network.bucket().holding(MIB);
    let client = slow_client(&network, &bucket).part_size(PART as u64).build().unwrap();
    // This leaves connections on both NICs, and calls take the NICs' threads in turn.
    read(&client, MIB).await;
    network.at_the_server("ip link set data2 down");
    for _ in DATA {
        client.put("s3://bucket/key", "old").await.unwrap();
    }
    assert_second_set_aside(&client);
    let sockets = std::fs::read_to_string("/proc/thread-self/net/tcp").unwrap();
    // A socket that was closed in good order has only its FIN to send.
    let queued = |line: &str| u32::from_str_radix(&line.split_whitespace().nth(4).unwrap()[..8], 16).unwrap();
    let unsent: Vec<&str> = sockets.lines().skip(1).filter(|line| queued(line) > 1).collect();
    assert!(unsent.is_empty(), "the kernel would still deliver {unsent:?}");
}
