//! Several ways to one store: which NIC, endpoint or RDMA device takes a request, and how fast it may go.

mod balancer;
mod ceiling;
mod health;
mod passage;
mod paths;
mod stats;

pub(super) use balancer::{Balancer, Fit, Ticket};
pub(crate) use ceiling::Ceiling;
pub(super) use health::Fault;
pub(crate) use passage::Passage;
pub(crate) use paths::{NICS_MAX, Nic, Paths, Purpose};
pub use stats::LinkStats;
