//! Conditional reads and writes.

use super::fault::Fault;
use super::object::Object;
use crate::protocol::http::Fields;
use httpdate::HttpDate;
use std::sync::Arc;

/// The names of a read's four conditions.
pub struct ReadConditions {
    matches: &'static str,
    none_match: &'static str,
    modified_since: &'static str,
    unmodified_since: &'static str,
}

pub const OF_GET: ReadConditions = ReadConditions {
    matches: "if-match",
    none_match: "if-none-match",
    modified_since: "if-modified-since",
    unmodified_since: "if-unmodified-since",
};

pub const OF_COPY_SOURCE: ReadConditions = ReadConditions {
    matches: "x-amz-copy-source-if-match",
    none_match: "x-amz-copy-source-if-none-match",
    modified_since: "x-amz-copy-source-if-modified-since",
    unmodified_since: "x-amz-copy-source-if-unmodified-since",
};

pub const OF_RENAME_SOURCE: ReadConditions = ReadConditions {
    matches: "x-amz-rename-source-if-match",
    none_match: "x-amz-rename-source-if-none-match",
    modified_since: "x-amz-rename-source-if-modified-since",
    unmodified_since: "x-amz-rename-source-if-unmodified-since",
};

impl ReadConditions {
    /// For a source, where "not modified" is a failure too.
    pub fn require(&self, fields: &Fields, object: &Object) -> Result<(), Fault> {
        if self.is_modified(fields, object)? { Ok(()) } else { Err(Fault::precondition_failed()) }
    }

    /// Whether the object differs from the one that the caller has. An ETag overrules a date, as in RFC 9110.
    pub fn is_modified(&self, fields: &Fields, object: &Object) -> Result<bool, Fault> {
        let modified_after = |name| Some(HttpDate::from(object.modified) > fields.get(name)?.parse().ok()?);
        let expected =
            names_etag(fields, self.matches, object).or_else(|| Some(!modified_after(self.unmodified_since)?));
        if expected == Some(false) {
            return Err(Fault::precondition_failed());
        }
        let known = names_etag(fields, self.none_match, object);
        Ok(known.map(|known| !known).or_else(|| modified_after(self.modified_since)).unwrap_or(true))
    }
}

/// Checks a write or a delete against what the key holds. The caller keeps the store locked until it has written.
pub fn check_write(fields: &Fields, current: Option<&Arc<Object>>) -> Result<(), Fault> {
    if fields.all("if-modified-since").chain(fields.all("if-unmodified-since")).next().is_some() {
        return Err(Fault::not_implemented("conditions on the date of a write"));
    }
    match fields.all("if-none-match").next() {
        Some(b"*") if current.is_some() => return Err(Fault::precondition_failed()),
        Some(b"*") | None => {}
        Some(_) => return Err(Fault::not_implemented("If-None-Match with an ETag on a write")),
    }
    match current {
        Some(object) if names_etag(fields, "if-match", object) == Some(false) => Err(Fault::precondition_failed()),
        None if fields.all("if-match").next().is_some() => Err(Fault::no_such_key()),
        _ => Ok(()),
    }
}

/// Whether the header's list has the object's ETag, or `None` if there is no such header.
fn names_etag(fields: &Fields, header: &str, object: &Object) -> Option<bool> {
    let matches = |item: &[u8]| item == b"*" || is_same_etag(&String::from_utf8_lossy(item), &object.etag);
    fields.list(header).map(matches).reduce(|one, other| one || other)
}

/// S3 takes an ETag with or without its quotes.
pub fn is_same_etag(given: &str, stored: &str) -> bool {
    given.trim_matches('"') == stored.trim_matches('"')
}
