//! Writing an object.

use super::request_builder::{RequestBuilder, attribute_options, call_options, object_options};
use super::writer::Size;
use super::{Client, MultipartUpload, Writer, Written};
use crate::data::StateFolder;
use crate::engine::upload;
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::payload::Payload;
use crate::{Error, GpuStream, IntoLocation, Result};
use futures_util::future::BoxFuture;
use std::path::PathBuf;

impl Client {
    /// Writes an object from host or GPU memory, in parallel parts if it is large. The bytes are shared, not copied.
    ///
    #[doc = example_with_client!()]
    /// let first = client.put("s3://test/count", "1").content_type("text/plain").if_none_match("*").await?;
    /// let etag = first.etag().ok_or("no ETag")?;
    /// client.put("s3://test/count", "2").if_match(etag).await?;
    ///
    /// let stale = client.put("s3://test/count", "3").if_match(etag).await.unwrap_err();
    /// assert_eq!(stale.kind(), objring::ErrorKind::PreconditionFailed);
    /// # Ok(()) }
    /// ```
    pub fn put(&self, object: impl IntoLocation, bytes: impl Into<Payload>) -> Put {
        Put::new(RequestBuilder::object(self, "PUT", object), Origin::Memory(bytes.into()))
    }

    /// Writes an object from a regular file, a few parts at a time. It fails if the file changes meanwhile.
    pub fn put_file(&self, object: impl IntoLocation, path: impl Into<PathBuf>) -> Put {
        Put::new(RequestBuilder::object(self, "PUT", object), Origin::File(path.into(), None))
    }

    /// Writes an object whose bytes come later: through a [`Writer`], or as numbered parts.
    pub fn upload(&self, object: impl IntoLocation) -> Upload {
        Upload { request: RequestBuilder::object(self, "PUT", object), size: Size::Unknown }
    }
}

/// An upload. Awaiting it gives a [`Written`]. One that fails or is dropped is aborted on the server, unless
/// it is to [`resume`](Put::resume).
///
/// A conditional write ends in one of three ways: written (`Ok`), refused
/// ([`PreconditionFailed`](crate::ErrorKind::PreconditionFailed), or any other error), or unknown
/// ([`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown)). One that meets a race with another write starts over.
/// On a server that would ignore the condition it is refused, as [`Unsupported`](crate::ErrorKind::Unsupported).
#[must_use = "a call does nothing until it is awaited"]
pub struct Put {
    request: RequestBuilder,
    origin: Origin,
    stated: Option<Checksum>,
    after: Option<GpuStream>,
}

enum Origin {
    Memory(Payload),
    File(PathBuf, Option<Box<StateFolder>>),
}

/// The options of an upload whose bytes come later.
#[must_use = "choose `writer` or `multipart`"]
pub struct Upload {
    request: RequestBuilder,
    size: Size,
}

call_options!(Put, Upload);
object_options!(Put, Upload);
attribute_options!(Put, Upload);

impl Put {
    fn new(request: RequestBuilder, origin: Origin) -> Put {
        Put { request, origin, stated: None, after: None }
    }

    /// States the CRC-64/NVME of all the bytes. If they have another, the upload fails.
    ///
    /// With it, up to one part of GPU memory goes by direct RDMA without being copied back to be summed.
    pub fn crc64nvme(mut self, value: u64) -> Put {
        self.stated = Some(Checksum::crc64nvme(value));
        self
    }

    /// For [`Client::put_file`]: leaves the upload open if the call fails, is dropped or is killed, and goes on with it.
    ///
    /// Its state is a file in `$XDG_STATE_HOME/objring`, or else `~/.local/state/objring`, until the object is whole.
    /// If the file or the options have changed, the upload starts over, and
    /// [`Report::restart_reason`](crate::Report::restart_reason) says so. While another call resumes the same upload,
    /// this one fails with [`Conflict`](crate::ErrorKind::Conflict).
    pub fn resume(self) -> Put {
        self.with_state(StateFolder::from_env())
    }

    /// As [`Put::resume`], with the state in `folder`, which is made if need be.
    pub fn resume_in(self, folder: impl Into<PathBuf>) -> Put {
        self.with_state(StateFolder(Some(folder.into())))
    }

    fn with_state(mut self, folder: StateFolder) -> Put {
        match &mut self.origin {
            Origin::File(_, resume) => *resume = Some(Box::new(folder)),
            Origin::Memory(_) => self.request.refuse(Error::invalid("only `put_file` can resume")),
        }
        self
    }

    /// Reads the bytes only once the work that is on `stream` has finished.
    pub fn after(mut self, stream: GpuStream) -> Put {
        self.after = Some(stream);
        self
    }
}

impl IntoFuture for Put {
    type Output = Result<Written>;
    type IntoFuture = BoxFuture<'static, Result<Written>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let location = job.location.clone();
            let Put { origin, stated, after, .. } = self;
            let uploading = job.run(async move |call| {
                if let Some(stream) = after {
                    Box::pin(call.on_gpu(stream.finished())).await?;
                }
                match origin {
                    Origin::Memory(bytes) => upload::from_memory(call, headers, bytes, stated).await,
                    Origin::File(path, resume) => {
                        Box::pin(upload::from_file(call, headers, path.into(), stated, resume.as_deref())).await
                    }
                }
            });
            Ok(Written::new(location, uploading.await?))
        })
    }
}

impl Upload {
    /// About how many bytes the writer will get. Its parts then have one size; without it they double every 1,000,
    /// except on R2.
    pub fn expected_size(mut self, bytes: u64) -> Upload {
        self.size = Size::About(bytes);
        self
    }

    /// Exactly how many bytes the writer will get. With more or fewer it fails, and no object is made.
    pub fn exact_size(mut self, bytes: u64) -> Upload {
        self.size = Size::Exactly(bytes);
        self
    }

    /// Starts a writer, for data that comes bit by bit.
    ///
    /// It does not keep the parts that it has sent, so a conditional write of several parts that meets a race ends
    /// in [`Conflict`](crate::ErrorKind::Conflict), and starting over is up to you.
    ///
    #[doc = example_with_client!()]
    /// let mut writer = client.upload("s3://test/log").writer()?;
    /// writer.put(b"one line\n").await?;
    /// assert_eq!(writer.finish().await?.report().bytes(), 9);
    /// # Ok(()) }
    /// ```
    pub fn writer(self) -> Result<Writer> {
        let (job, headers) = self.request.finish()?;
        Writer::start(job, headers, self.size)
    }

    /// Opens a multipart upload whose parts you number and send yourself. A `timeout` applies to each step.
    ///
    #[doc = example_with_client!()]
    /// let upload = client.upload("s3://test/joined").multipart().await?;
    /// let (first, last) = tokio::try_join!(upload.put_part(1, vec![0; 5 << 20]), upload.put_part(2, "end"))?;
    /// upload.complete([first, last]).await?;
    /// assert_eq!(client.get("s3://test/joined").suffix(3).await?.bytes(), "end");
    /// # Ok(()) }
    /// ```
    pub async fn multipart(self) -> Result<MultipartUpload> {
        let (job, headers) = self.request.finish()?;
        MultipartUpload::open(job, headers).await
    }
}
