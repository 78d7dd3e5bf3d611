//! Jobs, the scheduler that grants what they need, and the requests that they make.

pub(crate) mod connection;
pub(crate) mod copy;
pub(crate) mod delete;
pub(crate) mod fetch;
pub(crate) mod inventory;
pub(crate) mod job;
pub(crate) mod multipart;
mod pipeline;
pub(crate) mod plan;
pub(crate) mod probe;
mod rdma;
pub(crate) mod request;
pub(crate) mod scheduler;
pub(crate) mod tags;
#[cfg(test)]
mod tests;
pub(crate) mod upload;

pub(crate) use job::{Call, Job, Running, Tenant};
