//! What a scan finds.

use crate::{Error, ListEntry};
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// A file or an object. Times are nanoseconds since 1970.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub(in crate::bulk) struct Entry {
    /// Below the folder. It comes first, so entries sort as keys do.
    pub(in crate::bulk) name: String,
    pub(in crate::bulk) size: u64,
    pub(in crate::bulk) modified: Option<i64>,
    /// When a file was last written, named or given its time.
    pub(in crate::bulk) changed: i64,
    pub(in crate::bulk) link: Link,
}

/// A tuple spares the sorter's file the names of the fields.
type Row = (String, u64, Option<i64>, i64, Link);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::bulk) enum Link {
    No,
    Itself,
    /// A folder above it is one.
    Above,
}

pub(in crate::bulk) enum Found {
    Entry(Entry),
    /// What an unfinished download left.
    Leftover(String),
    /// It cannot be an object: a pipe, a broken link, or a name that is not text.
    Odd(String, Error),
    /// A broken link that the filter excludes as a file, but would not as the folder that it may stand for.
    Doubtful(String, Error),
    /// A file or folder that could not be examined.
    Unreadable(String, Error),
}

impl Entry {
    pub(super) fn listed(entry: &ListEntry, prefix: &str) -> Option<Entry> {
        let since_1970 = entry.last_modified().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        Some(Entry {
            name: entry.key().strip_prefix(prefix)?.to_owned(),
            size: entry.size(),
            modified: since_1970.and_then(|time| time.as_nanos().try_into().ok()),
            changed: 0,
            link: Link::No,
        })
    }

    /// An empty key that stands for a folder.
    pub(in crate::bulk) fn is_marker(&self) -> bool {
        self.size == 0 && (self.name.is_empty() || self.name.ends_with('/'))
    }
}

pub(in crate::bulk) fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

impl From<Row> for Entry {
    fn from((name, size, modified, changed, link): Row) -> Entry {
        Entry { name, size, modified, changed, link }
    }
}

impl From<Entry> for Row {
    fn from(entry: Entry) -> Row {
        (entry.name, entry.size, entry.modified, entry.changed, entry.link)
    }
}
