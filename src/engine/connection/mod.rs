//! One signed request over one connection, or by RDMA.

mod connect;
mod counts;
mod http;
mod pool;
mod rdma;
mod reply;
mod send;
mod stream;
mod zero_copy;

pub(crate) use pool::Pool;
pub(crate) use rdma::{Devices, Miss, RdmaSender, Receipt, Transfer};
pub(crate) use reply::Reply;
pub(crate) use send::{Failure, RetryAction, Sender, SenderSettings};
