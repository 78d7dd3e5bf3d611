//! How fast an object gets into GPU memory, beside what bounds that and what it replaces.
//!
//! The built-in server runs in this process, on loopback. Each figure is the median of runs that take turns.

#[allow(dead_code)]
#[path = "../../tests/support/content.rs"]
mod content;
#[path = "../../tests/support/gpu/mod.rs"]
mod gpu;

use bytes::Bytes;
use clap::Parser;
use gpu::vendor::Device;
use gpu::{Double, Library, Vendor};
use objring::server::{Server, ServerBuilder};
use objring::{BoxError, Buffer, Client, ClientBuilder, GpuBuffer, TransportChoice};
use std::process::ExitCode;
use std::time::Instant;

const OBJECT: &str = "s3://test/object";
const PACED_CONNECTIONS: usize = 8;
const PACED_BYTES_PER_SECOND: u64 = 90_000_000;

#[derive(Parser)]
struct Arguments {
    /// Measure the two test doubles, also with their copies slowed to the network's speed
    #[arg(long)]
    doubles: bool,
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u16).range(1..))]
    mebibytes: u16,
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Ring threads of the client, and of the server [default: half the CPUs, at most 8]
    #[arg(long)]
    threads: Option<usize>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy)]
enum Way {
    IntoHost,
    PinnedCopy,
    DownloadThenCopy,
    IntoGpu,
}

const WAYS: [(Way, &str); 4] = [
    (Way::IntoHost, "download into host memory"),
    (Way::PinnedCopy, "bare pinned copy"),
    (Way::DownloadThenCopy, "download, then copy"),
    (Way::IntoGpu, "download into GPU memory"),
];

struct Bench {
    client: Client,
    content: Bytes,
    runs: u8,
    device: Device,
    stream: usize,
    /// Each is away while a download has it. The host's is pinned, so it is never freed.
    host: &'static mut Option<Buffer>,
    on_gpu: Option<GpuBuffer>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = run(Arguments::parse()).await;
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(arguments: Arguments) -> Result<(), BoxError> {
    let threads = arguments.threads.unwrap_or((std::thread::available_parallelism()?.get() / 2).clamp(1, 8));
    let content = content::object(1, usize::from(arguments.mebibytes) << 20);
    let servers = Server::builder().threads(threads).storage_limit(3 * content.len() as u64);
    let clients = Client::builder().anonymous().transport(TransportChoice::Tcp).threads(threads);
    let (_server, client) = store(servers.clone(), clients.clone(), &content).await?;
    println!("{} MiB over TCP, {} runs, {threads} ring threads on each side", arguments.mebibytes, arguments.runs);

    if !arguments.doubles {
        let library = gpu::installed().map_err(|reason| format!("{reason}. Pass --doubles to measure without one."))?;
        let [host, _, _, ours] = Bench::new(&client, &content, arguments.runs, &library).await?.measure().await?;
        println!("  into GPU memory at {:.0}% of the rate into host memory (target: 90%)", 100.0 * host / ours);
        return Ok(());
    }
    // Bare loopback takes a core on each side, and a double copies on a third. A paced network leaves it one.
    let (servers, clients) = (servers.connection_rate(PACED_BYTES_PER_SECOND), clients.connections(PACED_CONNECTIONS));
    let (_server, paced) = store(servers, clients, &content).await?;
    let pacing = format!("{PACED_CONNECTIONS} connections of {} MB/s", PACED_BYTES_PER_SECOND / 1_000_000);
    for double in Vendor::BOTH.map(Double::new) {
        let mut bench = Bench::new(&client, &content, arguments.runs, &double).await?;
        bench.measure().await?;
        for (network, client) in [("bare loopback", &client), (&pacing, &paced)] {
            println!("  over {network}, with copies slowed to the same speed:");
            bench.client = client.clone();
            double.set("copy_rate", (content.len() as f64 / median(bench.repeat(Way::IntoHost).await?)) as i64);
            let [host, copy, _, ours] = bench.measure().await?;
            println!("  the download takes {:.2} times the slower of the two (target: 1.2)", ours / host.max(copy));
        }
    }
    Ok(())
}

/// Starts a server that holds the object.
async fn store(server: ServerBuilder, client: ClientBuilder, content: &Bytes) -> Result<(Server, Client), BoxError> {
    let server = server.start()?;
    let client = client.endpoint(server.endpoint_url()).build()?;
    client.put(OBJECT, content.clone()).await?;
    Ok((server, client))
}

fn median(mut seconds: Vec<f64>) -> f64 {
    seconds.sort_by(f64::total_cmp);
    seconds[seconds.len() / 2]
}

impl Bench {
    async fn new(client: &Client, content: &Bytes, runs: u8, library: &Library) -> Result<Bench, BoxError> {
        let (gpu, device) = (library.settings().open(0)?, library.device(0));
        println!("{}, through {}", gpu.name(), library.vendor.file());
        let host = Box::leak(Box::new(Some(Buffer::new(content.len()))));
        // SAFETY: the buffer is leaked, or the process ends with the error that lost it.
        unsafe { device.pin(host.as_ref().unwrap()) };
        let (on_gpu, stream) = (Some(gpu.alloc(content.len()).await?), device.stream());
        Ok(Bench { client: client.clone(), content: content.clone(), runs, device, stream, host, on_gpu })
    }

    /// Prints the rate of each way, and returns its seconds.
    async fn measure(&mut self) -> Result<[f64; 4], BoxError> {
        // This run also touches every page.
        let (address, len) = (self.on_gpu.as_ref().unwrap().as_ptr().addr(), self.content.len());
        self.device.poke(address, &vec![0; len]);
        self.perform(Way::IntoGpu).await?;
        content::assert_same(&self.device.peek(address, len), &self.content);
        self.perform(Way::IntoHost).await?;

        let mut samples = WAYS.map(|_| Vec::new());
        for _ in 0..self.runs {
            for ((way, _), seconds) in WAYS.into_iter().zip(&mut samples) {
                seconds.push(self.perform(way).await?);
            }
        }
        let medians = samples.map(median);
        for ((_, name), seconds) in WAYS.into_iter().zip(medians) {
            println!("  {name:<26}{:7.2} GB/s", len as f64 / seconds / 1e9);
        }
        Ok(medians)
    }

    async fn repeat(&mut self, way: Way) -> Result<Vec<f64>, objring::Error> {
        let mut seconds = Vec::new();
        for _ in 0..self.runs {
            seconds.push(self.perform(way).await?);
        }
        Ok(seconds)
    }

    /// Returns the seconds that it took.
    async fn perform(&mut self, way: Way) -> Result<f64, objring::Error> {
        let start = Instant::now();
        if let Way::IntoGpu = way {
            self.on_gpu = Some(self.client.get(OBJECT).fill(self.on_gpu.take().unwrap()).await?.into_buffer());
        }
        if let Way::IntoHost | Way::DownloadThenCopy = way {
            *self.host = Some(self.client.get(OBJECT).fill(self.host.take().unwrap()).await?.into_buffer());
        }
        if let Way::PinnedCopy | Way::DownloadThenCopy = way {
            let address = self.on_gpu.as_ref().unwrap().as_ptr().addr();
            self.device.copy_and_wait(self.stream, address, self.host.as_ref().unwrap());
        }
        Ok(start.elapsed().as_secs_f64())
    }
}
