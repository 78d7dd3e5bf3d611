//! DeleteObject and DeleteObjects.

use super::headers::Headers;
use super::refusal::Refusal;
use super::{Request, checksum, xml};
use crate::protocol::http::Method;
use crate::{Error, Location, Result};
use serde::Deserialize;
use std::collections::{HashMap, HashSet};

/// S3 takes 1,000 keys in a call, and R2 fails above 700.
pub const BATCH_MAX_KEYS: usize = 500;

pub fn one(location: &Location, version: Option<&str>, headers: Headers) -> Request {
    Request::new(Method::Delete, location, headers).query_if("versionId", version)
}

/// Whether a key can go in a bulk delete. XML 1.0 cannot carry most control characters, and some servers trim
/// white space from a key, which would delete its neighbour.
pub fn fits_in_xml(key: &str) -> bool {
    key.trim() == key && !key.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
}

/// `batch` holds keys of one bucket, and at least one.
pub fn many(batch: &[Location], headers: Headers) -> Request {
    let objects: String =
        batch.iter().map(|at| format!("<Object><Key>{}</Key></Object>", xml::escape(at.key()))).collect();
    let document = format!("<Delete xmlns=\"{}\">{objects}</Delete>", xml::NAMESPACE);
    // The call needs a checksum, and this is the one that every server takes.
    let md5 = checksum::content_md5([document.as_bytes()]);
    Request::to_bucket(Method::Post, &batch[0], headers)
        .query("delete", "")
        .header("content-md5", md5)
        .document(document)
        .patient()
}

/// One result for each key of `batch`, in its order. The call answers 200 even if every key failed.
pub fn parse_many(batch: &[Location], body: &[u8]) -> Result<Vec<Result<Location>>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Outcome {
        #[serde(default)]
        deleted: Vec<Entry>,
        #[serde(default)]
        error: Vec<Entry>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Entry {
        #[serde(default)]
        key: String,
        code: Option<String>,
        message: Option<String>,
    }
    let outcome: Outcome = xml::parse_result("DeleteResult", "Deleted", body)?;
    let deleted: HashSet<&str> = outcome.deleted.iter().map(|entry| &*entry.key).collect();
    let failed: HashMap<&str, &Entry> = outcome.error.iter().map(|entry| (&*entry.key, entry)).collect();
    let judge = |location: &Location| match failed.get(location.key()) {
        // Garage reports a key that was already gone; S3 counts it as deleted.
        Some(entry) if entry.code.as_deref() == Some("NoSuchKey") => Ok(location.clone()),
        Some(entry) => {
            Err(Refusal { code: entry.code.clone(), message: entry.message.clone(), ..Refusal::bare(200) }.into_error())
        }
        None if deleted.contains(location.key()) => Ok(location.clone()),
        None => Err(Error::protocol("the server did not say whether it deleted this key").transient()),
    };
    Ok(batch.iter().map(judge).collect())
}
