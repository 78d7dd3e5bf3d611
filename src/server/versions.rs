//! What a key holds: its versions and delete markers. Without versioning there is one, whose id is `null`.

use super::object::Object;
use super::quota::Charge;
use super::version_id::VersionId;
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::SystemTime;

/// Oldest first.
#[derive(Default)]
pub struct Versions(SmallVec<[Version; 1]>);

#[derive(Clone)]
pub struct Version {
    /// It rises within a bucket, so a listing can go on after a version that is gone.
    pub sequence: u64,
    pub is_null: bool,
    pub holds: Holds,
}

#[derive(Clone)]
pub enum Holds {
    Object(Arc<Object>),
    DeleteMarker(Arc<DeleteMarker>),
}

pub struct DeleteMarker {
    pub modified: SystemTime,
    pub _bookkeeping: Charge,
}

impl Versions {
    pub fn newest_first(&self) -> impl Iterator<Item = &Version> {
        self.0.iter().rev()
    }

    /// With no id, the latest.
    pub fn find(&self, id: Option<VersionId>) -> Option<&Version> {
        self.newest_first().find(|version| id.is_none_or(|id| version.id() == id))
    }

    /// The object that a plain GET finds.
    pub fn current(&self) -> Option<&Arc<Object>> {
        self.0.last()?.object()
    }

    /// Returns the version that had the same id.
    pub fn push(&mut self, version: Version) -> Option<Version> {
        let replaced = if version.is_null { self.remove(VersionId::Null) } else { None };
        self.0.push(version);
        replaced
    }

    pub fn remove(&mut self, id: VersionId) -> Option<Version> {
        let index = self.0.iter().rposition(|version| version.id() == id)?;
        Some(self.0.remove(index))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Version {
    pub fn id(&self) -> VersionId {
        if self.is_null { VersionId::Null } else { VersionId::Sequence(self.sequence) }
    }

    pub fn object(&self) -> Option<&Arc<Object>> {
        match &self.holds {
            Holds::Object(object) => Some(object),
            Holds::DeleteMarker(_) => None,
        }
    }

    pub fn modified(&self) -> SystemTime {
        match &self.holds {
            Holds::Object(object) => object.modified,
            Holds::DeleteMarker(marker) => marker.modified,
        }
    }
}
