//! One signed request over one connection: the pool, TLS, proxies, name lookup and the credential cache.

mod buckets;
mod connection;
mod links;
mod pool;
mod proxy;
mod rdma;
mod refreshed;
mod region;
mod reply;
mod report;
mod route;
mod send;
mod signing;
mod stream;
mod tls;

pub use links::LinkStats;
pub(crate) use links::{Ceiling, NICS_MAX, Nic, Passage, Paths, Purpose};
pub(crate) use pool::Pool;
pub(crate) use proxy::Proxies;
pub(crate) use rdma::{Devices, Miss, RdmaSender, Receipt, Transfer};
pub(crate) use region::FirstRegion;
pub(crate) use reply::Reply;
pub(crate) use report::Trace;
pub use report::{GpuPath, Report, Timings, Transport};
pub(crate) use route::{Network, Resolver};
pub(crate) use send::{Failure, Remedy, Sender, SenderSettings};
pub(crate) use signing::CredentialSource;
pub(crate) use tls::{Roots, tls_config};
