//! The S3 calls that the server answers.

pub mod bucket;
pub mod complete;
pub mod copy;
pub mod delete;
pub mod directory;
pub mod get;
pub mod list;
pub mod multipart;
pub mod put;
pub mod tagging;
pub mod versioning;
