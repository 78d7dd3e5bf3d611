//! GPUs on the loop. HIP and CUDA are opened at run time, so neither is needed to build or start.
//!
//! No ring thread calls a vendor's library. Each [`Gpu`] has one thread that queues copies and one that allocates
//! and frees, and a stream's callback completes the copy's entry in the table of the ring that asked for it.

mod api;
mod buffer;
mod builder;
mod copy;
mod cuda;
mod device;
mod error;
mod exit;
mod hip;
mod library;
mod session;
mod span;
mod staging;
mod stream;

pub use api::{DeviceInfo, GpuVendor};
pub use buffer::{GpuBuffer, GpuBytes};
pub use builder::GpuBuilder;
pub(crate) use copy::Held;
pub use copy::Inflow;
pub use device::Gpu;
pub use error::GpuError;
pub use library::{Finding, Survey, survey};
pub(crate) use span::{Allocation, Span};
pub use stream::GpuStream;
