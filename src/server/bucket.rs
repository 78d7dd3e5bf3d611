//! One bucket: its keys, its open uploads, and what versioning does to a write.

use super::content::Content;
use super::fault::Fault;
use super::object::{Attributes, Object};
use super::quota::Charge;
use super::tags::Tags;
use super::version_id::VersionId;
use super::versions::{Holds, Version, Versions};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

pub struct Bucket {
    pub created: SystemTime,
    pub versioning: Versioning,
    /// Each has at least one version.
    pub keys: BTreeMap<String, Versions>,
    /// By key, then by id.
    pub uploads: BTreeMap<(String, String), Upload>,
    latest_sequence: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Versioning {
    Never,
    Enabled,
    Suspended,
}

pub struct Upload {
    pub started: SystemTime,
    pub attributes: Attributes,
    pub tags: Option<Arc<Tags>>,
    pub parts: BTreeMap<u64, (Part, Charge)>,
    pub _bookkeeping: Charge,
}

#[derive(Clone)]
pub struct Part {
    pub content: Content,
    /// Known only if the part came with a Content-MD5.
    pub md5: Option<[u8; 16]>,
    pub modified: SystemTime,
}

/// What a write or a delete did. It is dropped outside the store's lock, since that may free an object's bytes.
pub struct Change {
    /// The version made or named, if the reply is to tell it.
    pub version: Option<VersionId>,
    pub is_delete_marker: bool,
    pub _removed: Option<Version>,
}

pub struct Found {
    pub object: Arc<Object>,
    /// `None` in a bucket that has never had versioning.
    pub version: Option<VersionId>,
}

impl Bucket {
    pub fn new() -> Bucket {
        Bucket {
            created: SystemTime::now(),
            versioning: Versioning::Never,
            keys: BTreeMap::new(),
            uploads: BTreeMap::new(),
            // An id from another bucket, or from before a restart, must find nothing. A fuzzer must guess it.
            latest_sequence: if cfg!(fuzzing) { 0 } else { u64::from(fastrand::u32(..)) << 31 },
        }
    }

    pub fn current(&self, key: &str) -> Option<&Arc<Object>> {
        self.keys.get(key)?.current()
    }

    /// With no id, the current object.
    pub fn find(&self, key: &str, id: Option<VersionId>) -> Result<Found, Fault> {
        let Some(version) = self.keys.get(key).and_then(|versions| versions.find(id)) else {
            let no_such_version = Fault::new(404, "NoSuchVersion", "The version does not exist");
            return Err(if id.is_some() { no_such_version } else { Fault::no_such_key() });
        };
        let Some(object) = version.object() else {
            let is_marker = Fault::new(405, "MethodNotAllowed", "The version is a delete marker");
            let fault = if id.is_some() { is_marker } else { Fault::no_such_key() };
            return Err(
                fault.with_lines(format!("x-amz-delete-marker: true\r\nx-amz-version-id: {}\r\n", version.id()))
            );
        };
        Ok(Found { object: Arc::clone(object), version: self.shown(version.id()) })
    }

    /// Makes this the key's latest version.
    pub fn push(&mut self, key: &str, holds: Holds) -> Change {
        self.latest_sequence += 1;
        let version =
            Version { sequence: self.latest_sequence, is_null: self.versioning != Versioning::Enabled, holds };
        Change {
            version: self.shown(version.id()),
            is_delete_marker: version.object().is_none(),
            _removed: self.keys.entry(key.to_owned()).or_default().push(version),
        }
    }

    /// Removes a version for good, if it is there.
    pub fn remove(&mut self, key: &str, id: VersionId) -> Change {
        let removed = self.keys.get_mut(key).and_then(|versions| versions.remove(id));
        if self.keys.get(key).is_some_and(Versions::is_empty) {
            self.keys.remove(key);
        }
        let is_delete_marker = removed.as_ref().is_some_and(|version| version.object().is_none());
        Change { version: self.shown(id), is_delete_marker, _removed: removed }
    }

    /// The object that an earlier copy of a request made, if the key still has it.
    pub fn made_by(&self, key: &str, receipt: u64) -> Option<Found> {
        self.keys.get(key)?.newest_first().find_map(|version| {
            let object = version.object().filter(|object| object.receipt == Some(receipt))?;
            Some(Found { object: Arc::clone(object), version: self.shown(version.id()) })
        })
    }

    fn shown(&self, id: VersionId) -> Option<VersionId> {
        (self.versioning != Versioning::Never).then_some(id)
    }
}
