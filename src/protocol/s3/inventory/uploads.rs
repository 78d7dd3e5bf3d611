//! ListMultipartUploads, and the calls on an upload that is known only by its id.

use super::{KeyDecoder, Marker, Page, Reader};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::headers::Headers;
use crate::{Location, Result};
use std::time::SystemTime;

/// A multipart upload that has been neither completed nor aborted.
#[derive(Clone, Debug)]
pub struct UploadEntry {
    location: Location,
    id: String,
    started: Option<SystemTime>,
}

impl UploadEntry {
    /// The object that it would make.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// That object's key.
    pub fn key(&self) -> &str {
        self.location.key()
    }

    /// The server's id for the upload.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// When it was opened. SeaweedFS does not say.
    pub fn started(&self) -> Option<SystemTime> {
        self.started
    }
}

#[derive(Clone)]
pub struct UploadListing {
    pub prefix: Location,
    pub page_size: Option<u32>,
    pub headers: Headers,
}

impl UploadListing {
    /// Asks for no encoding: Ceph would encode the keys and not say so, and SeaweedFS would say so and not do it.
    pub fn request(&self, marker: Option<&Marker>) -> Request {
        Request::to_bucket(Method::Get, &self.prefix, self.headers.clone())
            .query("uploads", "")
            .query_if("prefix", Some(self.prefix.key()).filter(|prefix| !prefix.is_empty()))
            .query_if("max-uploads", self.page_size.map(|uploads| uploads.to_string()).as_deref())
            .query_if("key-marker", marker.and_then(Marker::key))
            .query_if("upload-id-marker", marker.and_then(Marker::id).filter(|_| !self.prefix.is_directory_bucket()))
            .patient()
    }

    pub fn parse(&self, body: &[u8]) -> Result<Page<UploadEntry, Marker>> {
        let mut reader = Reader::open("ListMultipartUploadsResult", &["MaxUploads", "Upload"], body)?;
        let (mut entries, mut next, mut is_truncated) = (Vec::new(), Marker::default(), false);
        while let Some(name) = reader.child()? {
            match name {
                "Upload" => entries.push(self.read_upload(&mut reader)?),
                "IsTruncated" => is_truncated = reader.flag()?,
                "NextKeyMarker" => next.key = reader.string()?,
                "NextUploadIdMarker" => next.id = reader.string()?,
                _ => reader.skip()?,
            }
        }
        Ok(Page { entries, next: next.if_truncated(is_truncated)? })
    }

    fn read_upload(&self, reader: &mut Reader) -> Result<UploadEntry> {
        let (mut location, mut id, mut started) = (None, None, None);
        while let Some(field) = reader.child()? {
            match field {
                "Key" => location = Some(KeyDecoder::new("").locate(reader.text()?, &self.prefix)?),
                "UploadId" => id = Some(reader.string()?),
                "Initiated" => started = reader.time()?,
                _ => reader.skip()?,
            }
        }
        Ok(UploadEntry { location: reader.require(location, "Key")?, id: reader.require(id, "UploadId")?, started })
    }
}

/// ListParts, only to learn that the server knows the upload.
pub fn look_up(object: &Location, id: &str, headers: Headers) -> Request {
    Request::new(Method::Get, object, headers).query("uploadId", id).query("max-parts", "1")
}

pub fn parse_look_up(body: &[u8]) -> Result<()> {
    Reader::open("ListPartsResult", &["UploadId"], body).map(drop)
}

pub fn abort(object: &Location, id: &str, headers: Headers) -> Request {
    Request::new(Method::Delete, object, headers).query("uploadId", id)
}
