//! Many transfers at once, against a server in another process.

use crate::program::Listening;
use crate::support::content::{assert_same, object};
use crate::support::{self, assert_at_rest, eventually, on_both_drivers};
use bytes::Bytes;
use objring::{Buffer, Client, Driver};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

on_both_drivers!(
    #[ignore = "heavy: run with --profile bench"]
    ten_thousand_sockets_work_at_once_on_one_ring_thread,
    #[ignore = "heavy: run with --profile bench"]
    a_million_transfers_from_tokio_tasks_finish,
    #[ignore = "heavy: run with --profile bench"]
    four_threads_share_one_connection,
);

const OBJECTS: usize = 1000;

async fn store_objects(client: &Client) -> Arc<Vec<Bytes>> {
    let objects: Vec<Bytes> = (0..OBJECTS).map(|index| object(index as u64, 1 + index * 13)).collect();
    for (index, bytes) in objects.iter().enumerate() {
        client.put(("test", index.to_string()), bytes.clone()).await.unwrap();
    }
    Arc::new(objects)
}

/// Starts `count` tasks, each of which reads one object and checks every byte.
fn start_reads(client: &Client, objects: &Arc<Vec<Bytes>>, count: usize) -> JoinSet<()> {
    let read = |index: usize| {
        let (client, objects) = (client.clone(), Arc::clone(objects));
        async move {
            let read = client.get(("test", (index % OBJECTS).to_string())).await.unwrap();
            assert_same(read.bytes(), &objects[index % OBJECTS]);
        }
    };
    (0..count).map(read).collect()
}

async fn ten_thousand_sockets_work_at_once_on_one_ring_thread(driver: Driver) {
    const SOCKETS: usize = 10_000;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    assert!(maximum.is_none_or(|files| files > 10_500), "this needs `ulimit -Hn` above 10,500");
    let server = Listening::server(driver);
    let objects = store_objects(&support::builder(&server.url, driver).build().unwrap()).await;
    let patient = support::builder(&server.url, driver).connect_timeout(Duration::from_secs(120));
    let client = patient.stall_timeout(Duration::from_secs(120)).threads(1).concurrency(SOCKETS).build().unwrap();

    // With the server stopped, nothing finishes. The first round opens the sockets, and the second finds them open.
    for _ in 0..2 {
        server.signal(Signal::STOP);
        tokio::time::sleep(Duration::from_millis(100)).await;
        let reads = start_reads(&client, &objects, SOCKETS);
        eventually("every transfer has a socket of its own", || {
            let now = client.snapshot();
            now.connections - now.connections_idle == SOCKETS && now.rings[0].operations >= SOCKETS
        })
        .await;
        server.signal(Signal::CONT);
        assert_eq!(reads.join_all().await.len(), SOCKETS);
    }
    assert_eq!((client.snapshot().connections_peak, client.rings().len()), (SOCKETS, 1));
    assert_at_rest(&client).await;
}

async fn a_million_transfers_from_tokio_tasks_finish(driver: Driver) {
    let server = Listening::server(driver);
    let client = support::builder(&server.url, driver).build().unwrap();
    let objects = store_objects(&client).await;

    server.signal(Signal::STOP);
    tokio::time::sleep(Duration::from_millis(100)).await;
    let reads = start_reads(&client, &objects, 1_000_000);
    eventually("all are submitted, and few admitted", || {
        let now = client.snapshot();
        now.calls_active <= 2048 && now.calls_waiting + now.calls_active == 1_000_000
    })
    .await;
    server.signal(Signal::CONT);
    assert_eq!(reads.join_all().await.len(), 1_000_000);
    assert!(client.snapshot().connections_peak <= 1024);
    assert_at_rest(&client).await;
}

async fn four_threads_share_one_connection(driver: Driver) {
    let server = Listening::server(driver);
    let client = support::builder(&server.url, driver).threads(4).connections(1).part_size(64 << 10).build().unwrap();
    let (objects, large) = (store_objects(&client).await, object(7, 11 << 20));
    client.put("s3://test/large", large.clone()).await.unwrap();

    let reads = start_reads(&client, &objects, 3000);
    assert_same(client.get("s3://test/large").fill(Buffer::new(11 << 20)).await.unwrap().bytes(), &large);
    assert_eq!(reads.join_all().await.len(), 3000);
    assert_eq!(client.snapshot().connections_peak, 1);
    assert_at_rest(&client).await;
}
