//! One object or many: admission, parts, retries and checksums.

mod attempts;
mod call;
pub(crate) mod control;
pub(crate) mod download;
mod engine;
mod hedge;
pub(crate) mod limits;
mod rdma;
mod snapshot;
pub(crate) mod upload;

pub(crate) use call::{Call, CallSpec, Core, Running, Tuning};
pub(crate) use engine::{Engine, EngineSettings};
pub(crate) use rdma::{Rdma, RdmaState};
pub use snapshot::{Histogram, Snapshot};
