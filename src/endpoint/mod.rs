//! What is known of one server: its addresses, TLS, proxy, credentials, region, capabilities and health.

pub(crate) mod availability;
pub(crate) mod buckets;
pub(crate) mod capabilities;
mod hedging;
mod network;
mod paths;
pub(crate) mod proxy;
pub(crate) mod rdma;
mod refreshed;
mod region;
mod retry_budget;
pub(crate) mod route;
pub(crate) mod sessions;
pub(crate) mod signing;
pub(crate) mod tls;

pub(crate) use hedging::Hedging;
pub(crate) use network::{Network, NetworkSettings};
pub use paths::LinkStats;
pub(crate) use paths::{Balancer, Fault, Fit, NICS_MAX, Nic, PathLease, Paths, Purpose, RateLimit, Ticket};
pub(crate) use proxy::Proxies;
pub(crate) use region::FirstRegion;
pub(crate) use retry_budget::RetryBudget;
pub(crate) use route::{PoolKey, Resolver};
pub(crate) use signing::CredentialSource;
pub(crate) use tls::Roots;
