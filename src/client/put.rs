//! Writing an object.

use super::draft::{Draft, attribute_options, call_options, object_options};
use super::{Client, MultipartUpload, Writer, Written};
use crate::Result;
use crate::s3::location::IntoLocation;
use crate::s3::payload::Payload;
use crate::transfer::upload;
use futures_util::future::BoxFuture;
use std::path::PathBuf;

impl Client {
    /// Writes an object from memory, in parallel parts if it is large. The bytes are shared, not copied.
    pub fn put(&self, object: impl IntoLocation, bytes: impl Into<Payload>) -> Put {
        Put { draft: Draft::object(self, "PUT", object), origin: Origin::Memory(bytes.into()) }
    }

    /// Writes an object from a regular file, a few parts at a time. It fails if the file changes meanwhile.
    pub fn put_file(&self, object: impl IntoLocation, path: impl Into<PathBuf>) -> Put {
        Put { draft: Draft::object(self, "PUT", object), origin: Origin::File(path.into()) }
    }

    /// Writes an object whose bytes come later: through a [`Writer`], or as numbered parts.
    pub fn upload(&self, object: impl IntoLocation) -> Upload {
        Upload { draft: Draft::object(self, "PUT", object), expected_size: None }
    }
}

/// An upload. Awaiting it gives a [`Written`]. One that fails or is dropped is aborted on the server.
///
/// A conditional write ends in one of three ways: written (`Ok`), refused
/// ([`PreconditionFailed`](crate::ErrorKind::PreconditionFailed), or any other error), or unknown
/// ([`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown)). One that meets a race with another write starts over.
#[must_use = "a call does nothing until it is awaited"]
pub struct Put {
    draft: Draft,
    origin: Origin,
}

enum Origin {
    Memory(Payload),
    File(PathBuf),
}

/// The options of an upload whose bytes come later.
#[must_use = "choose `writer` or `multipart`"]
pub struct Upload {
    draft: Draft,
    expected_size: Option<u64>,
}

call_options!(Put, Upload);
object_options!(Put, Upload);
attribute_options!(Put, Upload);

impl IntoFuture for Put {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (spec, headers) = self.draft.finish()?;
            let location = spec.location.clone();
            let outcome = match self.origin {
                Origin::Memory(bytes) => spec.run(move |call| upload::from_memory(call, headers, bytes)).await,
                Origin::File(path) => spec.run(move |call| upload::from_file(call, headers, path)).await,
            };
            Ok(Written::new(location, outcome?))
        })
    }
}

impl Upload {
    /// About how many bytes the writer will get. Without it, a writer is limited to 10,000 parts of the usual size.
    pub fn expected_size(mut self, bytes: u64) -> Upload {
        self.expected_size = Some(bytes);
        self
    }

    /// Starts a writer, for data of unknown length.
    ///
    /// It does not keep the parts that it has sent, so a conditional write of several parts that meets a race ends
    /// in [`Conflict`](crate::ErrorKind::Conflict), and starting over is up to you.
    pub fn writer(self) -> Result<Writer> {
        let (spec, headers) = self.draft.finish()?;
        Writer::start(spec, headers, self.expected_size)
    }

    /// Opens a multipart upload whose parts you number and send yourself. A `timeout` applies to each step.
    pub async fn multipart(self) -> Result<MultipartUpload> {
        let (spec, headers) = self.draft.finish()?;
        MultipartUpload::open(spec, headers).await
    }
}
