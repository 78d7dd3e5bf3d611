//! A multipart upload that the caller drives.

use super::Written;
use crate::Result;
use crate::engine::Job;
use crate::engine::multipart::OpenUpload;
use crate::engine::upload;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::UploadedPart;
use crate::protocol::s3::payload::Payload;
use std::fmt;
use std::sync::Arc;

/// An upload that is open on the server. Dropping it aborts it.
pub struct MultipartUpload {
    job: Job,
    open: OpenUpload,
}

impl MultipartUpload {
    pub(super) async fn open(job: Job, headers: Headers) -> Result<MultipartUpload> {
        let integrity = job.tenant.tuning.integrity;
        let (mut open, _) =
            job.clone().run(async move |call| OpenUpload::create(&call, headers, integrity).await).await?;
        open.abort_when_stopped(job.control.clone());
        Ok(MultipartUpload { job, open })
    }

    /// The server's id for the upload.
    pub fn id(&self) -> &str {
        &self.open.upload().id
    }

    /// Sends the part with this number, from 1 to 10,000. All but the last part need at least 5 MiB.
    ///
    /// AWS wants no gaps in the numbers of parts that carry checksums. Any number of these futures can run at once.
    pub fn put_part<P>(&self, number: u32, bytes: P) -> impl Future<Output = Result<UploadedPart>> + Send + use<P>
    where
        P: Into<Payload>,
    {
        let (job, upload, bytes) = (self.job.clone(), Arc::clone(self.open.upload()), bytes.into());
        async move { Ok(job.run(async move |call| upload::put_callers_part(&call, upload, number, bytes).await).await?.0) }
    }

    /// Joins the parts, in the order of their numbers, into the object. If that fails, the upload is aborted.
    pub fn complete<I>(self, parts: I) -> impl Future<Output = Result<Written>> + Send + use<I>
    where
        I: IntoIterator<Item = UploadedPart>,
    {
        let (MultipartUpload { job, open }, parts) = (self, parts.into_iter().collect());
        async move {
            let location = job.location.clone();
            Ok(Written::new(location, job.run(async move |call| open.conclude(&call, Ok(parts)).await).await?))
        }
    }

    /// Discards the upload and its parts.
    pub async fn abort(self) -> Result<()> {
        self.open.abort().await
    }
}

impl fmt::Debug for MultipartUpload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MultipartUpload").field("location", &self.job.location).field("id", &self.id()).finish()
    }
}
