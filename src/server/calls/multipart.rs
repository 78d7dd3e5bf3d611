//! The calls that open a multipart upload, add to it and abort it.

use crate::protocol::s3::multipart::PARTS_MAX;
use crate::server::bucket::{Bucket, Part, Upload};
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::Attributes;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::Store;
use crate::server::{digest, tags};
use serde::Serialize;
use std::collections::BTreeMap;
use std::time::SystemTime;

pub const NO_SUCH_UPLOAD: &str = "NoSuchUpload";

pub fn create(state: &State, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Created<'a> {
        bucket: &'a str,
        key: String,
        upload_id: &'a str,
    }
    let attributes = Attributes::from_request(request)?;
    let tags = state.store.new_tags(tags::in_header(&request.fields)?)?;
    let _bookkeeping = state.store.reserve_record(request.key().len() + attributes.lines.len())?;
    let upload = Upload { started: SystemTime::now(), attributes, tags, parts: BTreeMap::new(), _bookkeeping };
    let id = format!("{:016x}", state.next_id());
    let created = Created { bucket: request.bucket(), key: printable_key(request), upload_id: &id };
    let reply = state.document("InitiateMultipartUploadResult", &created)?;
    state.store.with(request.bucket(), |bucket| Ok(bucket.uploads.insert((request.key().to_owned(), id), upload)))?;
    Ok(reply)
}

pub fn upload_part(store: &Store, request: &Request, content: Content) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &content)?;
    let reply = Reply::new(200).header("etag", content.etag()).lines(&confirmed);
    store_part(store, request, content, digest::given_md5(&request.fields))?;
    Ok(reply)
}

/// Checks that the request names a part of an open upload.
pub fn check_part(store: &Store, request: &Request) -> Result<(), Fault> {
    part_number(request)?;
    store.with(request.bucket(), |bucket| find(bucket, request).map(drop))
}

pub fn store_part(store: &Store, request: &Request, content: Content, md5: Option<[u8; 16]>) -> Result<(), Fault> {
    let number = part_number(request)?;
    let charge = store.reserve_record(content.index_bytes())?;
    let part = Part { content, md5, modified: SystemTime::now() };
    store.with(request.bucket(), |bucket| Ok(find(bucket, request)?.parts.insert(number, (part, charge))))?;
    Ok(())
}

pub fn abort(store: &Store, request: &Request) -> Result<Reply, Fault> {
    store.with(request.bucket(), |bucket| bucket.uploads.remove(&upload_key(request)).ok_or_else(no_such_upload))?;
    Ok(Reply::new(204))
}

fn part_number(request: &Request) -> Result<u64, Fault> {
    let number = request.number("partNumber")?.filter(|number| (1..=u64::from(PARTS_MAX)).contains(number));
    number.ok_or_else(|| Fault::invalid(format!("partNumber must be from 1 to {PARTS_MAX}")))
}

pub fn find<'a>(bucket: &'a mut Bucket, request: &Request) -> Result<&'a mut Upload, Fault> {
    bucket.uploads.get_mut(&upload_key(request)).ok_or_else(no_such_upload)
}

pub fn upload_key(request: &Request) -> (String, String) {
    (request.key().to_owned(), request.parameter("uploadId").unwrap_or_default().to_owned())
}

fn no_such_upload() -> Fault {
    Fault::new(404, NO_SUCH_UPLOAD, "The upload does not exist: it may have been completed or aborted")
}

/// These replies repeat the key only for information, and a control character would make them unreadable.
pub fn printable_key(request: &Request) -> String {
    request.key().replace(char::is_control, "\u{fffd}")
}
