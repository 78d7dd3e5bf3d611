//! Prefixes that stand for folders.

use objring::{Location, Result};

/// `s3://bucket/logs` as `s3://bucket/logs/`, which leaves out `logs-old`.
pub fn as_folder(location: &Location) -> Result<Location> {
    match is_folder(location) {
        true => Ok(location.clone()),
        false => join(location, "/"),
    }
}

pub fn is_folder(location: &Location) -> bool {
    location.key().is_empty() || location.key().ends_with('/')
}

pub fn join(prefix: &Location, rest: &str) -> Result<Location> {
    prefix.with_key(&[prefix.key(), rest].concat())
}

/// What follows the last slash.
pub fn last_name(location: &Location) -> &str {
    location.key().rsplit('/').next().unwrap_or_default()
}

pub fn contains(prefix: &Location, location: &Location) -> bool {
    prefix.bucket() == location.bucket() && location.key().starts_with(prefix.key())
}
