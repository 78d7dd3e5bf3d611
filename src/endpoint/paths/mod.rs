//! Several ways to one store: which NIC, endpoint or RDMA device takes a request, and how fast it may go.

mod balancer;
mod health;
mod lease;
mod rate_limit;
mod stats;
mod table;

pub(crate) use balancer::{Balancer, Fit, Ticket};
pub(crate) use health::Fault;
pub(crate) use lease::{PathLease, Purpose};
pub(crate) use rate_limit::RateLimit;
pub use stats::LinkStats;
pub(crate) use table::{NICS_MAX, Nic, Paths};
