//! What the benchmarks against the built-in server share.

use futures_util::future::join_all;
use objring::{Buffer, Client, ClientBuilder};
use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

pub const RUNS: usize = 5;
pub const SMALL: &str = "s3://test/small";
pub const LARGE: &str = "s3://test/large";
pub const LARGE_BYTES: usize = 1 << 30;

/// The milliseconds that each of `gets` small reads takes.
pub async fn latencies(client: &Client, callers: usize, gets: usize) -> Figure {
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
pub struct Figure(pub Vec<f64>);

impl Figure {
    pub fn quantile(&self, quantile: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * quantile).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Run by run.
    pub fn over(&self, other: &Figure) -> Figure {
        Figure(self.0.iter().zip(&other.0).map(|(one, other)| one / other).collect())
    }

    fn line(&self, name: &str) -> String {
        format!("  {name:<20}{:>8.2}  ({:.2} to {:.2})", self.median(), self.quantile(0.0), self.quantile(1.0))
    }

    pub fn print(&self, name: &str) {
        println!("{}", self.line(name));
    }

    pub fn judge(&self, name: &str, target: &str, holds: impl Fn(f64) -> bool) {
        println!("{}  target {target}: {}", self.line(name), if holds(self.median()) { "met" } else { "MISSED" });
    }
}

/// `objring serve`, holding the small object.
pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    pub async fn start(options: &str) -> Server {
        let mut command = Command::new(env!("CARGO_BIN_EXE_objring"));
        let always = "serve --listen 127.0.0.1:0 --no-sign-request --exit-with-parent";
        let rate = (!options.contains("--connection-rate")).then_some("--connection-rate=90000000");
        command.env_clear().args(always.split(' ')).args(rate).args(options.split(' ')).stdout(Stdio::piped());
        let mut server = Server { process: command.spawn().unwrap(), url: String::new() };
        server.url = BufReader::new(server.process.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        server.client().build().unwrap().put(SMALL, vec![7; 4096]).await.unwrap();
        server
    }

    pub fn client(&self) -> ClientBuilder {
        Client::builder().endpoint(&self.url).credentials(objring::Credentials::new("key", "secret"))
    }

    /// Returns a buffer for it, whose pages have been touched.
    pub async fn store_large(&self) -> Buffer {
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
