//! objring

#![forbid(unsafe_code)]
#![cfg_attr(fuzzing, allow(missing_docs))]

mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod http;
mod s3;
#[cfg(feature = "server")]
pub mod server;

pub use error::{BoxError, Error, ErrorKind, Result};
pub use objring_runtime::{Buffer, Driver};
pub use s3::credentials::Credentials;
