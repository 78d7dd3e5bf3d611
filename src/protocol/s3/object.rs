//! What the head of a GET or HEAD reply says about an object.

use super::checksum::Checksum;
use crate::Location;
use crate::protocol::http::Fields;
use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

const METADATA_PREFIX: &str = "x-amz-meta-";

/// An object's size, version and headers.
#[derive(Clone)]
pub struct ObjectInfo {
    pub(crate) location: Location,
    pub(crate) size: Option<u64>,
    pub(crate) fields: Fields,
}

impl ObjectInfo {
    /// The object.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The size of the whole object, even after a ranged read.
    ///
    /// It is `None` only from a [`Reader`](crate::Reader) or a HEAD whose server stated no length.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The ETag, with its quotes.
    pub fn etag(&self) -> Option<&str> {
        self.header("etag")
    }

    /// The version, in a bucket that keeps versions.
    pub fn version_id(&self) -> Option<&str> {
        self.header("x-amz-version-id")
    }

    /// When the object was written.
    pub fn last_modified(&self) -> Option<SystemTime> {
        httpdate::parse_http_date(self.header("last-modified")?).ok()
    }

    /// The Content-Type.
    pub fn content_type(&self) -> Option<&str> {
        self.header("content-type")
    }

    /// The Content-Encoding. The bytes are delivered as stored, never decompressed.
    pub fn content_encoding(&self) -> Option<&str> {
        self.header("content-encoding")
    }

    /// The storage class. S3 leaves out `STANDARD`.
    pub fn storage_class(&self) -> Option<&str> {
        self.header("x-amz-storage-class")
    }

    /// The CRC of the whole object, if the server gave one.
    pub fn checksum(&self) -> Option<Checksum> {
        Checksum::from_reply(&self.fields)
    }

    /// The user's metadata, under lower-case names without `x-amz-meta-`.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        let entry = |(name, value): (&[u8], &[u8])| {
            let name = String::from_utf8_lossy(name).to_ascii_lowercase();
            Some((name.strip_prefix(METADATA_PREFIX)?.to_owned(), String::from_utf8_lossy(value).into_owned()))
        };
        self.fields.iter().filter_map(entry).collect()
    }

    /// Any header of the first reply, by a name in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.fields.get(name)
    }

    /// All headers of the first reply. Its Content-Length and Content-Range may cover only one part, so do not
    /// pass those on: use [`Reader::range`](crate::Reader::range) or [`Object::range`](crate::Object::range).
    pub fn headers(&self) -> ::http::HeaderMap {
        let entry = |(name, value): (&[u8], &[u8])| {
            Some((::http::HeaderName::from_bytes(name).ok()?, ::http::HeaderValue::from_bytes(value).ok()?))
        };
        self.fields.iter().filter_map(entry).collect()
    }
}

impl fmt::Debug for ObjectInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ObjectInfo");
        fields.field("location", &self.location).field("size", &self.size).field("etag", &self.etag());
        fields.finish_non_exhaustive()
    }
}
