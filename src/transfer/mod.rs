//! One object or many: admission, parts, retries and checksums.

mod attempts;
mod availability;
mod call;
mod capabilities;
pub(crate) mod control;
pub(crate) mod delete;
pub(crate) mod download;
mod engine;
mod hedge;
pub(crate) mod limits;
mod rdma;
mod room;
mod snapshot;
pub(crate) mod upload;

pub(crate) use call::{Call, CallSpec, Core, Running, Tuning};
pub(crate) use engine::{Engine, EngineSettings};
pub(crate) use rdma::{Rdma, RdmaState};
pub(crate) use room::{Room, Rooms};
pub use snapshot::{Histogram, Snapshot};
