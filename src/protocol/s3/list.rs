//! ListObjectsV2.

use super::Request;
use super::headers::Headers;
use super::inventory::{self, KeyDecoder, Reader};
use crate::protocol::http::Method;
use crate::{Error, Location, Result};
use std::borrow::Cow;
use std::ops::Range;
use std::time::SystemTime;

#[derive(Clone)]
pub struct Listing {
    pub prefix: Location,
    pub delimiter: Option<String>,
    pub start_after: Option<String>,
    pub page_size: Option<u32>,
    pub headers: Headers,
}

pub type Page = inventory::Page<ListEntry, String>;

/// An object, or a prefix that stands for all the keys under it.
#[derive(Clone, Debug)]
pub struct ListEntry {
    location: Location,
    details: Details,
}

#[derive(Clone, Debug, Default)]
struct Details {
    is_prefix: bool,
    size: u64,
    etag: Option<String>,
    last_modified: Option<SystemTime>,
    storage_class: Option<Cow<'static, str>>,
}

impl ListEntry {
    /// The object or prefix.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The whole key or prefix.
    pub fn key(&self) -> &str {
        self.location.key()
    }

    /// Whether this is a common prefix. Only a listing with a delimiter has them.
    pub fn is_prefix(&self) -> bool {
        self.details.is_prefix
    }

    /// The object's size, or 0 for a prefix.
    pub fn size(&self) -> u64 {
        self.details.size
    }

    /// The ETag, with its quotes.
    pub fn etag(&self) -> Option<&str> {
        self.details.etag.as_deref()
    }

    /// When the object was written.
    pub fn last_modified(&self) -> Option<SystemTime> {
        self.details.last_modified
    }

    /// The storage class.
    pub fn storage_class(&self) -> Option<&str> {
        self.details.storage_class.as_deref()
    }
}

impl crate::IntoLocation for ListEntry {
    fn into_location(self) -> Result<Location> {
        Ok(self.location)
    }
}

impl Listing {
    pub fn request(&self, token: Option<&str>) -> Request {
        Request::to_bucket(Method::Get, &self.prefix, self.headers.clone())
            .query("list-type", "2")
            // Keys may hold characters that XML cannot.
            .query("encoding-type", "url")
            .query("prefix", self.prefix.key())
            .query_if("delimiter", self.delimiter.as_deref())
            .query_if("start-after", self.start_after.as_deref().filter(|_| token.is_none()))
            .query_if("max-keys", self.page_size.map(|keys| keys.to_string()).as_deref())
            .query_if("continuation-token", token)
            .patient()
    }

    /// The page's objects and prefixes, in the order of their keys.
    pub fn parse(&self, body: &[u8]) -> Result<Page> {
        let mut reader = Reader::open("ListBucketResult", &["KeyCount"], body)?;
        // Whether the keys are encoded may be said after them, so they wait here, end to end.
        let (mut listed_keys, mut listed) = (String::new(), Vec::new());
        let (mut keys, mut token, mut is_truncated) = (KeyDecoder::new(""), String::new(), false);
        while let Some(name) = reader.child()? {
            match name {
                "Contents" => listed.push(read_object(&mut reader, &mut listed_keys)?),
                "CommonPrefixes" => {
                    let key = append(&mut listed_keys, &reader.string_of("Prefix")?);
                    listed.push((key, Details { is_prefix: true, ..Details::default() }));
                }
                "IsTruncated" => is_truncated = reader.flag()?,
                "NextContinuationToken" => token = reader.string()?,
                "EncodingType" => keys = KeyDecoder::new(reader.text()?),
                _ => reader.skip()?,
            }
        }
        let mut entries = Vec::with_capacity(listed.len());
        for (key, details) in listed {
            entries.push(ListEntry { location: keys.locate(&listed_keys[key], &self.prefix)?, details });
        }
        entries.sort_by(|one, other| (one.key(), one.is_prefix()).cmp(&(other.key(), other.is_prefix())));
        if is_truncated && token.is_empty() {
            return Err(Error::protocol("the listing is truncated but has no continuation token"));
        }
        Ok(Page { entries, next: is_truncated.then_some(token) })
    }
}

fn read_object(reader: &mut Reader, listed_keys: &mut String) -> Result<(Range<usize>, Details)> {
    let (mut key, mut size, mut details) = (None, None, Details::default());
    while let Some(field) = reader.child()? {
        match field {
            "Key" => key = Some(append(listed_keys, reader.text()?)),
            "Size" => size = Some(reader.number()?),
            "ETag" => details.etag = reader.etag()?,
            "LastModified" => details.last_modified = reader.time()?,
            "StorageClass" => details.storage_class = reader.storage_class()?,
            _ => reader.skip()?,
        }
    }
    details.size = reader.require(size, "Size")?;
    Ok((reader.require(key, "Key")?, details))
}

fn append(listed_keys: &mut String, key: &str) -> Range<usize> {
    listed_keys.push_str(key);
    listed_keys.len() - key.len()..listed_keys.len()
}
