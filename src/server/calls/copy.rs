//! CopyObject and UploadPartCopy. A copy shares its source's bytes.

use super::{get, multipart, put};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::server::bucket::Found;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::Attributes;
use crate::server::reply::{Reply, xml_time};
use crate::server::request::{self, Request};
use crate::server::state::State;
use crate::server::store::Store;
use crate::server::{conditions, tags};
use serde::Serialize;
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
    let found = source(store, request)?;
    let source = &found.object;
    check_len(source.content.len())?;
    let given = Attributes::from_request(request)?;
    let attributes = match request.fields.get("x-amz-metadata-directive") {
        None | Some("COPY") => Attributes { lines: source.attributes.lines.clone(), ..given },
        Some("REPLACE") => given,
        Some(_) => return Err(Fault::invalid("The metadata directive must be COPY or REPLACE")),
    };
    let tags = match request.fields.get("x-amz-tagging-directive") {
        None | Some("COPY") => source.tags.load_full(),
        Some("REPLACE") => store.new_tags(tags::in_header(&request.fields)?)?,
        Some(_) => return Err(Fault::invalid("The tagging directive must be COPY or REPLACE")),
    };
    if tags.is_some() && request.is_for_directory_bucket() {
        return Err(Fault::new(
            501,
            "NotImplemented",
            "A directory bucket does not support tags, and the source has some",
        ));
    }
    let object = store.new_object(request.key(), source.content.clone(), attributes)?.with_tags(tags);
    let reply = state.document("CopyObjectResult", &Copied::new(&object.content, object.modified))?;
    let change = store.with(request.bucket(), |bucket| put::commit(bucket, request, object))?;
    Ok(with_source_version(reply, &found).version(change.version))
}

pub fn part(state: &State, request: &Request) -> Result<Reply, Fault> {
    let found = source(&state.store, request)?;
    let source = &found.object;
    let size = source.content.len();
    let range = match request.fields.get("x-amz-copy-source-range").map(get::parse_range) {
        None => 0..size,
        Some(Some(ByteRange::Bounded { start, end })) if end <= size => start..end,
        Some(_) => return Err(Fault::invalid(format!("The range must be bytes=FIRST-LAST, within {size} bytes"))),
    };
    check_len(range.end - range.start)?;
    let content = Content::new(source.content.read(range));
    let reply = state.document("CopyPartResult", &Copied::new(&content, SystemTime::now()))?;
    multipart::store_part(&state.store, request, content, None)?;
    Ok(with_source_version(reply, &found))
}

fn source(store: &Store, request: &Request) -> Result<Found, Fault> {
    let malformed = || Fault::invalid("The copy source must have the form bucket/key or bucket/key?versionId=ID");
    let header = request.fields.get("x-amz-copy-source").unwrap_or_default();
    let (path, version) = match header.split_once('?') {
        Some((path, query)) => (path, Some(query.strip_prefix("versionId=").ok_or_else(malformed)?.parse()?)),
        None => (header, None),
    };
    let found = match request::split_path(&request::decode(path)?) {
        ("", _) | (_, "") => return Err(malformed()),
        (bucket, key) => store.find(bucket, key, version),
    };
    // A delete marker's headers would seem to describe the destination.
    let found = found.map_err(|fault| match fault.status {
        405 => Fault::new(400, "InvalidRequest", "The source of a copy cannot be a delete marker"),
        _ => fault.with_lines(String::new()),
    })?;
    conditions::OF_COPY_SOURCE.require(&request.fields, &found.object)?;
    Ok(found)
}

fn with_source_version(reply: Reply, source: &Found) -> Reply {
    source.version.into_iter().fold(reply, |reply, id| reply.header("x-amz-copy-source-version-id", id))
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
