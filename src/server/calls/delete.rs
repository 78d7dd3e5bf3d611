//! DeleteObject and DeleteObjects. A key that is already gone counts as deleted.

use crate::protocol::s3::xml;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::Store;
use crate::server::{conditions, digest};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

const KEYS_MAX: usize = 1000;

pub fn one(store: &Store, request: &Request) -> Result<Reply, Fault> {
    store.with(request.bucket(), |bucket| {
        conditions::check_write(&request.fields, bucket.objects.get(request.key()))?;
        Ok(bucket.objects.remove(request.key()))
    })?;
    Ok(Reply::new(204))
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

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome<'a> {
    deleted: Vec<Deleted<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Deleted<'a> {
    key: &'a str,
}

pub fn many(state: &State, request: &Request, body: Bytes) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &Content::new([body.clone()]))?;
    if confirmed.is_empty() && request.fields.get("content-md5").is_none() {
        return Err(Fault::new(400, "InvalidRequest", "DeleteObjects needs Content-MD5 or a checksum"));
    }
    let asked: Asked = xml::parse("Delete", &body).map_err(|_| Fault::malformed_xml("The body is not a Delete"))?;
    if asked.object.len() > KEYS_MAX {
        return Err(Fault::malformed_xml(format!("The limit is {KEYS_MAX} keys in one call")));
    }
    let mut qualifiers =
        asked.object.iter().flat_map(|it| [&it.version_id, &it.e_tag, &it.last_modified_time, &it.size]);
    if qualifiers.any(Option::is_some) {
        return Err(Fault::not_implemented("versions or conditions in DeleteObjects"));
    }
    let keys = || asked.object.iter().map(|target| target.key.as_str());
    let deleted = keys().filter(|_| !asked.quiet).map(|key| Deleted { key }).collect();
    let reply = state.document("DeleteResult", &Outcome { deleted })?;
    state.store.with(request.bucket(), |bucket| Ok(Vec::from_iter(keys().map(|key| bucket.objects.remove(key)))))?;
    Ok(reply)
}
