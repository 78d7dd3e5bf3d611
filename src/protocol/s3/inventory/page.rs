//! One reply of a listing, and where the next one starts.

use crate::{Error, Result};

pub struct Page<Entry, Cursor> {
    pub entries: Vec<Entry>,
    /// Where the next page starts, if there is one.
    pub next: Option<Cursor>,
}

/// A place among versions or uploads. Either half may be empty, and is then not sent.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Marker {
    pub key: String,
    pub id: String,
}

impl Marker {
    pub(super) fn key(&self) -> Option<&str> {
        Some(&*self.key).filter(|key| !key.is_empty())
    }

    pub(super) fn id(&self) -> Option<&str> {
        Some(&*self.id).filter(|id| !id.is_empty())
    }

    pub(super) fn if_truncated(self, is_truncated: bool) -> Result<Option<Marker>> {
        match is_truncated && self == Marker::default() {
            true => Err(Error::protocol("the listing is truncated but does not say where it goes on")),
            false => Ok(is_truncated.then_some(self)),
        }
    }
}
