//! Appending and renaming, which only directory buckets can do.

use super::request_builder::{RequestBuilder, attribute_options, call_options, object_options};
use super::{Client, Written};
use crate::engine::request;
use crate::protocol::s3::headers::quote_etag;
use crate::protocol::s3::multipart::PART_MAX_BYTES;
use crate::protocol::s3::payload::Payload;
use crate::{Error, IntoLocation, Location, Result};
use futures_util::future::BoxFuture;

impl Client {
    /// Adds up to 5 GiB of host memory to an object in a directory bucket, which must have exactly `offset` bytes.
    ///
    /// An offset of 0 also makes a new object. Any other bucket gives [`Unsupported`](crate::ErrorKind::Unsupported).
    ///
    /// ```no_run
    /// # async fn example(client: objring::Client) -> objring::Result<()> {
    /// let log = "s3://logs--usw2-az1--x-s3/today";
    /// client.append(log, 0, "one\n").await?;
    /// client.append(log, 4, "two\n").await?;
    /// client.rename(log, "s3://logs--usw2-az1--x-s3/yesterday").if_none_match("*").await?;
    /// # Ok(()) }
    /// ```
    pub fn append(&self, object: impl IntoLocation, offset: u64, bytes: impl Into<Payload>) -> Append {
        let (mut request, bytes): (_, Payload) = (RequestBuilder::object(self, "APPEND to", object), bytes.into());
        if bytes.is_empty() || bytes.on_gpu().is_some() {
            request.refuse(Error::invalid("an append needs at least one byte, in host memory"));
        } else if bytes.len() > PART_MAX_BYTES {
            request.refuse(Error::limit("an append is limited to 5 GiB"));
        }
        Append { request, offset, bytes }
    }

    /// Gives an object another key in the same directory bucket, at once. It replaces any object of that key.
    ///
    /// Any other bucket gives [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn rename(&self, source: impl IntoLocation, destination: impl IntoLocation) -> Rename {
        let source = source.into_location().and_then(Location::into_object);
        let mut request = RequestBuilder::object(self, "RENAME to", destination);
        if source.as_ref().ok().zip(request.location()).is_some_and(|(from, to)| from.bucket() != to.bucket()) {
            request.refuse(Error::invalid("a rename stays within one bucket"));
        }
        Rename { request, source }
    }
}

/// An append. Awaiting it gives a [`Written`].
///
/// It is never applied twice. A wrong offset gives [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed), and a
/// failure after a lost reply [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
#[must_use = "a call does nothing until it is awaited"]
pub struct Append {
    request: RequestBuilder,
    offset: u64,
    bytes: Payload,
}

/// A rename.
///
/// After a lost reply it is sent again with a token by which the server knows it. A failure then gives
/// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
#[must_use = "a call does nothing until it is awaited"]
pub struct Rename {
    request: RequestBuilder,
    source: Result<Location>,
}

call_options!(Append, Rename);
object_options!(Append);
attribute_options!(Append);

impl Rename {
    /// Goes ahead only if the destination has this ETag, with or without its quotes.
    pub fn if_match(self, etag: impl AsRef<str>) -> Rename {
        self.header("if-match", quote_etag(etag.as_ref()))
    }

    /// With `"*"`, goes ahead only if there is no object at the destination.
    pub fn if_none_match(self, etag: impl AsRef<str>) -> Rename {
        self.header("if-none-match", quote_etag(etag.as_ref()))
    }

    /// Goes ahead only if the source has this ETag.
    pub fn source_if_match(self, etag: impl AsRef<str>) -> Rename {
        self.header("x-amz-rename-source-if-match", quote_etag(etag.as_ref()))
    }
}

impl IntoFuture for Append {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let ((job, headers), offset, bytes) = (self.request.finish()?, self.offset, self.bytes);
            let location = job.location.clone();
            Ok(Written::new(location, job.run(move |call| request::append(call, headers, offset, bytes)).await?))
        })
    }
}

impl IntoFuture for Rename {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let ((job, headers), source) = (self.request.finish()?, self.source?);
            job.run(move |call| request::rename(call, source, headers)).await.map(drop)
        })
    }
}
