//! ListObjectsV2.

use super::headers::{Headers, quote_etag};
use super::{Request, xml};
use crate::protocol::http::Method;
use crate::{Error, Location, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use std::time::SystemTime;

#[derive(Clone)]
pub struct Listing {
    pub prefix: Location,
    pub delimiter: Option<String>,
    pub start_after: Option<String>,
    pub page_size: Option<u32>,
    pub headers: Headers,
}

pub struct Page {
    pub entries: Vec<ListEntry>,
    /// The token for the next page, if there is one.
    pub next: Option<String>,
}

/// An object, or a prefix that stands for all the keys under it.
#[derive(Clone, Debug)]
pub struct ListEntry {
    location: Location,
    is_prefix: bool,
    size: u64,
    etag: Option<String>,
    last_modified: Option<SystemTime>,
    storage_class: Option<String>,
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
        self.is_prefix
    }

    /// The object's size, or 0 for a prefix.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The ETag, with its quotes.
    pub fn etag(&self) -> Option<&str> {
        self.etag.as_deref()
    }

    /// When the object was written.
    pub fn last_modified(&self) -> Option<SystemTime> {
        self.last_modified
    }

    /// The storage class.
    pub fn storage_class(&self) -> Option<&str> {
        self.storage_class.as_deref()
    }
}

impl crate::IntoLocation for ListEntry {
    fn into_location(self) -> Result<Location> {
        Ok(self.location)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    is_truncated: bool,
    next_continuation_token: Option<String>,
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Contents>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
    #[serde(rename = "ETag")]
    etag: Option<String>,
    last_modified: Option<String>,
    storage_class: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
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
        let document: Document = xml::parse_result("ListBucketResult", "KeyCount", body)?;
        let encoded = document.encoding_type.is_some_and(|kind| kind.eq_ignore_ascii_case("url"));
        let mut entries = Vec::with_capacity(document.contents.len() + document.common_prefixes.len());
        for object in document.contents {
            let time = object.last_modified.and_then(|text| text.trim().parse::<jiff::Timestamp>().ok());
            entries.push(ListEntry {
                location: self.locate(&object.key, encoded)?,
                is_prefix: false,
                size: object.size,
                etag: object.etag.filter(|etag| !etag.is_empty()).as_deref().map(quote_etag),
                last_modified: time.and_then(|time| time.try_into().ok()),
                storage_class: object.storage_class,
            });
        }
        for CommonPrefix { prefix } in document.common_prefixes {
            let location = self.locate(&prefix, encoded)?;
            entries.push(ListEntry {
                location,
                is_prefix: true,
                size: 0,
                etag: None,
                last_modified: None,
                storage_class: None,
            });
        }
        entries.sort_by(|one, other| one.key().cmp(other.key()));

        let next = document.next_continuation_token.filter(|token| document.is_truncated && !token.is_empty());
        if document.is_truncated && next.is_none() {
            return Err(Error::protocol("the listing is truncated but has no continuation token"));
        }
        Ok(Page { entries, next })
    }

    fn locate(&self, key: &str, encoded: bool) -> Result<Location> {
        let decoded = match encoded {
            true => percent_decode_str(&key.replace('+', " ")).decode_utf8().map(String::from).ok(),
            false => Some(key.to_owned()),
        };
        // A caller may delete whatever is listed, so a key from outside the prefix must not get through.
        let within = decoded.filter(|key| key.starts_with(self.prefix.key()));
        within
            .and_then(|key| self.prefix.with_key(&key).ok())
            .ok_or_else(|| Error::protocol(format!("the listed key '{key:.200}' is malformed or outside the prefix")))
    }
}
