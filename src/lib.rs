//! objring moves S3 objects into and out of host or GPU memory for a fraction of the CPU that other clients spend.
//!
//! A [`Client`] runs its transfers on a few io_uring threads of its own, and any executor can await them.
//!
//! ```
//! # #[cfg(not(feature = "server"))] fn main() {}
//! # #[cfg(feature = "server")]
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let server = objring::server::Server::builder().start()?;
//! # let endpoint = server.endpoint_url();
//! let client = objring::Client::builder().endpoint(endpoint).anonymous().build()?;
//!
//! client.put("s3://test/greeting", "hello, world").await?;
//! let object = client.get("s3://test/greeting").await?;
//! assert_eq!(object.bytes(), "hello, world");
//!
//! let filled = client.get("s3://test/greeting").range(7..12).fill(objring::Buffer::new(4096)).await?;
//! assert_eq!(filled.bytes(), b"world");
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | `aws-config` | The AWS config files and credential chain | yes |
//! | `cli` | The `objring` program, with `aws-config`, `named-settings` and `server` | yes |
//! | `safetensors` | The model loader, in `safetensors` | yes |
//! | `server` | An in-memory S3 server for tests, in `server` | with `cli` |
//! | `named-settings` | `ClientBuilder::set`, and `units` | with `cli` |
//! | `object_store` | The `ObjectStore` trait of `object_store` 0.14, in `store` | no |
//!
//! A program that follows these pages keeps working, or CHANGELOG.md has its upgrade step. Hidden items are internal.

#![forbid(unsafe_code)]
#![cfg_attr(fuzzing, allow(missing_docs))]

/// Opens an example that runs with a `client` of the built-in server, where `s3://test/greeting` is "hello, world".
macro_rules! example_with_client {
    () => {
        r#" ```
 # #[cfg(not(feature = "server"))] fn main() {}
 # #[cfg(feature = "server")] #[tokio::main] async fn main() -> Result<(), objring::BoxError> {
 # let server = objring::server::Server::builder().start()?;
 # let client = objring::Client::builder().endpoint(server.endpoint_url()).anonymous().build()?;
 # client.put("s3://test/greeting", "hello, world").await?;"#
    };
}

pub mod bulk;
mod client;
mod data;
mod endpoint;
mod engine;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod histogram;
mod libraries;
mod location;
mod protocol;
mod report;
#[cfg(feature = "safetensors")]
pub mod safetensors;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "object_store")]
pub mod store;
#[cfg(feature = "named-settings")]
pub mod units;

#[doc(no_inline)]
pub use ::http::{HeaderMap, Method};
#[doc(no_inline)]
pub use bytes::Bytes;
pub use client::{
    AbortUpload, Append, Batch, BatchItem, Client, ClientBuilder, Completion, CompletionQueue, CopyObject,
    CreateBucket, Delete, DeleteBucket, Destination, FillError, Filled, Get, GetTags, GetUsage, Head, List,
    ListBuckets, ListUploads, ListVersions, MultipartUpload, Object, OpenObject, Order, Presign, Put, Ranges,
    RdmaDialect, Reader, Registration, Rename, Results, Saved, SetTags, SetVersioning, TransportChoice, Upload, Usage,
    Writer, Written,
};
pub use endpoint::LinkStats;
pub use engine::job::{Control, Progress, Snapshot};
pub use engine::scheduler::Priority;
pub use error::{BoxError, Error, ErrorKind, Result};
pub use histogram::Histogram;
pub use libraries::{Library, LibraryState, VERSION, libraries};
pub use location::{IntoLocation, Location};
pub use objring_runtime::gpu::{Gpu, GpuBuffer, GpuBuilder, GpuBytes, GpuError, GpuStream, GpuVendor};
pub use objring_runtime::{Buffer, Driver};
pub use protocol::s3::address::Addressing;
pub use protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
pub use protocol::s3::credentials::Credentials;
pub use protocol::s3::inventory::buckets::BucketEntry;
pub use protocol::s3::inventory::uploads::UploadEntry;
pub use protocol::s3::inventory::versions::VersionEntry;
pub use protocol::s3::list::ListEntry;
pub use protocol::s3::multipart::UploadedPart;
pub use protocol::s3::object::ObjectInfo;
pub use protocol::s3::payload::Payload;
pub use report::{GpuPath, Report, Timings, Transport};

/// The examples of the guide are compiled and run as tests.
#[cfg(all(doctest, feature = "server"))]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

/// The completion loop, for running your own tasks, timers and sockets on a ring thread.
///
#[doc = example_with_client!()]
/// let (ring, own) = (client.rings().next().expect("there is at least one"), client.clone());
/// let task = ring.spawn(async move || {
///     objring::runtime::sleep(std::time::Duration::from_millis(1)).await;
///     own.get("s3://test/greeting").await // on this very thread
/// });
/// assert_eq!(task.await??.bytes(), "hello, world");
/// # Ok(()) }
/// ```
pub mod runtime {
    pub use objring_runtime::{
        DriverInfo, Handle, Outstanding, Process, Ring, RingStats, Sleep, Task, TaskError, TcpListener, TcpStream,
        TimedOut, outstanding, sleep, sleep_until, spawn, timeout, timeout_at, unblock, yield_now,
    };
}
