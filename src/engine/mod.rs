//! One object or many: admission, parts, retries and checksums.

mod attempts;
mod call;
pub(crate) mod connection;
pub(crate) mod control;
pub(crate) mod delete;
mod engine;
pub(crate) mod fetch;
mod hedge;
pub(crate) mod limits;
mod probe;
mod rdma;
mod room;
mod snapshot;
pub(crate) mod upload;

pub(crate) use call::{Call, Job, Running, Tenant, Tuning};
pub(crate) use engine::{Engine, EngineSettings};
pub(crate) use rdma::{Rdma, RdmaState};
pub(crate) use room::{Room, Rooms};
pub use snapshot::{Histogram, Snapshot};
