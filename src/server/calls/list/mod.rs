//! The listings of objects, versions, uploads and parts.

pub mod objects;
pub mod parts;
mod query;
pub mod uploads;
pub mod versions;
mod walk;
