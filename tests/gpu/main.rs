//! GPU memory through the public API, on test doubles of both vendors' libraries.
//! `scripts/gpu-check` runs the tests that need no double's switches on a real GPU.

#[path = "../support/gpu/card.rs"]
mod card;
#[path = "../support/gpu/mod.rs"]
mod gpu;
#[path = "../support/program.rs"]
mod program;
#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod rig;

mod application;
mod buffers;
mod cancelling;
mod device_faults;
mod doubles;
mod example;
mod headers;
mod opening;
mod server_faults;
mod staging;
mod transfers;

mod prelude {
    pub use crate::card::Card;
    pub use crate::gpu::{Double, ILLEGAL_ADDRESS, OUT_OF_MEMORY, Vendor};
    pub use crate::rig::*;
    pub use crate::support::bucket::*;
    pub use crate::support::content::{assert_same, generate, object};
    pub use crate::support::{MIB, assert_at_rest, eventually};
    pub use futures_util::future::join_all;
    pub use objring::{ChecksumAlgorithm, Error, ErrorKind, GpuBuffer, GpuPath, GpuStream, Report};
    pub use std::sync::Arc;
    pub use std::time::Duration;
}
