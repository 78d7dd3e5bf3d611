//! The calls of a multipart upload. Completing one joins its parts without a copy.

use super::put;
use crate::protocol::s3::multipart::{PART_MIN_BYTES, PARTS_MAX};
use crate::protocol::s3::xml;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::Attributes;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::store::{Bucket, Store, Upload};
use crate::server::{conditions, digest};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::SystemTime;

pub fn create(state: &State, request: &Request) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Created<'a> {
        bucket: &'a str,
        key: String,
        upload_id: &'a str,
    }
    let attributes = Attributes::from_request(&request.fields)?;
    let _bookkeeping = state.store.reserve_record(request.key().len() + attributes.lines.len())?;
    let upload = Upload { started: SystemTime::now(), attributes, parts: BTreeMap::new(), _bookkeeping };
    let id = format!("{:016x}", state.next_id());
    let created = Created { bucket: request.bucket(), key: printable_key(request), upload_id: &id };
    let reply = state.document("InitiateMultipartUploadResult", &created)?;
    state.store.with(request.bucket(), |bucket| Ok(bucket.uploads.insert((request.key().to_owned(), id), upload)))?;
    Ok(reply)
}

pub fn upload_part(store: &Store, request: &Request, content: Content) -> Result<Reply, Fault> {
    let confirmed = digest::verify_checksums(&request.fields, &content)?;
    let reply = Reply::new(200).header("etag", content.etag()).lines(&confirmed);
    store_part(store, request, content)?;
    Ok(reply)
}

/// Checks that the request names a part of an open upload.
pub fn check_part(store: &Store, request: &Request) -> Result<(), Fault> {
    part_number(request)?;
    store.with(request.bucket(), |bucket| find(bucket, request).map(drop))
}

pub fn store_part(store: &Store, request: &Request, content: Content) -> Result<(), Fault> {
    let number = part_number(request)?;
    let charge = store.reserve_record(content.index_bytes())?;
    store.with(request.bucket(), |bucket| Ok(find(bucket, request)?.parts.insert(number, (content, charge))))?;
    Ok(())
}

pub fn abort(store: &Store, request: &Request) -> Result<Reply, Fault> {
    store.with(request.bucket(), |bucket| bucket.uploads.remove(&upload_key(request)).ok_or_else(no_such_upload))?;
    Ok(Reply::new(204))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PartList {
    part: Vec<ListedPart>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedPart {
    part_number: u64,
    e_tag: String,
    #[serde(rename = "ChecksumCRC64NVME")]
    crc64nvme: Option<String>,
    #[serde(rename = "ChecksumCRC32")]
    crc32: Option<String>,
    #[serde(rename = "ChecksumCRC32C")]
    crc32c: Option<String>,
    #[serde(rename = "ChecksumSHA1")]
    sha1: Option<String>,
    #[serde(rename = "ChecksumSHA256")]
    sha256: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Completed<'a> {
    bucket: &'a str,
    key: String,
    e_tag: &'a str,
    #[serde(rename = "ChecksumCRC64NVME")]
    checksum: String,
    checksum_type: &'static str,
}

/// If this fails, the upload stays open.
pub fn complete(state: &State, request: &Request, body: &[u8]) -> Result<Reply, Fault> {
    let store = &state.store;
    let listed: PartList = xml::parse("CompleteMultipartUpload", body)
        .map_err(|_| Fault::malformed_xml("The body is not a CompleteMultipartUpload with at least one part"))?;
    if !listed.part.is_sorted_by(|one, next| one.part_number < next.part_number) {
        return Err(Fault::new(400, "InvalidPartOrder", "The parts must be listed in rising order"));
    }
    let (attributes, parts) = store.with(request.bucket(), |bucket| {
        let upload = find(bucket, request)?;
        let content =
            |part: &ListedPart| Ok(upload.parts.get(&part.part_number).ok_or_else(|| part.invalid())?.0.clone());
        Ok((upload.attributes.clone(), listed.part.iter().map(content).collect::<Result<Vec<_>, Fault>>()?))
    })?;
    listed.part.iter().zip(&parts).try_for_each(|(listed, content)| listed.verify(content))?;
    if parts.iter().rev().skip(1).any(|part| part.len() < PART_MIN_BYTES) {
        return Err(Fault::new(400, "EntityTooSmall", "Every part but the last must have at least 5 MiB"));
    }

    let content = Content::join(&parts);
    digest::verify_checksums(&request.fields, &content)?;
    if request.fields.get("x-amz-mp-object-size").is_some_and(|size| size != content.len().to_string()) {
        return Err(Fault::new(400, "InvalidRequest", "The parts do not add up to x-amz-mp-object-size"));
    }
    let checksum = content.checksum();
    let mut object = store.new_object(request.key(), content, attributes)?;
    object.etag = format!("\"{:016x}-{}\"", checksum.value(), parts.len());
    let completed = Completed {
        bucket: request.bucket(),
        key: printable_key(request),
        e_tag: &object.etag,
        checksum: checksum.to_string(),
        checksum_type: "FULL_OBJECT",
    };
    let reply = state.document("CompleteMultipartUploadResult", &completed)?;
    store.with(request.bucket(), |bucket| {
        // Another ring may have ended the upload in the meantime.
        find(bucket, request)?;
        Ok((put::commit(bucket, request, object)?, bucket.uploads.remove(&upload_key(request))))
    })?;
    Ok(reply)
}

impl ListedPart {
    fn verify(&self, content: &Content) -> Result<(), Fault> {
        let claims = [
            ("crc64nvme", &self.crc64nvme),
            ("crc32", &self.crc32),
            ("crc32c", &self.crc32c),
            ("sha1", &self.sha1),
            ("sha256", &self.sha256),
        ];
        for (algorithm, claimed) in claims {
            if let Some(claimed) = claimed
                && *claimed != digest::checksum(algorithm, content)?
            {
                return Err(self.invalid());
            }
        }
        if conditions::is_same_etag(&self.e_tag, &content.etag()) { Ok(()) } else { Err(self.invalid()) }
    }

    fn invalid(&self) -> Fault {
        Fault::new(400, "InvalidPart", format!("Part {} is missing, or has another ETag or checksum", self.part_number))
    }
}

fn part_number(request: &Request) -> Result<u64, Fault> {
    let number = request.number("partNumber")?.filter(|number| (1..=u64::from(PARTS_MAX)).contains(number));
    number.ok_or_else(|| Fault::invalid(format!("partNumber must be from 1 to {PARTS_MAX}")))
}

fn find<'a>(bucket: &'a mut Bucket, request: &Request) -> Result<&'a mut Upload, Fault> {
    bucket.uploads.get_mut(&upload_key(request)).ok_or_else(no_such_upload)
}

fn upload_key(request: &Request) -> (String, String) {
    (request.key().to_owned(), request.parameter("uploadId").unwrap_or_default().to_owned())
}

fn no_such_upload() -> Fault {
    Fault::new(404, "NoSuchUpload", "The upload does not exist: it may have been completed or aborted")
}

/// These replies repeat the key only for information, and a control character would make them unreadable.
fn printable_key(request: &Request) -> String {
    request.key().replace(char::is_control, "\u{fffd}")
}
