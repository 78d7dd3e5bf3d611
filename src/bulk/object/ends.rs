//! What one transfer is to do.

use crate::bulk::place::Place;
use crate::bulk::record::{Operation, Record};
use crate::bulk::settings::{Settings, Side, with_headers};
use crate::protocol::s3::headers::{self, Headers};
use crate::{Error, ErrorKind, Get, Location, ObjectInfo, Result};
use std::ops::Bound;
use std::path::PathBuf;

#[derive(Clone)]
pub(in crate::bulk) struct Ends {
    pub(in crate::bulk) source: Place,
    pub(in crate::bulk) destination: Place,
    /// The destination's path with its links resolved, where that has been checked.
    pub(in crate::bulk) resolved: Option<PathBuf>,
    /// As listed.
    pub(in crate::bulk) size: Option<u64>,
    pub(in crate::bulk) modified: Option<i64>,
    pub(in crate::bulk) recheck: Option<Recheck>,
    /// A file in a linked folder belongs to that folder, and a move leaves it there.
    pub(in crate::bulk) is_behind_link: bool,
    pub(super) version: Option<String>,
    pub(super) part: Option<Part>,
}

/// Compare the contents first. The variants say what to do if the server has no checksum to compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::bulk) enum Recheck {
    ElseKeep,
    ElseTransfer,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Range(Bound<u64>, Bound<u64>),
    Suffix(u64),
}

impl Ends {
    pub(in crate::bulk) fn new(source: Place, destination: Place) -> Ends {
        let (resolved, size, recheck, version, part) = (None, None, None, None, None);
        Ends { source, destination, resolved, size, modified: None, recheck, is_behind_link: false, version, part }
    }

    pub(super) fn record(&self, operation: Operation, settings: &Settings) -> Record {
        Record::new(operation, Some(self.source.clone()), self.destination.clone(), settings.dry_run)
    }

    /// What a dry run reports.
    pub(super) fn forecast(&self, operation: Operation, settings: &Settings, size: Option<u64>) -> Record {
        let moved = settings.remove_source && !self.is_behind_link;
        Record { bytes: size.filter(|_| self.part.is_none()).unwrap_or(0), moved, ..self.record(operation, settings) }
    }

    /// Whether resuming may pass over a destination that is whole.
    pub(super) fn may_be_whole(&self, settings: &Settings) -> bool {
        settings.resume && self.part.is_none() && self.recheck.is_none()
    }

    pub(super) fn get(&self, side: &Side, object: &Location) -> Get {
        let get = with_headers(side.client.get(object), &side.headers, Get::header);
        let get = self.version.iter().fold(get, Get::version);
        match self.part {
            Some(Part::Range(start, end)) => get.range((start, end)),
            Some(Part::Suffix(len)) => get.suffix(len),
            None => get,
        }
    }

    pub(super) async fn describe(&self, side: &Side, object: &Location) -> Result<ObjectInfo> {
        self.version.iter().fold(side.head(object), crate::Head::version).await
    }
}

impl Recheck {
    pub(super) fn keeps(self, is_same: Option<bool>) -> bool {
        is_same.unwrap_or(self == Recheck::ElseKeep)
    }
}

/// The destination as it is now. Whoever may write need not be allowed to read.
pub(super) async fn existing(settings: &Settings, object: &Location) -> Result<Option<ObjectInfo>> {
    match settings.destination().head(object).await {
        Err(error) if matches!(error.status(), Some(400 | 403 | 404)) || error.kind() == ErrorKind::NotFound => {
            Ok(None)
        }
        found => found.map(Some),
    }
}

/// Whether a HEAD shows every attribute that a write with these headers would give. It shows no tags and no ACL.
pub(super) fn has_attributes(object: &ObjectInfo, wanted: &Headers) -> bool {
    let is_of_the_object = |name: &str| headers::is_attribute(name) || headers::is_condition(name);
    wanted.iter().filter(|(name, _)| is_of_the_object(name)).all(|(name, value)| {
        object.header(name).or((name == "x-amz-storage-class").then_some("STANDARD")) == Some(value)
    })
}

pub(super) fn is_same_version(one: &ObjectInfo, other: &ObjectInfo) -> bool {
    (one.etag(), one.size(), one.last_modified(), one.version_id())
        == (other.etag(), other.size(), other.last_modified(), other.version_id())
}

/// Ends a move, unless `copied` has been replaced since.
pub(super) async fn remove_object(side: &Side, copied: &ObjectInfo) -> Result<()> {
    let object = copied.location();
    match side.head(object).await {
        Ok(now) if is_same_version(copied, &now) => {
            with_headers(side.client.delete(object), &side.bucket_headers(), crate::Delete::header).await
        }
        Ok(_) => Err(changed_meanwhile(object)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error.and("it was copied, and is not removed")),
    }
}

pub(super) fn changed_meanwhile(source: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::ObjectChanged, format!("{source} has changed since it was copied, and is not removed"))
}
