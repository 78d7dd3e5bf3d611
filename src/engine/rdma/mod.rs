//! When bytes go by RDMA, and what happens when they cannot.
//!
//! Under `auto`, whatever RDMA does not carry goes over TCP, and the report says why. Otherwise it is an error.

mod confirm;
mod dialects;
mod fallback;
mod gpu;
mod probe;
mod read;
mod target;
mod write;

pub(super) use gpu::{GpuRoute, route_of_read, route_of_write};
pub(super) use read::read;
pub(super) use target::Target;
pub(super) use write::{Sent, goes_as_a_part, on_host, write};
