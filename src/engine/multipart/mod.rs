//! The steps of a multipart upload, whether its parts are sent or copied.

mod complete;
mod open;
pub(super) mod state;
pub(super) mod tags;

pub(crate) use complete::{complete, complete_again, starting_over};
pub(crate) use open::OpenUpload;
