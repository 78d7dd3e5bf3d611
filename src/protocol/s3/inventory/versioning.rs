//! GetBucketVersioning and PutBucketVersioning.

use super::Reader;
use crate::protocol::http::Method;
use crate::protocol::s3::checksum::content_md5;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::{Request, xml};
use crate::{Location, Result};

pub fn get(bucket: &Location, headers: Headers) -> Request {
    Request::to_bucket(Method::Get, bucket, headers).query("versioning", "")
}

pub fn put(bucket: &Location, enabled: bool, headers: Headers) -> Request {
    let (namespace, status) = (xml::NAMESPACE, if enabled { "Enabled" } else { "Suspended" });
    let document =
        format!("<VersioningConfiguration xmlns=\"{namespace}\"><Status>{status}</Status></VersioningConfiguration>");
    let md5 = content_md5([document.as_bytes()]);
    Request { method: Method::Put, ..get(bucket, headers) }.header("content-md5", md5).document(document)
}

/// Whether versioning is on.
pub fn parse(body: &[u8]) -> Result<bool> {
    let (mut reader, mut enabled) = (Reader::open("VersioningConfiguration", &["Status"], body)?, false);
    while let Some(name) = reader.child()? {
        if name == "Status" { enabled = reader.text()?.trim() == "Enabled" } else { reader.skip()? }
    }
    Ok(enabled)
}
