//! Bytes in and bytes out, with no I/O and no clock.

pub mod http;
pub mod rdma;
pub mod s3;
