//! The calls of a multipart upload, and the size of its parts.

use super::checksum::Checksum;
use super::get::ObjectRef;
use super::headers::{self, Headers};
use super::payload::Payload;
use super::put::{self, Integrity, Stored};
use super::{Request, xml};
use crate::protocol::http::{Fields, Method};
use crate::{Error, Location, Result};
use md5::{Digest, Md5};
use serde::Deserialize;
use std::fmt::Write;

pub const PARTS_MAX: u32 = 10_000;
pub const PART_MIN_BYTES: u64 = 5 << 20;
pub const PART_MAX_BYTES: u64 = 5 << 30;

/// The size of each part but the last: `preferred`, raised as far as an object of `len` bytes needs.
pub fn part_size(preferred: u64, len: Option<u64>) -> Result<u64> {
    let needed = len.unwrap_or(0).div_ceil(u64::from(PARTS_MAX)).next_multiple_of(1 << 20);
    if needed > PART_MAX_BYTES {
        return Err(Error::limit("the object is over the limit of 10,000 parts of 5 GiB"));
    }
    Ok(preferred.max(needed).clamp(PART_MIN_BYTES, PART_MAX_BYTES))
}

/// The sizes of the parts of a stream, which double at intervals so that 10,000 of them hold terabytes.
pub struct GrowingParts {
    size: u64,
    size_max: u64,
    begun: u64,
    doubles_after: u64,
    interval: u64,
}

impl GrowingParts {
    const DOUBLINGS: u64 = 9;

    /// The parts of the first `expected` bytes all have the size `first`, as some servers need.
    pub fn new(first: u64, expected: u64, size_max: u64) -> GrowingParts {
        let doubles_after = expected.div_ceil(first).max(u64::from(PARTS_MAX) / (GrowingParts::DOUBLINGS + 1));
        let interval = (u64::from(PARTS_MAX).saturating_sub(doubles_after) / GrowingParts::DOUBLINGS).max(1);
        GrowingParts { size: first, size_max: size_max.clamp(first, PART_MAX_BYTES), begun: 0, doubles_after, interval }
    }

    pub fn next_size(&mut self) -> u64 {
        if self.begun == self.doubles_after {
            self.size = self.size_max.min(2 * self.size);
            self.doubles_after += self.interval;
        }
        self.begun += 1;
        self.size
    }
}

/// An upload that the server has opened.
#[derive(Clone)]
pub struct Upload {
    pub location: Location,
    pub id: String,
    /// All of the caller's headers. Each request takes those that belong on it.
    pub headers: Headers,
    pub integrity: Integrity,
}

/// A part that the server has, to be named when the upload is completed.
#[derive(Clone, Debug)]
pub struct UploadedPart {
    pub(crate) number: u32,
    pub(crate) etag: String,
    pub(crate) len: u64,
    pub(crate) checksum: Option<Checksum>,
}

impl UploadedPart {
    /// The part's number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The part's ETag.
    pub fn etag(&self) -> &str {
        &self.etag
    }
}

pub fn create(location: &Location, headers: &Headers, integrity: Integrity) -> Result<Request> {
    let digest = headers.iter().find(|(name, _)| headers::is_checksum(name) || *name == "content-md5");
    if let Some((name, _)) = digest {
        return Err(Error::invalid(format!(
            "the header {name} cannot go on an upload in parts, which are summed apart"
        )));
    }
    let headers = headers.filtered(|name| !headers::is_condition(name) && !name.starts_with("x-amz-copy-source"));
    let request = Request::new(Method::Post, location, headers).query("uploads", "");
    Ok(match integrity.checksum {
        true => request.header("x-amz-checksum-algorithm", "CRC64NVME").header("x-amz-checksum-type", "FULL_OBJECT"),
        false => request,
    })
}

/// The id of the new upload.
pub fn parse_created(body: &[u8]) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Created {
        upload_id: String,
    }
    let id = xml::parse_result::<Created>("InitiateMultipartUploadResult", "UploadId", body)?.upload_id;
    // With an empty id, a server could take the abort for a plain DELETE of the object.
    if id.is_empty() { Err(Error::protocol("the server opened an upload with an empty id")) } else { Ok(id) }
}

