//! What an account and its buckets hold: buckets, versions and unfinished uploads, and what all listings share.

pub mod buckets;
mod keys;
mod page;
mod reader;
pub mod uploads;
pub mod versioning;
pub mod versions;

pub(super) use keys::KeyDecoder;
pub use keys::folder_of;
pub use page::{Marker, Page};
pub(super) use reader::Reader;
