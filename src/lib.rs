//! objring

#![forbid(unsafe_code)]

mod error;
mod http;
mod s3;

pub use error::{BoxError, Error, ErrorKind, Result};
pub use objring_runtime::Buffer;
