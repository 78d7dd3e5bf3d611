//! ListBuckets.

use super::{Page, Reader};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::headers::Headers;
use crate::{Location, Result};
use std::time::SystemTime;

/// A bucket of the account.
#[derive(Clone, Debug)]
pub struct BucketEntry {
    name: String,
    created: Option<SystemTime>,
    region: Option<String>,
}

impl BucketEntry {
    /// The bucket's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When it was made.
    pub fn created(&self) -> Option<SystemTime> {
        self.created
    }

    /// Its region, if the server says.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }
}

pub struct BucketListing {
    pub headers: Headers,
}

impl BucketListing {
    pub fn request(&self, token: Option<&str>) -> Request {
        Request::new(Method::Get, &Location::service(), self.headers.clone())
            // AWS refuses a listing without pages to an account that may have over 10,000 buckets.
            .query("max-buckets", "1000")
            .query_if("continuation-token", token)
            .patient()
    }
}

pub fn parse(body: &[u8]) -> Result<Page<BucketEntry, String>> {
    let mut reader = Reader::open("ListAllMyBucketsResult", &["Buckets"], body)?;
    let mut page = Page { entries: Vec::new(), next: None };
    while let Some(name) = reader.child()? {
        match name {
            "Buckets" => {
                while let Some(name) = reader.child()? {
                    if name == "Bucket" { page.entries.push(read_bucket(&mut reader)?) } else { reader.skip()? }
                }
            }
            "ContinuationToken" => page.next = Some(reader.string()?).filter(|token| !token.is_empty()),
            _ => reader.skip()?,
        }
    }
    page.entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(page)
}

fn read_bucket(reader: &mut Reader) -> Result<BucketEntry> {
    let (mut name, mut created, mut region) = (None, None, None);
    while let Some(field) = reader.child()? {
        match field {
            "Name" => name = Some(reader.string()?),
            "CreationDate" => created = reader.time()?,
            "BucketRegion" => region = Some(reader.string()?).filter(|region| !region.is_empty()),
            _ => reader.skip()?,
        }
    }
    Ok(BucketEntry { name: reader.require(name, "Name")?, created, region })
}
