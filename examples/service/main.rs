//! A tokio service in front of a bucket: `GET` and `PUT /objects/KEY`, and `GET /metrics` for Prometheus.
//!
//! It serves ranges of objects to any number of slow visitors within a fixed limit on memory.
//! On Ctrl-C or SIGTERM it takes no new request, lets those under way finish, and aborts the uploads that do not.
//!
//! ```sh
//! export AWS_ACCESS_KEY_ID=key AWS_SECRET_ACCESS_KEY=secret AWS_ENDPOINT_URL=http://127.0.0.1:9000
//! cargo run -- serve &
//! cargo run --example service -- test 127.0.0.1:8080 &
//! curl -T README.md http://127.0.0.1:8080/objects/readme
//! curl --range 0-99 http://127.0.0.1:8080/objects/readme
//! curl http://127.0.0.1:8080/metrics
//! ```

mod download;
mod metrics;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::get;
use futures_util::{FutureExt, TryStreamExt};
use objring::{BoxError, Client, ClientBuilder, ErrorKind};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

/// How long requests may go on after a signal. Kubernetes allows 30 s in all.
const GRACE: Duration = Duration::from_secs(20);
const ABORT_PATIENCE: Duration = Duration::from_secs(8);
/// With what the HTTP server holds for 1,000 visitors, the whole process stays within 256 MiB.
const MEMORY_LIMIT_BYTES: u64 = 160 << 20;

/// One client serves every task. The transfers run on its ring threads, and the tasks only await them.
#[derive(Clone)]
struct Bucket {
    client: Client,
    name: String,
}

fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args().skip(1);
    let (name, address) = arguments.next().zip(arguments.next()).ok_or("usage: service BUCKET ADDRESS")?;
    let client = ClientBuilder::from_env().memory_limit(MEMORY_LIMIT_BYTES).build()?;
    Runtime::new()?.block_on(async {
        let served = serve(Bucket { client: client.clone(), name }, &address).await;
        // Exiting without this would leave the parts of unfinished uploads on the server.
        client.close(ABORT_PATIENCE).await?;
        served
    })
}

/// Returns after a signal: when the last request has ended, the grace has passed, or a second signal comes.
async fn serve(bucket: Bucket, address: &str) -> Result<(), BoxError> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut signalled = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let listener = TcpListener::bind(address).await?;
    println!("http://{}", listener.local_addr()?);

    let routes = Router::new()
        .route("/objects/{*key}", get(download).put(upload))
        .route("/metrics", get(async |State(bucket): State<Bucket>| metrics::page(&bucket.client.snapshot())));
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let serving = axum::serve(listener, routes.with_state(bucket)).with_graceful_shutdown(stopped.map(drop));
    let patience = async {
        signalled().await;
        let _ = stop.send(());
        let _ = tokio::time::timeout(GRACE, signalled()).await;
    };
    tokio::select! {
        served = serving => Ok(served?),
        () = patience => Ok(()),
    }
}

/// A slow visitor slows only its own download, and one that leaves cancels it.
async fn download(
    State(bucket): State<Bucket>,
    Path(key): Path<String>,
    headers: HeaderMap,
) -> Result<Response, StatusCode> {
    download::respond(bucket.client.get((bucket.name, key)), &headers).await.map_err(status)
}

/// The object appears only if the whole body arrives: an early return drops the writer, which aborts the upload.
async fn upload(State(bucket): State<Bucket>, Path(key): Path<String>, body: Body) -> Result<StatusCode, StatusCode> {
    let mut writer = bucket.client.upload((bucket.name, key)).writer().map_err(status)?;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.try_next().await.map_err(|_| StatusCode::BAD_REQUEST)? {
        writer.put(&chunk).await.map_err(status)?;
    }
    writer.finish().await.map(|_| StatusCode::CREATED).map_err(status)
}

fn status(error: objring::Error) -> StatusCode {
    eprintln!("{error}");
    match error.kind() {
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::InvalidRange => StatusCode::RANGE_NOT_SATISFIABLE,
        ErrorKind::Throttled | ErrorKind::MemoryFull | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    }
}
