//! Copying and deleting objects.

use super::request_builder::{RequestBuilder, attribute_options, call_options, object_options};
use super::{Client, Written};
use crate::engine::copy::{Splitting, copy};
use crate::engine::delete;
use crate::protocol::s3::copy;
use crate::protocol::s3::get::ObjectRef;
use crate::{IntoLocation, Location, Result};
use futures_util::future::BoxFuture;

impl Client {
    /// Copies an object of any size within the server.
    pub fn copy(&self, source: impl IntoLocation, destination: impl IntoLocation) -> CopyObject {
        let source = source.into_location().and_then(Location::into_object);
        CopyObject {
            request: RequestBuilder::object(self, "COPY to", destination),
            source,
            version: None,
            split: Splitting::default(),
        }
    }

    /// Deletes an object. One that does not exist counts as deleted.
    pub fn delete(&self, object: impl IntoLocation) -> Delete {
        Delete { request: RequestBuilder::object(self, "DELETE", object), version: None }
    }
}

/// A copy. Awaiting it gives a [`Written`].
///
/// The source's content headers, metadata and tags are kept, except those set here. Conditions apply to the destination.
#[must_use = "a call does nothing until it is awaited"]
pub struct CopyObject {
    request: RequestBuilder,
    source: Result<Location>,
    version: Option<String>,
    split: Splitting,
}

/// The deletion of one object.
#[must_use = "a call does nothing until it is awaited"]
pub struct Delete {
    request: RequestBuilder,
    version: Option<String>,
}

call_options!(CopyObject, Delete);
object_options!(CopyObject);
attribute_options!(CopyObject);

impl CopyObject {
    /// Copies this version of the source, not the latest.
    pub fn source_version(mut self, id: impl Into<String>) -> CopyObject {
        self.version = self.request.version(id.into());
        self
    }

    /// Copies a larger source in parallel parts of this size. By default only a source over 5 GB is split.
    pub fn part_size(mut self, bytes: u64) -> CopyObject {
        self.split.above = Some(bytes);
        self
    }

    /// Copies in parts whatever the size.
    pub fn multipart(mut self) -> CopyObject {
        self.split.always = true;
        self
    }
}

impl Delete {
    /// Deletes this version for good.
    pub fn version(mut self, id: impl Into<String>) -> Delete {
        self.version = self.request.version(id.into());
        self
    }
}

impl IntoFuture for CopyObject {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let source =
                ObjectRef { location: self.source?, version: self.version, headers: copy::source_headers(&headers) };
            let (location, split) = (job.location.clone(), self.split);
            Ok(Written::new(location, job.run(move |call| copy(call, source, headers, split)).await?))
        })
    }
}

impl IntoFuture for Delete {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            job.run(async move |call| delete::one(&call, self.version.as_deref(), headers).await).await.map(drop)
        })
    }
}
