//! DC and v1 through the public API. Soft-RoCE has no DC, so a test double stands in for the verbs libraries.

#[path = "../support/gpu/card.rs"]
mod card;
#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/sysfs.rs"]
mod sysfs;

mod access;
mod addresses;
mod choice;
mod devices;
mod double;
mod empty_puts;
mod events;
mod fleet;
mod forks;
mod gpu_memory;
mod no_device;
mod probe;
mod refusals;
mod registrations;
mod replies;
mod server;
mod several;
mod transfers;
mod v1;

mod prelude {
    pub(crate) use crate::double::{Refused, Window, on_the_double, raise, seen, set};
    pub use crate::server::*;
    pub use crate::support::bucket::*;
    pub use crate::support::content::{assert_same, generate, object};
    pub use crate::support::destination::{ALL, Destination, guarded};
    pub use crate::support::{MIB, assert_at_rest, eventually};
    pub use objring::{
        Client, ClientBuilder, Driver, Error, ErrorKind, RdmaDialect, Report, Transport, TransportChoice,
    };
    pub use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    pub use std::sync::{Arc, Mutex};
    pub use std::time::Duration;

    /// One transfer, in either direction.
    pub const SINGLE: usize = 40_001;
    /// Four parts of a download, and a short one.
    pub const LARGE: usize = 4 * PART + 1234;
    /// Two parts of an upload.
    pub const MULTIPART: usize = UPLOAD_PART + SINGLE;

    pub fn auto(bucket: &Bucket) -> ClientBuilder {
        bucket.builder().rdma_min_size(1000)
    }

    pub fn client(bucket: &Bucket) -> Client {
        auto(bucket).build().unwrap()
    }

    pub fn vouching(bucket: &Bucket) -> Client {
        auto(bucket).rdma_single_put(true).build().unwrap()
    }

    pub fn demanding(bucket: &Bucket) -> Client {
        bucket.builder().transport(TransportChoice::Rdma).max_attempts(2).build().unwrap()
    }

    /// Reads [`OBJECT`], which must be version 1.
    pub async fn read(client: &Client, len: usize) -> Report {
        Destination::Buffer.whole(client.get(OBJECT), len).await.gives(&object(1, len))
    }

    /// Writes version 2 to a key of its own, and checks what was stored.
    pub async fn write(client: &Client, bucket: &Bucket, len: usize) -> Report {
        bucket.generate("written", 9, 8);
        let written = client.put("s3://bucket/written", object(2, len)).await.unwrap();
        assert_same(&bucket.bytes("written"), &object(2, len));
        written.report().clone()
    }

    #[track_caller]
    pub fn assert_by_dc(report: &Report) {
        let found = (report.transport(), report.rdma_bytes(), report.tcp_bytes(), report.fallback_reason());
        assert_eq!(found, (Transport::RdmaDc, report.bytes(), 0, None));
    }

    #[track_caller]
    pub fn assert_by_tcp(report: &Report, because: &str) {
        assert_eq!((report.transport(), report.rdma_bytes(), report.tcp_bytes()), (Transport::Tcp, 0, report.bytes()));
        assert!(report.fallback_reason().is_some_and(|reason| reason.contains(because)), "{because}: {report:?}");
    }

    #[track_caller]
    pub fn failure<T>(result: Result<T, Error>, kind: ErrorKind, saying: &str) -> Error {
        let Err(error) = result else { panic!("it succeeded, where {kind:?} was due") };
        assert!(error.kind() == kind && error.to_string().contains(saying), "{kind:?}, {saying}: {error:?}");
        error
    }

    /// A switch for the test, and the same one to move into its script. It starts on.
    pub fn switch() -> (Arc<AtomicBool>, Arc<AtomicBool>) {
        let switch = Arc::new(AtomicBool::new(true));
        (Arc::clone(&switch), switch)
    }
}
