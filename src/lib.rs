//! objring

#![forbid(unsafe_code)]

mod error;
mod http;
mod s3;
#[cfg(feature = "server")]
pub mod server;

pub use error::{BoxError, Error, ErrorKind, Result};
pub use objring_runtime::{Buffer, Driver};
pub use s3::credentials::Credentials;