impl Upload {
    pub fn part(&self, number: u32, body: Payload) -> (Request, Option<Checksum>) {
        let (request, checksum) = put::request(&self.location, self.common_headers(), body, self.integrity);
        (self.numbered(request, number), checksum)
    }

    pub fn numbered(&self, request: Request, number: u32) -> Request {
        request.query("partNumber", number.to_string()).query("uploadId", &self.id)
    }

    /// The request that joins `parts`, and the checksum of the whole.
    pub fn complete(&self, parts: &[UploadedPart]) -> (Request, Option<Checksum>) {
        let mut document = format!("<CompleteMultipartUpload xmlns=\"{}\">", xml::NAMESPACE);
        let (mut whole, summed) = (None, parts.iter().all(|part| part.checksum.is_some()));
        for part in parts {
            let _ = write!(
                document,
                "<Part><PartNumber>{}</PartNumber><ETag>{}</ETag>",
                part.number,
                xml::escape(&part.etag)
            );
            if let Some(checksum) = part.checksum.filter(|_| summed) {
                let _ = write!(document, "<ChecksumCRC64NVME>{checksum}</ChecksumCRC64NVME>");
                Checksum::append(&mut whole, checksum, part.len);
            }
            document.push_str("</Part>");
        }
        document.push_str("</CompleteMultipartUpload>");

        let headers =
            self.headers.filtered(|name| !headers::is_attribute(name) && !name.starts_with("x-amz-copy-source"));
        let mut request = Request::new(Method::Post, &self.location, headers).query("uploadId", &self.id).slow();
        if let Some(whole) = whole {
            request = request
                .header(whole.algorithm().header(), whole.to_string())
                .header("x-amz-checksum-type", "FULL_OBJECT");
        }
        (request.document(document), whole)
    }

    /// The object that it makes, as it is read.
    pub fn object(&self) -> ObjectRef {
        let headers = self.common_headers().filtered(|name| !name.starts_with("x-amz-copy-source"));
        ObjectRef { location: self.location.clone(), version: None, headers }
    }

    pub fn abort(&self) -> Request {
        let headers =
            self.common_headers().filtered(|name| !name.contains("-server-side-") && !name.contains("-copy-"));
        Request::new(Method::Delete, &self.location, headers).query("uploadId", &self.id)
    }

    /// The headers that every request of the upload repeats, such as a customer's encryption key.
    pub fn common_headers(&self) -> Headers {
        self.headers.filtered(|name| !headers::is_attribute(name) && !headers::is_condition(name))
    }
}

pub fn parse_part(fields: &Fields, number: u32, len: u64, checksum: Option<Checksum>) -> Result<UploadedPart> {
    let etag =
        Stored::from_fields(fields, checksum)?.etag.ok_or_else(|| Error::protocol("a stored part has no ETag"))?;
    Ok(UploadedPart { number, etag, len, checksum })
}

/// The ETag that S3 gives to an object of these parts: the MD5 of their MD5s, and their number.
pub fn etag_of(parts: &[UploadedPart]) -> Option<String> {
    let mut digest = Md5::new();
    for part in parts {
        digest.update(hex::decode(part.etag.trim_matches('"')).ok()?);
    }
    Some(format!("\"{}-{}\"", hex::encode(digest.finalize()), parts.len()))
}

pub fn parse_completed(fields: &Fields, body: &[u8], sent: Option<Checksum>) -> Result<Stored> {
    #[derive(Deserialize)]
    struct Completed {
        #[serde(rename = "ETag")]
        etag: Option<String>,
        #[serde(rename = "ChecksumCRC64NVME")]
        checksum: Option<String>,
    }
    let completed: Completed = xml::parse_result("CompleteMultipartUploadResult", "ETag", body)?;
    let reported = completed.checksum.as_deref().or_else(|| fields.get(sent?.algorithm().header()));
    let version_id = fields.get("x-amz-version-id").map(str::to_owned);
    let etag = [completed.etag.as_deref(), fields.get("etag")].into_iter().flatten().find(|etag| !etag.is_empty());
    Ok(Stored { etag: etag.map(headers::quote_etag), version_id, confirmed: put::confirm(sent, reported)? })
}
