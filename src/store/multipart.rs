//! Multipart uploads: those that a handle stands for, and those that the caller knows only by their id.

use super::AmazonS3;
use super::error::{convert, generic};
use super::policy::with_headers;
use super::write::{new_object_headers, payload, put_result};
use crate::engine::multipart::{OpenUpload, complete};
use crate::engine::upload;
use crate::engine::{Job, request};
use crate::protocol::s3::multipart::{self, UploadedPart};
use crate::protocol::s3::put::Integrity;
use crate::{MultipartUpload, Written};
use async_trait::async_trait;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, PutMultipartOptions, PutPayload, PutResult, Result, UploadPart};
use std::sync::{Arc, Mutex, PoisonError};

/// A part's id is then its bare ETag, as in object_store, and the signature guards its bytes.
const BY_SIGNATURE: Integrity = Integrity { checksum: false, signed_payload: true };

#[derive(Debug)]
pub(super) struct Upload {
    /// Taken when it is completed or aborted.
    open: Option<MultipartUpload>,
    begun: u32,
    stored: Arc<Mutex<Vec<UploadedPart>>>,
}

impl Upload {
    pub(super) async fn open(store: &AmazonS3, path: &Path, options: PutMultipartOptions) -> Result<Upload> {
        let headers = new_object_headers(store, path, &options.attributes, &options.tags)?;
        let open = with_headers!(store.client.upload(store.at(path)), headers).multipart().await.map_err(convert)?;
        Ok(Upload { open: Some(open), begun: 0, stored: Arc::default() })
    }
}

#[async_trait]
impl object_store::MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.begun = self.begun.saturating_add(1);
        let sending = self.open.as_ref().map(|open| open.put_part(self.begun, payload(data)));
        let stored = Arc::clone(&self.stored);
        Box::pin(async move {
            let part = sending.ok_or_else(ended)?.await.map_err(convert)?;
            stored.lock().unwrap_or_else(PoisonError::into_inner).push(part);
            Ok(())
        })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        // S3 needs a part, even for an empty object.
        if self.begun == 0 {
            self.put_part(PutPayload::new()).await?;
        }
        let parts = self.stored.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if parts.len() != self.begun as usize {
            return Err(generic(format!("only {} of the upload's {} parts have been stored", parts.len(), self.begun)));
        }
        Ok(put_result(&self.open.take().ok_or_else(ended)?.complete(parts).await.map_err(convert)?))
    }

    /// A completion that failed has aborted it already, and callers abort after one.
    async fn abort(&mut self) -> Result<()> {
        match self.open.take() {
            Some(open) => open.abort().await.map_err(convert),
            None => Ok(()),
        }
    }
}

fn ended() -> object_store::Error {
    generic("the upload has been completed or aborted")
}

impl AmazonS3 {
    fn resume(&self, path: &Path, id: &str) -> Result<(Job, multipart::Upload)> {
        // With an empty id, a server could take the abort for a plain DELETE of the object.
        if id.is_empty() {
            return Err(generic("the upload's id is empty"));
        }
        let (location, headers) = (self.at(path).map_err(generic)?, self.policy.write.clone());
        let job = self.client.call("PUT", location.clone());
        Ok((job, multipart::Upload { location, id: id.to_owned(), headers, integrity: BY_SIGNATURE }))
    }
}

#[async_trait]
impl MultipartStore for AmazonS3 {
    async fn create_multipart(&self, path: &Path) -> Result<MultipartId> {
        self.create_multipart_opts(path, PutMultipartOptions::default()).await
    }

    async fn create_multipart_opts(&self, path: &Path, opts: PutMultipartOptions) -> Result<MultipartId> {
        let headers = new_object_headers(self, path, &opts.attributes, &opts.tags)?;
        let job = self.client.call("PUT", self.at(path).map_err(generic)?);
        let creating = job.run(async move |call| OpenUpload::create(&call, headers, BY_SIGNATURE).await);
        Ok(creating.await.map_err(convert)?.0.leave_open())
    }

    async fn put_part(&self, path: &Path, id: &MultipartId, part_idx: usize, data: PutPayload) -> Result<PartId> {
        let (job, open) = self.resume(path, id)?;
        let number = u32::try_from(part_idx).map_or(u32::MAX, |index| index.saturating_add(1));
        let sending =
            job.run(async move |call| upload::put_callers_part(&call, open.into(), number, payload(data)).await);
        Ok(PartId { content_id: sending.await.map_err(convert)?.0.etag })
    }

    async fn complete_multipart(&self, path: &Path, id: &MultipartId, mut parts: Vec<PartId>) -> Result<PutResult> {
        if parts.is_empty() {
            parts.push(self.put_part(path, id, 0, PutPayload::new()).await?);
        }
        let (job, open) = self.resume(path, id)?;
        // A part's length serves only to join checksums.
        let part = |(id, number): (PartId, u32)| UploadedPart { number, etag: id.content_id, len: 0, checksum: None };
        let (location, parts) = (open.location.clone(), parts.into_iter().zip(1..).map(part).collect());
        let stored = job.run(async move |call| complete(&call, &open, parts).await).await.map_err(convert)?;
        Ok(put_result(&Written::new(location, stored)))
    }

    async fn abort_multipart(&self, path: &Path, id: &MultipartId) -> Result<()> {
        let (job, open) = self.resume(path, id)?;
        let job = Job { operation: "ABORT", ..job };
        job.run(async move |call| request::perform(&call, &open.abort()).await).await.map(drop).map_err(convert)
    }
}
