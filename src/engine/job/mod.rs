//! The life of a job: who it is for, the threads that run it, and how it is watched and cancelled.

mod activity;
mod call;
mod control;
mod counters;
mod endpoint;
mod gpu;
mod lending;
mod run;
mod snapshot;
mod source_hold;
mod span;
mod tenant;
mod workers;

pub(crate) use activity::Active;
pub(crate) use call::Call;
pub use control::{Control, Progress};
pub(crate) use run::{CLEAN_UP_TIMEOUT, Job, Running};
pub use snapshot::Snapshot;
pub(crate) use tenant::{Rdma, RdmaState, Tenant, TenantSettings, Tuning};
pub(crate) use workers::{Engine, EngineSettings};
