//! Self-tuning, hedging and fairness, against the built-in server as it imitates S3: `cargo bench --bench latency`.
//!
//! An argument picks the sections whose names contain it: `large`, `small`, `hedging` or `mixed`.

mod support;

use objring::{Client, ClientBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::cell::{Cell, RefCell};
use std::time::Instant;
use support::{Figure, LARGE, LARGE_BYTES, RUNS, SMALL, Server, latencies};

const SMALL_GETS: usize = 20_000;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("Medians of {RUNS} runs in turns (lowest to highest). Every connection carries at most 90 MB/s.");
    for first_byte in ["1ms", "30ms"].into_iter().filter(|_| "large".contains(&filter)) {
        one_large_object(first_byte).await;
    }
    if "small".contains(&filter) {
        many_small_objects("1ms", &[32, 64, 256, 1024]).await;
        many_small_objects("30ms", &[512, 1024, 2048]).await;
    }
    if "hedging".contains(&filter) {
        slow_replies().await;
    }
    if "mixed".contains(&filter) {
        small_beside_large().await;
    }
}

async fn one_large_object(first_byte: &str) {
    println!("\nOne object of 1 GiB, {first_byte} to the first byte, in GB/s");
    let server = Server::start(&format!("--first-byte {first_byte}")).await;
    let buffer = RefCell::new(Some(server.store_large().await));
    against_fixed_windows(&server, &[16, 32, 64, 128], async |client| {
        buffer.replace(Some(client.get(LARGE).fill(buffer.take().unwrap()).await.unwrap().into_buffer()));
        LARGE_BYTES as f64 / 1e9
    })
    .await;
}

async fn many_small_objects(first_byte: &str, windows: &[usize]) {
    println!("\n{SMALL_GETS} objects of 4 KiB, {first_byte} to the first byte, in thousands a second");
    let server = Server::start(&format!("--first-byte {first_byte}")).await;
    against_fixed_windows(&server, windows, async |client| {
        let mut results = client.get_many(std::iter::repeat_n(SMALL, SMALL_GETS));
        while let Some(result) = results.next().await {
            result.unwrap();
        }
        SMALL_GETS as f64 / 1e3
    })
    .await;
}

/// `work` returns how much it did. Every run has a new client, so finding the window is part of the time.
async fn against_fixed_windows(server: &Server, windows: &[usize], work: impl AsyncFn(&Client) -> f64) {
    let fixed = windows.iter().map(|&size| server.client().concurrency(size).connections(size));
    let settings: Vec<ClientBuilder> = fixed.chain([server.client()]).collect();
    let (mut rates, mut sockets) = (vec![Figure::default(); settings.len()], Figure::default());
    for _ in 0..RUNS {
        for (index, setting) in settings.iter().enumerate() {
            let (client, started) = (setting.clone().build().unwrap(), Instant::now());
            rates[index].0.push(work(&client).await / started.elapsed().as_secs_f64());
            sockets.0.extend((index == windows.len()).then(|| client.snapshot().connections_peak as f64));
        }
    }
    let tuned = rates.pop().unwrap();
    windows.iter().zip(&rates).for_each(|(size, rate)| rate.print(&format!("{size} connections")));
    tuned.print("no settings");
    sockets.print("  its sockets");
    let best = rates.iter().max_by(|one, other| one.median().total_cmp(&other.median())).unwrap();
    tuned.over(best).judge("share of the best", "at least 0.9", |share| share >= 0.9);
}

async fn slow_replies() {
    const GETS: usize = 8000;
    println!("\n{GETS} GETs from 256 callers, 30ms to the first byte, 1 reply in 200 a second late");
    let server = Server::start("--first-byte 30ms --slow-share 0.005 --slow-delay 1s").await;
    let [mut hedged, mut plain, mut extra] = [(); 3].map(|()| Figure::default());
    for _ in 0..RUNS {
        for (hedging, figure) in [(true, &mut hedged), (false, &mut plain)] {
            let client = server.client().hedging(hedging).build().unwrap();
            figure.0.push(latencies(&client, 256, GETS).await.quantile(0.999));
            extra.0.extend(hedging.then(|| 100.0 * client.snapshot().hedges as f64 / GETS as f64));
        }
    }
    plain.print("p99.9 unhedged, ms");
    hedged.print("p99.9 hedged, ms");
    plain.over(&hedged).judge("times lower", "at least 5", |ratio| ratio >= 5.0);
    extra.judge("more requests, %", "at most 5", |percent| percent <= 5.0);
}

async fn small_beside_large() {
    println!("\nGETs of 4 KiB while the same client reads 1 GiB over and over, 5ms to the first byte");
    let server = Server::start("--first-byte 5ms").await;
    let mut buffer = server.store_large().await;
    let [mut idle, mut loaded, mut rate] = [(); 3].map(|()| Figure::default());
    for _ in 0..RUNS {
        let (client, done) = (server.client().build().unwrap(), Cell::new(false));
        idle.0.push(latencies(&client, 4, 600).await.quantile(0.99));
        let started = Instant::now();
        let large = async {
            let (mut buffer, mut bytes) = (buffer, 0);
            while !done.get() {
                buffer = client.get(LARGE).fill(buffer).await.unwrap().into_buffer();
                bytes += LARGE_BYTES;
            }
            rate.0.push(bytes as f64 / 1e9 / started.elapsed().as_secs_f64());
            buffer
        };
        let small = async {
            loaded.0.push(latencies(&client, 4, 600).await.quantile(0.99));
            done.set(true);
        };
        (buffer, ()) = tokio::join!(large, small);
    }
    idle.print("p99 idle, ms");
    loaded.print("p99 beside it, ms");
    rate.print("the download, GB/s");
    loaded.over(&idle).judge("times the idle p99", "at most 2", |ratio| ratio <= 2.0);
}
