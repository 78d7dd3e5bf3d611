//! The transfer of one file or object.

mod builder;
mod content;
mod copy;
mod download;
mod ends;
mod upload;

pub use builder::Transfer;
pub(super) use builder::perform;
pub(super) use ends::{Ends, Recheck};
