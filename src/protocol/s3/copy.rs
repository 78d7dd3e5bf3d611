//! CopyObject and UploadPartCopy.

use super::get::{Identity, ObjectRef};
use super::headers::{self, Headers};
use super::multipart::Upload;
use super::object::ObjectInfo;
use super::{Request, encode, xml};
use crate::location::access_point::is_arn;
use crate::protocol::http::{ByteRange, Method};
use crate::{Error, Location, Result};
use serde::Deserialize;

/// The most that one call copies. S3 says "5 GB", so this takes the smaller reading.
pub const SINGLE_COPY_MAX_BYTES: u64 = 5_000_000_000;

pub fn whole(source: &ObjectRef, identity: &Identity, destination: &Location, mut headers: Headers) -> Request {
    // S3 would otherwise take the source's tags, and drop these without a word.
    if headers.get("x-amz-tagging").is_some() && headers.get("x-amz-tagging-directive").is_none() {
        headers.set("x-amz-tagging-directive", "REPLACE");
    }
    from_source(Request::new(Method::Put, destination, headers), source, identity)
}

pub fn part(source: &ObjectRef, identity: &Identity, upload: &Upload, number: u32, range: ByteRange) -> Request {
    let request = upload.numbered(Request::new(Method::Put, &upload.location, upload.common_headers()), number);
    let request = from_source(request, source, identity);
    // S3 takes a range only of a source of over 5 MB, and an empty source has none.
    match range == (ByteRange::Bounded { start: 0, end: identity.size.unwrap_or_default() }) {
        true => request,
        false => request.header("x-amz-copy-source-range", range.to_string()),
    }
}

fn from_source(request: Request, source: &ObjectRef, identity: &Identity) -> Request {
    let (bucket, key) = (source.location.bucket(), encode::path(source.location.key()));
    let mut path = match bucket {
        _ if is_arn(bucket) => format!("{}/object/{key}", encode::path(bucket)),
        _ if source.location.is_directory_bucket() => format!("{}/{key}", encode::component(bucket)),
        _ => format!("/{}/{key}", encode::component(bucket)),
    };
    if let Some(version) = &source.version {
        path += &format!("?versionId={}", encode::component(version));
    }
    let request = request.header("x-amz-copy-source", path).slow();
    match &identity.etag {
        Some(etag) if request.headers.get("x-amz-copy-source-if-match").is_none() => {
            request.header("x-amz-copy-source-if-match", etag.clone())
        }
        _ => request,
    }
}

/// The headers for a HEAD of the source: its conditions and key under their plain names, who pays, and whatever
/// the caller sends that is not S3's own, such as a gateway's key.
pub fn source_headers(given: &Headers) -> Headers {
    let is_the_callers =
        |name: &str| !name.starts_with("x-amz-") && !headers::is_attribute(name) && !headers::is_condition(name);
    let mut headers = given.filtered(|name| name == headers::REQUEST_PAYER || is_the_callers(name));
    for (name, value) in given.iter() {
        match name.strip_prefix("x-amz-copy-source-") {
            Some(plain) if headers::is_condition(plain) => headers.set(plain.to_owned(), value.to_owned()),
            Some(plain) => headers.set(format!("x-amz-{plain}"), value.to_owned()),
            None => {}
        }
    }
    headers
}

/// Whether S3 carries this header over from the source in a single copy.
pub fn is_inherited(name: &str) -> bool {
    const NAMES: &[&str] =
        &["cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"];
    NAMES.contains(&name) || name.starts_with("x-amz-meta-")
}

/// Adds the source's content headers and metadata, where the caller gave none of that name.
pub fn inherit(headers: &mut Headers, source: &ObjectInfo) -> Result<()> {
    for (name, value) in &source.headers() {
        if is_inherited(name.as_str()) && headers.get(name.as_str()).is_none() {
            // A `HeaderValue` holds no line break, so it is as safe to send as it was to receive.
            let text = str::from_utf8(value.as_bytes())
                .map_err(|_| Error::invalid(format!("the source's {name} is not UTF-8: set one for the copy")))?;
            headers.set(name.as_str().to_owned(), text.to_owned());
        }
    }
    Ok(())
}

/// The ETag in a `CopyObjectResult` or a `CopyPartResult`.
pub fn parse_etag(root: &str, body: &[u8]) -> Result<String> {
    #[derive(Deserialize)]
    struct Copied {
        #[serde(rename = "ETag")]
        etag: String,
    }
    Ok(headers::quote_etag(&xml::parse_result::<Copied>(root, "ETag", body)?.etag))
}
