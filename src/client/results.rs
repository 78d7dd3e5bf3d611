//! What calls give back.

use crate::protocol::s3::object::ObjectInfo;
use crate::protocol::s3::put::Stored;
use crate::{Buffer, Error, GpuBuffer, GpuBytes, Location, Report};
use bytes::Bytes;
use std::fmt;
use std::ops::Range;

/// Bytes that were read into memory which the client allocated. They are the caller's now, and no limit counts them.
#[derive(Clone)]
pub struct Object {
    pub(super) bytes: Bytes,
    pub(super) start: u64,
    pub(super) info: ObjectInfo,
    pub(super) report: Report,
}

/// A buffer that was filled.
#[derive(Debug)]
pub struct Filled<B = Buffer> {
    pub(super) buffer: B,
    pub(super) info: ObjectInfo,
    pub(super) report: Report,
}

/// A file that was written.
#[derive(Clone, Debug)]
pub struct Saved {
    pub(super) info: ObjectInfo,
    pub(super) report: Report,
}

/// Several ranges of one version of an object.
#[derive(Clone)]
pub struct Ranges {
    pub(super) parts: Vec<Bytes>,
    pub(super) info: ObjectInfo,
    pub(super) report: Report,
}

macro_rules! download_accessors {
    ($($result:ident $(<$memory:ident>)?),*) => {$(
        impl $(<$memory>)? $result $(<$memory>)? {
            /// The object's location, size, ETag and metadata.
            pub fn info(&self) -> &ObjectInfo {
                &self.info
            }

            /// How the download went.
            pub fn report(&self) -> &Report {
                &self.report
            }
        }
    )*};
}

download_accessors!(Object, Filled<B>, Saved, Ranges);

impl Object {
    /// The offsets of these bytes in the object, as for a Content-Range.
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }

    /// The bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The bytes, without a copy.
    pub fn into_bytes(self) -> Bytes {
        self.bytes
    }
}

impl<B> Filled<B> {
    /// The whole buffer, at the length that it was given with. After [`Get::scatter`](crate::Get::scatter), all of them.
    pub fn into_buffer(self) -> B {
        self.buffer
    }
}

impl Filled<GpuBuffer> {
    /// The filled bytes, without a copy.
    pub fn into_bytes(mut self) -> GpuBytes {
        self.buffer.truncate(self.report.bytes() as usize);
        self.buffer.into_bytes()
    }
}

impl Filled<Buffer> {
    /// The front of the buffer, as far as it was filled.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.report.bytes() as usize]
    }

    /// The filled bytes, without a copy.
    pub fn into_bytes(mut self) -> Bytes {
        self.buffer.truncate(self.report.bytes() as usize);
        self.buffer.into_bytes()
    }
}

impl Ranges {
    /// The bytes of each range, in the order asked for. They share one allocation.
    pub fn parts(&self) -> &[Bytes] {
        &self.parts
    }

    /// The same, without a copy.
    pub fn into_parts(self) -> Vec<Bytes> {
        self.parts
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("info", &self.info).field("report", &self.report).finish_non_exhaustive()
    }
}

impl fmt::Debug for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranges").field("info", &self.info).field("report", &self.report).finish_non_exhaustive()
    }
}

/// A failed [`Get::fill`](super::Get::fill), with the buffer. `?` turns it into an [`Error`].
#[derive(Debug)]
pub struct FillError<B = Buffer> {
    pub(super) error: Error,
    pub(super) buffer: Option<B>,
}

impl<B> FillError<B> {
    /// What failed.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The error, and the buffer, of which any part may have been written.
    ///
    /// The buffer is missing only if none was made yet, or if something may still touch it, as after a stuck NIC or
    /// GPU, or a fork during the call.
    pub fn into_parts(self) -> (Error, Option<B>) {
        (self.error, self.buffer)
    }
}

impl<B> fmt::Display for FillError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<B: fmt::Debug> std::error::Error for FillError<B> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl<B> From<FillError<B>> for Error {
    fn from(failure: FillError<B>) -> Error {
        failure.error
    }
}

/// An object that the server has stored.
#[derive(Clone, Debug)]
pub struct Written {
    location: Location,
    stored: Stored,
    report: Report,
}

impl Written {
    pub(crate) fn new(location: Location, (stored, report): (Stored, Report)) -> Written {
        Written { location, stored, report }
    }

    /// The object.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The new ETag, with its quotes.
    pub fn etag(&self) -> Option<&str> {
        self.stored.etag.as_deref()
    }

    /// The new version, in a bucket that keeps versions.
    pub fn version_id(&self) -> Option<&str> {
        self.stored.version_id.as_deref()
    }

    /// How the upload went. It counts as verified if the server repeated the checksum that it was sent.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
