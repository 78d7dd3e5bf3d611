//! The steps of a multipart upload, whether its parts are sent or copied.

mod complete;
mod open;
pub(super) mod state;
pub(super) mod tags;

#[cfg(feature = "object_store")]
pub(crate) use complete::complete;
pub(crate) use complete::starting_over;
pub(crate) use open::OpenUpload;
