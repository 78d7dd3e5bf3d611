//! One thread waits for HTTP replies, verbs completions, GPU registrations and GPU copies, all at once.
//!
//! It downloads an object into GPU memory several times, while it registers other memory and asks for the object's
//! head, and prints what the loop holds whenever that takes in more kinds of work. Only rc-v2 has verbs completions.
//!
//! ```sh
//! export AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY=secret AWS_ENDPOINT_URL=http://127.0.0.1:9000
//! cargo run -- serve --rdma rc-v2 &
//! head -c 64M /dev/urandom | cargo run -- cp - s3://test/object
//! cargo run --example one-loop -- s3://test/object
//! ```

use futures_util::future::try_join_all;
use objring::runtime::{outstanding, sleep};
use objring::{BoxError, Client, ClientBuilder, Gpu};
use std::process::ExitCode;
use std::time::Duration;

const DOWNLOADS: usize = 4;
const PAUSE: Duration = Duration::from_micros(200);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Some(object) = std::env::args().nth(1) else {
        eprintln!("usage: one-loop s3://BUCKET/KEY");
        return ExitCode::from(2);
    };
    run(object)
        .await
        .inspect_err(|error| eprintln!("one-loop: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(object: String) -> Result<(), BoxError> {
    let (gpu, client) = (Gpu::open(0)?, ClientBuilder::from_env().threads(1).build()?);
    println!("{} at {}", gpu.name(), gpu.pci_address());
    let ring = client.rings().next().ok_or("the client has no ring thread")?.clone();
    // From here on, everything is one task on that thread.
    ring.spawn(async move || {
        let len = client.head(&object).await?.size().ok_or("the server gave no size")?.try_into()?;
        tokio::select! {
            done = try_join_all((0..DOWNLOADS).map(|_| download(&client, &gpu, &object, len))) => done.map(drop),
            failed = keep_registering(&client, &gpu) => failed,
            failed = keep_asking(&client, &object) => failed,
            never = watch() => never,
        }
    })
    .await?
}

async fn download(client: &Client, gpu: &Gpu, object: &str, len: usize) -> Result<(), BoxError> {
    let filled = client.get(object).fill(gpu.alloc(len).await?).await?;
    let report = filled.report();
    println!("{} bytes over {}, {} of them staged", report.bytes(), report.transport(), report.staged_bytes());
    Ok(())
}

async fn keep_registering(client: &Client, gpu: &Gpu) -> Result<(), BoxError> {
    loop {
        client.register(&gpu.alloc(2 << 20).await?).await?;
        sleep(PAUSE).await;
    }
}

async fn keep_asking(client: &Client, object: &str) -> Result<(), BoxError> {
    loop {
        client.head(object).await?;
        sleep(PAUSE).await;
    }
}

async fn watch() -> Result<(), BoxError> {
    let mut most_kinds = 0;
    loop {
        let now = outstanding();
        let counts = [
            (now.io, "socket operations"),
            (now.verbs, "verbs completions"),
            (now.gpu_registrations, "GPU registrations"),
            (now.gpu_copies, "GPU copies"),
        ];
        let kinds = counts.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
        let kinds: Vec<String> = kinds.collect();
        if kinds.len() > most_kinds {
            most_kinds = kinds.len();
            println!("waiting for {}", kinds.join(", "));
        }
        sleep(PAUSE).await;
    }
}
