//! One signed request over one connection, or by RDMA.

mod connect;
mod http;
mod pool;
mod rdma;
mod reply;
mod send;
mod stream;

pub(crate) use pool::Pool;
pub(crate) use rdma::{Devices, Miss, RdmaSender, Receipt, Transfer};
pub(crate) use reply::Reply;
pub(crate) use send::{Failure, RetryAction, Sender, SenderSettings};
