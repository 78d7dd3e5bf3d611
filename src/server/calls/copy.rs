//! CopyObject and UploadPartCopy. A copy shares its source's bytes.

use super::{get, multipart, put};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::server::conditions;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::{Attributes, Object};
use crate::server::reply::{Reply, xml_time};
use crate::server::request::{self, Request};
use crate::server::state::State;
use crate::server::store::Store;
use serde::Serialize;
use std::sync::Arc;
use std::time::SystemTime;

#[derive(Serialize)]
struct Copied {
    #[serde(rename = "ETag")]
    etag: String,
    #[serde(rename = "LastModified")]
    modified: String,
    #[serde(rename = "ChecksumCRC64NVME")]
    checksum: String,
}

pub fn object(state: &State, request: &Request) -> Result<Reply, Fault> {
    let store = &state.store;
    if request.fields.get("x-amz-copy-source-range").is_some() {
        return Err(Fault::invalid("Only a part can be copied from a range"));
    }
    let source = source(store, request)?;
    check_len(source.content.len())?;
    let given = Attributes::from_request(&request.fields)?;
    let attributes = match request.fields.get("x-amz-metadata-directive") {
        None | Some("COPY") => Attributes { lines: source.attributes.lines.clone(), ..given },
        Some("REPLACE") => given,
        Some(_) => return Err(Fault::invalid("The metadata directive must be COPY or REPLACE")),
    };
    let object = store.new_object(request.key(), source.content.clone(), attributes)?;
    let reply = state.document("CopyObjectResult", &Copied::new(&object.content, object.modified))?;
    store.with(request.bucket(), |bucket| put::commit(bucket, request, object))?;
    Ok(reply)
}

pub fn part(state: &State, request: &Request) -> Result<Reply, Fault> {
    let source = source(&state.store, request)?;
    let size = source.content.len();
    let range = match request.fields.get("x-amz-copy-source-range").map(get::parse_range) {
        None => 0..size,
        Some(Some(ByteRange::Bounded { start, end })) if end <= size => start..end,
        Some(_) => return Err(Fault::invalid(format!("The range must be bytes=FIRST-LAST, within {size} bytes"))),
    };
    check_len(range.end - range.start)?;
    let content = Content::new(source.content.read(range));
    let reply = state.document("CopyPartResult", &Copied::new(&content, SystemTime::now()))?;
    multipart::store_part(&state.store, request, content)?;
    Ok(reply)
}

fn source(store: &Store, request: &Request) -> Result<Arc<Object>, Fault> {
    let header = request.fields.get("x-amz-copy-source").unwrap_or_default();
    if header.contains('?') {
        return Err(Fault::not_implemented("versionId in x-amz-copy-source"));
    }
    let object = match request::split_path(&request::decode(header)?) {
        ("", _) | (_, "") => return Err(Fault::invalid("The copy source must have the form bucket/key")),
        (bucket, key) => store.object(bucket, key)?,
    };
    let modified = conditions::OF_COPY_SOURCE.is_modified(&request.fields, &object)?;
    if modified { Ok(object) } else { Err(Fault::precondition_failed()) }
}

fn check_len(len: u64) -> Result<(), Fault> {
    match len > PART_MAX_BYTES {
        true => Err(Fault::new(400, "InvalidRequest", "The source is over the limit of 5 GiB for one copy")),
        false => Ok(()),
    }
}

impl Copied {
    fn new(content: &Content, modified: SystemTime) -> Copied {
        Copied { etag: content.etag(), modified: xml_time(modified), checksum: content.checksum().to_string() }
    }
}
