//! ListObjectVersions.

use super::{KeyDecoder, Marker, Page, Reader};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::headers::Headers;
use crate::{Location, Result};
use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::SystemTime;

/// A version of an object, a marker of its deletion, or a prefix that stands for all the keys under it.
#[derive(Clone, Debug)]
pub struct VersionEntry {
    location: Location,
    details: Details,
}

#[derive(Clone, Debug, Default)]
struct Details {
    /// Only a prefix has none.
    version_id: Option<String>,
    is_latest: bool,
    is_delete_marker: bool,
    size: u64,
    etag: Option<String>,
    last_modified: Option<SystemTime>,
    storage_class: Option<Cow<'static, str>>,
}

impl VersionEntry {
    /// The object or prefix.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The whole key or prefix.
    pub fn key(&self) -> &str {
        self.location.key()
    }

    /// The version's id, or `None` for a prefix. What was written while versioning was off has the id `null`.
    pub fn version_id(&self) -> Option<&str> {
        self.details.version_id.as_deref()
    }

    /// Whether this is a common prefix. Only a listing with a delimiter has them.
    pub fn is_prefix(&self) -> bool {
        self.details.version_id.is_none()
    }

    /// Whether this is the key's newest version.
    pub fn is_latest(&self) -> bool {
        self.details.is_latest
    }

    /// Whether this version only says that the object was deleted.
    pub fn is_delete_marker(&self) -> bool {
        self.details.is_delete_marker
    }

    /// The version's size, or 0 for a prefix or a delete marker.
    pub fn size(&self) -> u64 {
        self.details.size
    }

    /// The ETag, with its quotes.
    pub fn etag(&self) -> Option<&str> {
        self.details.etag.as_deref()
    }

    /// When the version was written.
    pub fn last_modified(&self) -> Option<SystemTime> {
        self.details.last_modified
    }

    /// The storage class.
    pub fn storage_class(&self) -> Option<&str> {
        self.details.storage_class.as_deref()
    }
}

pub struct VersionListing {
    pub prefix: Location,
    pub delimiter: Option<String>,
    pub page_size: Option<u32>,
    pub headers: Headers,
}

impl VersionListing {
    pub fn request(&self, marker: Option<&Marker>) -> Request {
        Request::to_bucket(Method::Get, &self.prefix, self.headers.clone())
            .query("versions", "")
            .query("encoding-type", "url")
            .query("prefix", self.prefix.key())
            .query_if("delimiter", self.delimiter.as_deref())
            .query_if("max-keys", self.page_size.map(|keys| keys.to_string()).as_deref())
            .query_if("key-marker", marker.and_then(Marker::key))
            .query_if("version-id-marker", marker.and_then(Marker::id))
            .patient()
    }

    /// The page's entries by key, and each key's newest first.
    pub fn parse(&self, body: &[u8]) -> Result<Page<VersionEntry, Marker>> {
        let mut reader = Reader::open("ListVersionsResult", &["VersionIdMarker", "Version", "DeleteMarker"], body)?;
        let (mut listed, mut next, mut is_truncated) = (Vec::new(), Marker::default(), false);
        let mut keys = KeyDecoder::new("");
        while let Some(name) = reader.child()? {
            match name {
                "Version" => listed.push(read_version(&mut reader, false)?),
                "DeleteMarker" => listed.push(read_version(&mut reader, true)?),
                "CommonPrefixes" => listed.push((reader.string_of("Prefix")?, Details::default())),
                "IsTruncated" => is_truncated = reader.flag()?,
                "NextKeyMarker" => next.key = reader.string()?,
                "NextVersionIdMarker" => next.id = reader.string()?,
                "EncodingType" => keys = KeyDecoder::new(reader.text()?),
                _ => reader.skip()?,
            }
        }
        let locate = |(key, details): (String, Details)| {
            keys.locate(&key, &self.prefix).map(|location| VersionEntry { location, details })
        };
        let mut entries = listed.into_iter().map(locate).collect::<Result<Vec<_>>>()?;
        let age = |entry: &VersionEntry| Reverse((entry.is_latest(), entry.last_modified()));
        entries.sort_by(|one, other| (one.key(), age(one)).cmp(&(other.key(), age(other))));
        // Ceph encodes the keys and not the marker, which is then the last key as it stands.
        if entries.last().is_none_or(|last| last.key() != next.key) {
            let decoded = keys.decode(&next.key).map(str::to_owned);
            next.key = decoded.unwrap_or(next.key);
        }
        Ok(Page { entries, next: next.if_truncated(is_truncated)? })
    }
}

fn read_version(reader: &mut Reader, is_delete_marker: bool) -> Result<(String, Details)> {
    let (mut key, mut id, mut details) = (None, String::new(), Details { is_delete_marker, ..Details::default() });
    while let Some(field) = reader.child()? {
        match field {
            "Key" => key = Some(reader.string()?),
            "VersionId" => id = reader.string()?,
            "IsLatest" => details.is_latest = reader.flag()?,
            "Size" => details.size = reader.number()?,
            "ETag" => details.etag = reader.etag()?,
            "LastModified" => details.last_modified = reader.time()?,
            "StorageClass" => details.storage_class = reader.storage_class()?,
            _ => reader.skip()?,
        }
    }
    details.version_id = Some(if id.is_empty() { "null".to_owned() } else { id });
    Ok((reader.require(key, "Key")?, details))
}
