//! Several ways to one store: NICs, endpoints and RDMA devices.

mod stats;

pub use stats::LinkStats;
