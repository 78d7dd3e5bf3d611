//! GetObject and HeadObject, and the checks that a reply passes before its body may touch a destination.

use super::Request;
use super::headers::{self, Headers};
use super::object::ObjectInfo;
use crate::protocol::http::{ByteRange, ContentRange, Head, Method};
use crate::{Error, ErrorKind, Location, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The object to read, with the caller's conditions and headers.
#[derive(Clone)]
pub struct ObjectRef {
    pub location: Location,
    pub version: Option<String>,
    pub headers: Headers,
}

/// What every later reply must share with the first, so that two versions are never mixed.
#[derive(Default)]
pub struct Identity {
    /// Only a strong ETag promises the same bytes.
    pub etag: Option<String>,
    pub size: Option<u64>,
    pub version_id: Option<String>,
    /// The object has been replaced. Only then is its version asked for by id, which takes a permission of its own.
    superseded: AtomicBool,
    /// Kept only for reads by RDMA, whose replies may have no ETag.
    pub last_modified: Option<String>,
    /// Headers that stand in for whichever of the two is missing, with their values.
    stand_ins: Vec<(&'static str, Option<String>)>,
}

/// Which bytes of the object a reply's body holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: u64,
    /// This and `size` are `None` for a whole object that is sent without a length.
    pub end: Option<u64>,
    pub size: Option<u64>,
    /// A range was asked for, and this is the whole object instead.
    pub range_ignored: bool,
}

impl ObjectRef {
    pub fn get(&self, range: Option<ByteRange>) -> Request {
        match range {
            Some(range) => self.request(Method::Get).header("range", range.to_string()),
            None => self.request(Method::Get),
        }
    }

    pub fn head(&self) -> Request {
        self.request(Method::Head)
    }

    /// The same object, on the condition that it is still the version first seen.
    pub fn pinned(&self, identity: &Identity) -> ObjectRef {
        let version = identity.version_id.as_ref().filter(|_| identity.superseded.load(Relaxed));
        let version = version.or(self.version.as_ref()).cloned();
        let Some(etag) = &identity.etag else { return ObjectRef { version, ..self.clone() } };
        let mut headers = self.headers.filtered(|name| !headers::is_condition(name));
        headers.set("if-match", etag.clone());
        ObjectRef { location: self.location.clone(), version, headers }
    }

    fn request(&self, method: Method) -> Request {
        Request::new(method, &self.location, self.headers.clone()).query_if("versionId", self.version.as_deref())
    }

    /// Enforces the caller's If-Match, or else its If-Unmodified-Since, in case the server did not.
    pub fn check_condition(&self, head: &Head) -> Result<()> {
        let failed = |reason: String| Err(Error::new(ErrorKind::PreconditionFailed, reason));
        if let Some(wanted) = self.headers.get("if-match") {
            return match head.fields.get("etag") {
                Some(etag) if wanted != "*" && !wanted.split(',').any(|one| same_etag(one, etag)) => {
                    failed(format!("the object's ETag is {etag}, not {wanted}"))
                }
                _ => Ok(()),
            };
        }
        let Some(limit) = self.headers.get("if-unmodified-since") else { return Ok(()) };
        let time = |text: &str| httpdate::parse_http_date(text).ok();
        match head.fields.get("last-modified") {
            Some(written) if time(limit).is_some_and(|limit| time(written) > Some(limit)) => {
                failed(format!("the object was written on {written}"))
            }
            _ => Ok(()),
        }
    }

    pub fn info_from_head(&self, head: Head) -> Result<ObjectInfo> {
        self.check_condition(&head)?;
        Ok(ObjectInfo { location: self.location.clone(), size: head.fields.content_length()?, fields: head.fields })
    }
}

impl Extent {
    /// Works out what a successful reply holds, and refuses it unless that is `asked` or the whole object.
    pub fn of(head: &Head, asked: Option<ByteRange>) -> Result<Extent> {
        let length = head.framing.remaining();
        let content_range = match (head.status, head.fields.get("content-range")) {
            (200 | 206, Some(value)) => ContentRange::parse(value)?,
            (200, None) => return Ok(Extent { start: 0, end: length, size: length, range_ignored: asked.is_some() }),
            (206, None) => return Err(Error::protocol("a partial reply has no Content-Range")),
            (status, _) => return Err(Error::protocol(format!("the status {status} does not answer a GET"))),
        };
        let ContentRange { bytes, size } = content_range;
        let wanted = asked.map_or(0..size, |range| range.within(size));
        let range_ignored = head.status == 200 && bytes != wanted && bytes == (0..size);
        if bytes != wanted && !range_ignored {
            return Err(Error::protocol(format!("the reply holds the bytes {bytes:?}, not {wanted:?}")));
        }
        if let Some(length) = length.filter(|&length| length != bytes.end - bytes.start) {
            return Err(Error::protocol(format!("the reply for the bytes {bytes:?} has a length of {length}")));
        }
        Ok(Extent { start: bytes.start, end: Some(bytes.end), size: Some(size), range_ignored })
    }
}

impl Identity {
    pub fn of(info: &ObjectInfo) -> Identity {
        let usable = |etag: &&str| !etag.starts_with("W/") && !etag.is_empty() && headers::is_printable(etag);
        let etag = info.etag().filter(usable).map(str::to_owned);
        let mut stand_ins = Vec::new();
        let mut keep = |name: &'static str| stand_ins.push((name, info.header(name).map(str::to_owned)));
        if etag.is_none() {
            keep("etag");
            keep("last-modified");
        }
        // A server that inflates an object as it sends it may take ranges from the stored bytes, under one ETag.
        if info.size.is_none() {
            keep("content-encoding");
        }
        // The version `null` is whatever was last written while versioning was off.
        let version_id = info.version_id().filter(|id| !matches!(*id, "" | "null")).map(str::to_owned);
        Identity {
            etag,
            size: info.size,
            version_id,
            superseded: AtomicBool::new(false),
            last_modified: None,
            stand_ins,
        }
    }

    /// Whether a request to `asked` that failed with `error` is worth pinning anew, now to the version's id.
    pub fn goes_on_by_id(&self, asked: &ObjectRef, error: &Error) -> bool {
        let goes_on = error.kind() == ErrorKind::ObjectChanged && self.version_id.is_some() && asked.version.is_none();
        self.superseded.fetch_or(goes_on, Relaxed);
        goes_on
    }

    /// As [`explain_later_refusal`], since a caller may have the right to read only the latest version.
    pub fn explain_refusal(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::AccessDenied if self.superseded.load(Relaxed) => {
                error.meaning(ErrorKind::ObjectChanged, CHANGED)
            }
            _ => explain_later_refusal(error),
        }
    }

    /// Compares a later reply with the first, since a server may ignore If-Match.
    pub fn check(&self, head: &Head, size: Option<u64>) -> Result<()> {
        if !self.stand_ins.iter().all(|(name, first)| head.fields.get(name) == first.as_deref()) {
            return Err(changed());
        }
        self.check_parts(head.fields.get("etag"), size)
    }

    pub fn check_parts(&self, etag: Option<&str>, size: Option<u64>) -> Result<()> {
        let same_tag = self.etag.as_deref().is_none_or(|first| etag.is_some_and(|etag| same_etag(first, etag)));
        let same_size = self.size.zip(size).is_none_or(|(first, size)| first == size);
        if same_tag && same_size { Ok(()) } else { Err(changed()) }
    }
}

const CHANGED: &str = "the object changed during the transfer";

pub fn changed() -> Error {
    Error::new(ErrorKind::ObjectChanged, CHANGED)
}

/// For a request that follows a good one, these refusals mean that the object was replaced or removed.
pub fn explain_later_refusal(error: Error) -> Error {
    match error.kind() {
        ErrorKind::PreconditionFailed | ErrorKind::NotFound | ErrorKind::InvalidRange => {
            error.meaning(ErrorKind::ObjectChanged, CHANGED)
        }
        _ => error,
    }
}

pub fn same_etag(one: &str, other: &str) -> bool {
    one.trim().trim_matches('"') == other.trim().trim_matches('"')
}
