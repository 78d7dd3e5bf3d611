//! NICs, several endpoints and the bandwidth ceiling. The ignored tests make network namespaces, as root.

#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;
#[path = "../support/sysfs.rs"]
mod sysfs;

mod ceiling;
mod congestion;
mod endpoints;
mod failing;
mod network;
mod placement;
mod programs;
mod settings;
mod silence;
mod spreading;
mod starting;

mod prelude {
    pub(crate) use crate::network::{BOTH, CONTROL, DATA, Network, in_a_network};
    pub use crate::support::bucket::*;
    pub use crate::support::content::{assert_same, object};
    pub(crate) use crate::support::{MIB, assert_at_rest, eventually, on_both_drivers};
    pub use objring::{Client, Driver, ErrorKind, LinkStats};
    pub use std::sync::Arc;
    pub use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    pub use std::time::{Duration, Instant};

    /// Reads [`OBJECT`], which must be version 1.
    pub async fn read(client: &Client, len: usize) -> objring::Report {
        let got = client.get(OBJECT).await.unwrap();
        assert_same(got.bytes(), &object(1, len));
        got.report().clone()
    }

    /// Writes version 2 to a key of its own, and checks what was stored.
    pub async fn write(client: &Client, bucket: &Bucket, len: usize) -> objring::Report {
        let written = client.put("s3://bucket/written", object(2, len)).await.unwrap();
        assert_same(&bucket.bytes("written"), &object(2, len));
        written.report().clone()
    }

    /// Makes small requests until the link that `pick` finds has passed a trial.
    pub async fn await_return(client: &Client, pick: impl Fn(objring::Snapshot) -> LinkStats) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while pick(client.snapshot()).set_aside {
            assert!(Instant::now() < deadline, "it was never tried again");
            client.head(OBJECT).await.unwrap();
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
