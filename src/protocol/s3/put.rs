//! PutObject.

use super::Request;
use super::checksum::{Checksum, ChecksumAlgorithm};
use super::headers::Headers;
use super::payload::Payload;
use crate::protocol::http::{Fields, Method};
use crate::{Location, Result};

/// How an upload's bytes are protected.
#[derive(Clone, Copy, Debug)]
pub struct Integrity {
    pub checksum: bool,
    pub signed_payload: bool,
}

/// What a server says of bytes that it has stored.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub etag: Option<String>,
    pub version_id: Option<String>,
    /// The checksum that was sent, if the server repeated it.
    pub confirmed: Option<Checksum>,
}

/// A PUT of `body`, and the checksum that it carries.
pub fn request(
    location: &Location,
    headers: Headers,
    body: Payload,
    integrity: Integrity,
) -> (Request, Option<Checksum>) {
    // S3 takes one checksum, so a caller's own replaces ours.
    let wanted = integrity.checksum && !headers.has_checksum();
    let checksum = wanted.then(|| body.crc64nvme()).flatten();
    let mut request = Request::new(Method::Put, location, headers).body(body, integrity.signed_payload);
    if let Some(checksum) = checksum {
        request.headers.set(checksum.algorithm().header(), checksum.to_string());
    }
    (request, checksum)
}

impl Stored {
    pub fn from_fields(fields: &Fields, sent: Option<Checksum>) -> Result<Stored> {
        let text = |name: &str| fields.get(name).map(str::to_owned);
        let confirmed = confirm(sent, fields.get(ChecksumAlgorithm::Crc64Nvme.header()))?;
        Ok(Stored {
            etag: text("etag").filter(|etag| !etag.is_empty()),
            version_id: text("x-amz-version-id"),
            confirmed,
        })
    }
}

/// Compares the checksum that a server reports with the one that it was sent.
pub fn confirm(sent: Option<Checksum>, reported: Option<&str>) -> Result<Option<Checksum>> {
    let Some(sent) = sent else { return Ok(None) };
    let Some(reported) = reported.and_then(|text| Checksum::parse(sent.algorithm(), text)) else { return Ok(None) };
    reported.verify(sent).map(|()| Some(sent))
}
