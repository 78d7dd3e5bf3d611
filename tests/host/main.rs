//! The library on a host that changes its files, refuses it things, or hands it code that panics.

#[path = "../support/mod.rs"]
mod support;

mod downloads;
mod rings;
mod sockets;
mod uploads;

mod prelude {
    pub use crate::support::bucket::*;
    pub use crate::support::content::{assert_same, object};
    pub use crate::support::filter::Refusal;
    pub(crate) use crate::support::{eventually, on_both_drivers};
    pub use objring::{Client, Driver, ErrorKind};
    pub use std::fs;
    pub use std::time::Duration;

    /// A client whose threads meet these refusals.
    pub fn refused(bucket: &Bucket, refusals: &[Refusal]) -> Client {
        let builder = bucket.builder();
        let build = || {
            refusals.iter().for_each(|refusal| refusal.apply().unwrap());
            builder.build().unwrap()
        };
        std::thread::scope(|scope| scope.spawn(build).join().unwrap())
    }
}
