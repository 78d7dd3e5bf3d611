//! DeleteObject and DeleteObjects. A key that is already gone counts as deleted.

use crate::protocol::s3::xml;
use crate::server::bucket::{Bucket, Change, Versioning};
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::Store;
use crate::server::version_id::VersionId;
use crate::server::versions::{DeleteMarker, Holds};
use crate::server::{conditions, digest};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::SystemTime;

const KEYS_MAX: usize = 1000;

pub fn one(store: &Store, request: &Request) -> Result<Reply, Fault> {
    let (key, id) = (request.key(), request.version_id()?);
    let change = store.with(request.bucket(), |bucket| {
        let target = bucket.keys.get(key).and_then(|versions| versions.find(id)?.object());
        conditions::check_write(&request.fields, target)?;
        delete(store, bucket, key, id)
    })?;
    let reply = Reply::new(204).version(change.version);
    Ok(if change.is_delete_marker { reply.header("x-amz-delete-marker", true) } else { reply })
}

/// Where there are versions, only one that is named is removed. Otherwise a marker hides them.
fn delete(store: &Store, bucket: &mut Bucket, key: &str, id: Option<VersionId>) -> Result<Change, Fault> {
    if id.is_some() || bucket.versioning == Versioning::Never {
        return Ok(bucket.remove(key, id.unwrap_or(VersionId::Null)));
    }
    let marker = DeleteMarker { modified: SystemTime::now(), _bookkeeping: store.reserve_record(key.len())? };
    Ok(bucket.push(key, Holds::DeleteMarker(Arc::new(marker))))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Asked {
    #[serde(default)]
    quiet: bool,
    object: Vec<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Target {
    key: String,
    version_id: Option<String>,
    e_tag: Option<String>,
    last_modified_time: Option<String>,
    size: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome<'a> {
    deleted: Vec<Entry<'a>>,
    error: Vec<Entry<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Entry<'a> {
    key: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delete_marker: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delete_marker_version_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
}

pub fn many(state: &State, request: &Request, body: &Bytes) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &Content::new([body.clone()]))?;
    if confirmed.is_empty() && request.fields.get("content-md5").is_none() {
        return Err(Fault::new(400, "InvalidRequest", "DeleteObjects needs Content-MD5 or a checksum"));
    }
    let asked: Asked = xml::parse("Delete", body).map_err(|_| Fault::malformed_xml("The body is not a Delete"))?;
    if asked.object.len() > KEYS_MAX {
        return Err(Fault::malformed_xml(format!("The limit is {KEYS_MAX} keys in one call")));
    }
    if asked.object.iter().flat_map(|it| [&it.e_tag, &it.last_modified_time, &it.size]).any(Option::is_some) {
        return Err(Fault::not_implemented("conditions in DeleteObjects"));
    }
    let results: Vec<Result<Change, Fault>> = state.store.with(request.bucket(), |bucket| {
        let each = |target: &Target| {
            delete(&state.store, bucket, &target.key, target.version_id.as_deref().map(str::parse).transpose()?)
        };
        Ok(asked.object.iter().map(each).collect())
    })?;
    let mut outcome = Outcome::default();
    for (target, result) in asked.object.iter().zip(&results) {
        let entry = Entry { key: &target.key, version_id: target.version_id.as_deref(), ..Entry::default() };
        match result {
            Ok(_) if asked.quiet => {}
            Ok(Change { is_delete_marker: true, version, .. }) => {
                let delete_marker_version_id = version.map(|id| id.to_string());
                outcome.deleted.push(Entry { delete_marker: Some(true), delete_marker_version_id, ..entry });
            }
            Ok(_) => outcome.deleted.push(entry),
            Err(fault) => outcome.error.push(Entry { code: Some(fault.code), message: Some(&fault.message), ..entry }),
        }
    }
    state.document("DeleteResult", &outcome)
}
