//! Transfers on a bad day: the public API against a scripted server, on both drivers.

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod capabilities;
mod checksums;
mod conditions;
mod connections;
mod controls;
mod deleting;
mod digests;
mod direct_io;
mod framing;
mod hedging;
mod keys;
mod limits;
mod listing;
mod memory;
mod open_objects;
mod outages;
mod ranges;
mod retries;
mod rules;
mod scatter;
mod scheduling;
mod streams;
mod tenants;
mod tuning;
mod uploads;
mod versions;
mod writers;
mod zero_copy;

mod prelude {
    pub use crate::support::bucket::*;
    pub use crate::support::content::{assert_same, generate, object};
    pub use crate::support::destination::{ALL, Destination, WHOLE, entries, guarded, is_untouched};
    pub(crate) use crate::support::on_both_drivers;
    pub use crate::support::{MIB, assert_at_rest, eventually};
    pub use futures_util::{StreamExt, TryStreamExt};
    pub use objring::{Client, Driver, Error, ErrorKind};
    pub use std::sync::Arc;
    pub use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    pub use std::time::Duration;
    pub use tokio::time::sleep;

    pub const SMALL: usize = 3000;
    /// Four parts and a short one.
    pub const LARGE: usize = 4 * PART + 1234;
    /// Two parts of an upload.
    pub const MULTIPART: usize = UPLOAD_PART + 1234;
    /// For tests in which it must pass, or must not be reached by mere load.
    pub const STALL: Duration = Duration::from_secs(1);
    /// Long enough for something that must not happen to show itself.
    pub const A_WHILE: Duration = Duration::from_millis(300);

    #[track_caller]
    pub fn failure<T>(result: Result<T, Error>, kind: ErrorKind) -> Error {
        let Err(error) = result else { panic!("it succeeded, where {kind:?} was due") };
        assert_eq!(error.kind(), kind, "{error}");
        error
    }

    /// A bucket that makes a reader wait for each part, so that it is seen to keep up.
    pub fn distant(driver: Driver) -> Bucket {
        Bucket::scripted(driver, |turn| {
            std::thread::sleep(Duration::from_millis(30));
            turn.serve()
        })
    }

    /// A counter for the test, and the same one to move into its script.
    pub fn counter() -> (Arc<AtomicUsize>, Arc<AtomicUsize>) {
        let count = Arc::new(AtomicUsize::new(0));
        (Arc::clone(&count), count)
    }
}
