//! CompleteMultipartUpload. It joins the parts without a copy, and a repeat of it gets the same answer.

use super::multipart::{NO_SUCH_UPLOAD, find, printable_key, upload_key};
use super::put;
use crate::protocol::s3::multipart::PART_MIN_BYTES;
use crate::protocol::s3::xml;
use crate::server::bucket::Part;
use crate::server::content::Content;
use crate::server::fault::Fault;
use crate::server::object::{Object, fingerprint};
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::state::State;
use crate::server::{conditions, digest};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct PartList {
    part: Vec<ListedPart>,
}

#[derive(Deserialize, Hash)]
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
pub fn upload(state: &State, request: &Request, body: &[u8]) -> Result<Reply, Fault> {
    let PartList { part: listed } = xml::parse("CompleteMultipartUpload", body)
        .map_err(|_| Fault::malformed_xml("The body is not a CompleteMultipartUpload with at least one part"))?;
    if !listed.is_sorted_by(|one, next| one.part_number < next.part_number) {
        return Err(Fault::new(400, "InvalidPartOrder", "The parts must be listed in rising order"));
    }
    if request.is_for_directory_bucket() && !listed.iter().zip(1..).all(|(part, number)| part.part_number == number) {
        return Err(Fault::new(400, "InvalidPartOrder", "In a directory bucket, part numbers are consecutive from 1"));
    }
    let receipt = fingerprint((request.parameter("uploadId"), &listed));
    match join(state, request, &listed, receipt) {
        Err(fault) if fault.code == NO_SUCH_UPLOAD => {
            let made =
                state.store.with(request.bucket(), |bucket| bucket.made_by(request.key(), receipt).ok_or(fault))?;
            Ok(describe(state, request, &made.object)?.version(made.version))
        }
        outcome => outcome,
    }
}

fn join(state: &State, request: &Request, listed: &[ListedPart], receipt: u64) -> Result<Reply, Fault> {
    let store = &state.store;
    let (attributes, tags, parts) = store.with(request.bucket(), |bucket| {
        let upload = find(bucket, request)?;
        let stored =
            |part: &ListedPart| Ok(upload.parts.get(&part.part_number).ok_or_else(|| part.invalid())?.0.clone());
        let parts = listed.iter().map(stored).collect::<Result<Vec<Part>, Fault>>()?;
        Ok((upload.attributes.clone(), upload.tags.clone(), parts))
    })?;
    listed.iter().zip(&parts).try_for_each(|(listed, part)| listed.verify(&part.content))?;
    if parts.iter().rev().skip(1).any(|part| part.content.len() < PART_MIN_BYTES) {
        return Err(Fault::new(400, "EntityTooSmall", "Every part but the last must have at least 5 MiB"));
    }

    let content = Content::join(&Vec::from_iter(parts.iter().map(|part| part.content.clone())));
    digest::verify_checksums(&request.fields, &content)?;
    if request.fields.get("x-amz-mp-object-size").is_some_and(|size| size != content.len().to_string()) {
        return Err(Fault::new(400, "InvalidRequest", "The parts do not add up to x-amz-mp-object-size"));
    }
    let mut object = store.new_object(request.key(), content, attributes)?.with_tags(tags);
    (object.etag, object.receipt) = (etag(&object.content, &parts), Some(receipt));
    let reply = describe(state, request, &object)?;
    let (change, _upload) = store.with(request.bucket(), |bucket| {
        // Another ring may have ended the upload in the meantime.
        find(bucket, request)?;
        Ok((put::commit(bucket, request, object)?, bucket.uploads.remove(&upload_key(request))))
    })?;
    Ok(reply.version(change.version))
}

/// S3's own where the client sent every part's MD5, as those that check it do. Nobody else pays for an MD5.
fn etag(whole: &Content, parts: &[Part]) -> String {
    let md5s = parts.iter().try_fold(Md5::new(), |digest, part| Some(digest.chain_update(part.md5?)));
    let digits = md5s.map_or_else(|| format!("{:016x}", whole.checksum().value()), |md5s| hex::encode(md5s.finalize()));
    format!("\"{digits}-{}\"", parts.len())
}

fn describe(state: &State, request: &Request, object: &Object) -> Result<Reply, Fault> {
    let completed = Completed {
        bucket: request.bucket(),
        key: printable_key(request),
        e_tag: &object.etag,
        checksum: object.content.checksum().to_string(),
        checksum_type: "FULL_OBJECT",
    };
    state.document("CompleteMultipartUploadResult", &completed)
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
