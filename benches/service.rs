//! What a storage service sees, against the built-in server: `cargo bench --bench service`.
//!
//! An argument picks the sections whose names contain it: `readers`, `first`, `tenants` or `link`.

mod support;

use futures_util::StreamExt;
use futures_util::future::join_all;
use objring::{Client, Credentials};
use std::process::Command;
use std::time::{Duration, Instant};
use support::{Figure, LARGE, RUNS, SMALL, Server, latencies};
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("Medians of {RUNS} runs in turns (lowest to highest).");
    if "readers".contains(&filter) {
        small_beside_slow_readers().await;
    }
    if "first".contains(&filter) {
        first_byte().await;
    }
    if "tenants".contains(&filter) {
        beside_a_troubled_tenant().await;
        building_tenants();
    }
    if "link".contains(&filter) {
        slow_link();
    }
}

/// Runs `measured` once `background`, which never ends, has had a second to get going.
async fn beside<T>(background: impl Future, measured: impl Future<Output = T>) -> T {
    tokio::select! {
        _ = background => panic!("the load has ended"),
        output = async { sleep(Duration::from_secs(1)).await; measured.await } => output,
    }
}

async fn small_beside_slow_readers() {
    println!("\nGETs of 4 KiB beside 200 readers of 64 KiB every 200 ms, in 256 MiB, 5ms to the first byte");
    let server = Server::start("--first-byte 5ms").await;
    server.store_large().await;
    let [mut idle, mut loaded] = [(); 2].map(|()| Figure::default());
    for _ in 0..RUNS {
        let client = server.client().memory_limit(256 << 20).build().unwrap();
        let read = async |nth: u32| {
            sleep(Duration::from_millis(1) * nth).await;
            let (mut reader, mut piece) = (client.get(LARGE).reader().await.unwrap(), vec![0; 64 << 10]);
            while reader.read_exact(&mut piece).await.unwrap() > 0 {
                sleep(Duration::from_millis(200)).await;
            }
        };
        idle.0.push(latencies(&client, 4, 600).await.median());
        loaded.0.push(beside(join_all((0..200).map(read)), latencies(&client, 4, 600)).await.median());
    }
    idle.print("p50 idle, ms");
    loaded.over(&idle).judge("times that", "at most 1.1", |ratio| ratio <= 1.1);
}

async fn first_byte() {
    println!("\nThe first byte of a reader of 1 GiB, 30ms to the first byte, on connections of 10 MB/s");
    let server = Server::start("--first-byte 30ms --connection-rate 10000000").await;
    server.store_large().await;
    let [mut small, mut first] = [(); 2].map(|()| Figure::default());
    for _ in 0..RUNS {
        let client = server.client().build().unwrap();
        small.0.push(latencies(&client, 1, 3).await.median());
        let started = Instant::now();
        client.get(LARGE).reader().await.unwrap().read_u8().await.unwrap();
        first.0.push(started.elapsed().as_secs_f64() * 1e3);
    }
    first.print("ms");
    first.over(&small).judge("round trips", "under 1.5", |trips| trips < 1.5);
}

async fn beside_a_troubled_tenant() {
    println!("\nThe rate of 128 callers beside another tenant's 3,000, 5ms to the first byte");
    let (healthy, throttling) = (Server::start("--first-byte 5ms").await, Server::start("--request-rate 20").await);
    let [mut alone, mut throttled, mut stuck] = [(); 3].map(|()| Figure::default());
    let rate = async |client: &Client| {
        let started = Instant::now();
        latencies(client, 128, 10_000).await;
        10.0 / started.elapsed().as_secs_f64()
    };
    let load = async |client: Client| {
        futures_util::stream::repeat_with(|| client.get(SMALL).into_future()).buffer_unordered(3000).count().await
    };
    for _ in 0..RUNS {
        let client = healthy.client().build().unwrap();
        alone.0.push(rate(&client).await);
        throttled.0.push(beside(load(throttling.client().share_with(&client).build().unwrap()), rate(&client)).await);
        let slow = healthy.client().share_with(&client).credentials_provider(|| {
            std::thread::sleep(Duration::from_secs(10));
            Ok(Credentials::new("key", "secret"))
        });
        stuck.0.push(beside(load(slow.build().unwrap()), rate(&client)).await);
    }
    alone.print("alone, thousands/s");
    throttled.over(&alone).judge("if it is throttled", "at least 0.8", |share| share >= 0.8);
    stuck.over(&alone).judge("if its keys are late", "at least 0.8", |share| share >= 0.8);
}

fn building_tenants() {
    println!("\nBuilding a client for an https endpoint, in µs");
    let builder = Client::builder().endpoint("https://127.0.0.1:9").credentials(Credentials::new("key", "secret"));
    let micros_each = |builder: objring::ClientBuilder, count: u32| {
        let started = Instant::now();
        (0..count).for_each(|_| drop(builder.clone().build().unwrap()));
        (started.elapsed() / count).as_secs_f64() * 1e6
    };
    let (owner, [mut own, mut shared]) = (builder.clone().build().unwrap(), [(); 2].map(|()| Figure::default()));
    for _ in 0..RUNS {
        own.0.push(micros_each(builder.clone(), 10));
        shared.0.push(micros_each(builder.clone().share_with(&owner), 1000));
    }
    shared.print("a tenant");
    own.over(&shared).judge("times less", "at least 100", |ratio| ratio >= 100.0);
}

fn slow_link() {
    println!("\n`cp -r` of 300 files of 200 kB over 10 Mbit/s with a queue of 100 ms, over their bytes' time, once");
    for direction in ["up", "down"] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/slow-link");
        let output = Command::new(script).args([env!("CARGO_BIN_EXE_objring"), direction]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let ratio = String::from_utf8(output.stdout).unwrap().trim().parse().unwrap();
        Figure(vec![ratio]).judge(direction, "at most 1.15", |ratio| ratio <= 1.15);
    }
}
