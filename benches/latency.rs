//! Self-tuning, hedging and fairness, against the built-in server as it imitates S3: `cargo bench --bench latency`.
//!
//! An argument picks the sections whose names contain it: `large`, `small`, `hedging` or `mixed`.

use futures_util::future::join_all;
use objring::{Buffer, Client, ClientBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

const RUNS: usize = 5;
const SMALL: &str = "s3://test/small";
const LARGE: &str = "s3://test/large";
const LARGE_BYTES: usize = 1 << 30;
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

/// The milliseconds that each of `gets` small reads takes.
async fn latencies(client: &Client, callers: usize, gets: usize) -> Figure {
    let (begun, times) = (Cell::new(0), RefCell::new(Vec::new()));
    let caller = async |_| {
        while begun.replace(begun.get() + 1) < gets {
            let started = Instant::now();
            client.get(SMALL).await.unwrap();
            times.borrow_mut().push(started.elapsed().as_secs_f64() * 1e3);
        }
    };
    join_all((0..callers).map(&caller)).await;
    Figure(times.into_inner())
}

#[derive(Clone, Default)]
struct Figure(Vec<f64>);

impl Figure {
    fn quantile(&self, quantile: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * quantile).round() as usize]
    }

    fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Run by run.
    fn over(&self, other: &Figure) -> Figure {
        Figure(self.0.iter().zip(&other.0).map(|(one, other)| one / other).collect())
    }

    fn line(&self, name: &str) -> String {
        format!("  {name:<20}{:>8.2}  ({:.2} to {:.2})", self.median(), self.quantile(0.0), self.quantile(1.0))
    }

    fn print(&self, name: &str) {
        println!("{}", self.line(name));
    }

    fn judge(&self, name: &str, target: &str, holds: impl Fn(f64) -> bool) {
        println!("{}  target {target}: {}", self.line(name), if holds(self.median()) { "met" } else { "MISSED" });
    }
}

/// `objring serve`, holding the small object.
struct Server {
    process: Child,
    url: String,
}

impl Server {
    async fn start(options: &str) -> Server {
        let mut command = Command::new(env!("CARGO_BIN_EXE_objring"));
        let always = "serve --listen 127.0.0.1:0 --no-sign-request --exit-with-parent --connection-rate 90000000";
        command.env_clear().args(always.split(' ')).args(options.split(' ')).stdout(Stdio::piped());
        let mut server = Server { process: command.spawn().unwrap(), url: String::new() };
        server.url = BufReader::new(server.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        server.client().build().unwrap().put(SMALL, vec![7; 4096]).await.unwrap();
        server
    }

    fn client(&self) -> ClientBuilder {
        Client::builder().endpoint(&self.url).credentials(objring::Credentials::new("key", "secret"))
    }

    /// Returns a buffer for it, whose pages have been touched.
    async fn store_large(&self) -> Buffer {
        let mebibyte = bytes::Bytes::from(vec![7; 1 << 20]);
        self.client().build().unwrap().put(LARGE, vec![mebibyte; LARGE_BYTES >> 20]).await.unwrap();
        let mut buffer = Buffer::new(LARGE_BYTES);
        buffer.fill(1);
        buffer
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
