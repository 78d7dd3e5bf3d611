//! The S3 protocol with no I/O and no clock: one file for each call, plus signing, addressing and errors.

pub mod address;
pub mod bucket;
pub mod checksum;
pub mod copy;
pub mod credentials;
pub mod delete;
mod elements;
pub mod encode;
pub mod express;
pub mod get;
pub mod headers;
pub mod inventory;
pub mod key;
pub mod list;
pub mod multipart;
pub mod object;
pub mod parts;
pub mod payload;
pub mod placement;
mod polynomial;
pub mod put;
pub mod refusal;
pub mod request;
pub mod sign;
mod sigv4a;
pub mod tagging;
#[cfg(test)]
mod tests;
pub mod wire;
pub mod xml;

pub use request::Request;
