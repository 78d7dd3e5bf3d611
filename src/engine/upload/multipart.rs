//! The steps of a multipart upload, and the guard that aborts one which is neither completed nor aborted.

use super::gpu::put_gpu_part;
use super::{count_sent, note_verified, tags, try_rdma};
use crate::endpoint::capabilities::Write;
use crate::engine::attempts::{Attempts, lost_a_race};
use crate::engine::connection::Failure;
use crate::engine::engine::Active;
use crate::engine::limits::RequestPermit;
use crate::engine::probe::{self, may_be_about_checksums};
use crate::engine::rdma::Sent;
use crate::engine::{Call, Job, Tenant, control};
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::get::same_etag;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{self, PART_MAX_BYTES, PARTS_MAX, Upload, UploadedPart};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{Error, ErrorKind, Result};
use futures_util::future::{Either, select};
use objring_runtime::{TaskError, timeout};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::sync::oneshot;

/// How long cleaning up may hold back an error, or the end of a process.
pub(crate) const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// An upload that is open on the server, where its parts cost money until it is completed or aborted.
pub(crate) struct OpenUpload {
    tenant: Arc<Tenant>,
    upload: Arc<Upload>,
    /// Until it is completed or its abort has begun, the client is not idle.
    unsettled: Option<Active>,
}

impl OpenUpload {
    pub(crate) async fn create(call: &Arc<Call>, headers: Headers, integrity: Integrity) -> Result<OpenUpload> {
        multipart::create(&call.location, &headers, integrity)?;
        probe::check_write(call, &headers, false).await?;
        probe::require_conditions(call, Write::Completion, &headers).await?;
        let (mut deliver, delivered) = oneshot::channel();
        let permit = call.permit().await;
        // This outlives a caller that gives up, since only the reply tells which upload to abort.
        let creating = call.spawn(permit, move |call, permit| async move {
            let mut opening = pin!(open(Attempts::new(&call, Some(permit)), headers, integrity));
            let upload = match select(opening.as_mut(), pin!(deliver.closed())).await {
                Either::Left((upload, _)) => upload,
                Either::Right(_) => match timeout(CLEAN_UP_TIMEOUT, opening).await {
                    Ok(upload) => upload,
                    Err(_) => return,
                },
            };
            let open = upload.map(|upload| OpenUpload {
                tenant: Arc::clone(&call.tenant),
                upload: Arc::new(upload),
                unsettled: Some(call.active()),
            });
            let _ = deliver.send(open);
        });
        creating.detach();
        delivered.await.unwrap_or_else(|_| Err(TaskError::Stopped.into()))
    }

    pub(crate) fn upload(&self) -> &Arc<Upload> {
        &self.upload
    }

    /// Gives its id to a caller who will complete or abort it.
    #[cfg(feature = "object_store")]
    pub(crate) fn leave_open(mut self) -> String {
        self.unsettled = None;
        self.upload.id.clone()
    }

    /// Completes the upload if all of its parts arrived. On any failure it is aborted before the error is returned.
    pub(crate) async fn conclude(mut self, call: &Arc<Call>, parts: Result<Vec<UploadedPart>>) -> Result<Stored> {
        let outcome = match parts {
            Ok(parts) => complete(call, &self.upload, parts).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(stored) => {
                self.unsettled = None;
                note_verified(call, &stored);
                Ok(stored)
            }
            Err(error) => match self.abort().await {
                Ok(()) => Err(error),
                Err(_) => Err(error.and(&format!("the upload {:.200} could not be aborted", self.upload.id))),
            },
        }
    }

    /// Starts the abort as a call of its own, which goes on even if the returned future is dropped.
    pub(crate) fn abort(&mut self) -> impl Future<Output = Result<()>> + use<> {
        let _until_started = self.unsettled.take();
        let (upload, (report, reported)) = (Arc::clone(&self.upload), oneshot::channel());
        // The deadline is kept inside the call, which has to say that the upload was left open.
        let (tenant, location) = (Arc::clone(&self.tenant), upload.location.clone());
        let job = Job { tenant, operation: "ABORT", location, timeout: Some(Duration::MAX) };
        let started = job.start(move |call| async move {
            let aborted = timeout(CLEAN_UP_TIMEOUT, control::perform(&call, &upload.abort())).await;
            let outcome = match aborted.unwrap_or_else(|_| Err(call.overdue(CLEAN_UP_TIMEOUT))) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    tracing::warn!(object = ?upload.location, upload_id = upload.id, %error, "an upload was left open");
                    Err(call.explain(error))
                }
                _ => Ok(()),
            };
            let _ = report.send(outcome);
            Ok(())
        });
        let started = started.map(|running| running.detach());
        async move {
            started?;
            reported.await.unwrap_or_else(|_| Err(TaskError::Stopped.into()))
        }
    }
}

/// Opens an upload: one without checksums, if the server refuses to be told of them.
async fn open(mut attempts: Attempts, headers: Headers, mut integrity: Integrity) -> Result<Upload> {
    let (known, location) = (attempts.call.capabilities(), attempts.call.location.clone());
    integrity.checksum &= known.multipart_checksums.get() != Some(false);
    let mut refused_checksums = false;
    loop {
        let request = multipart::create(&location, &headers, integrity)?;
        let created = attempts.exchange(&request, |head, body| Ok((multipart::parse_created(body)?, head.fields)));
        match created.await {
            Err(error)
                if integrity.checksum
                    && known.multipart_checksums.get().is_none()
                    && may_be_about_checksums(&error) =>
            {
                (integrity.checksum, refused_checksums) = (false, true);
            }
            Err(error) => return Err(error),
            Ok((id, fields)) => {
                if refused_checksums {
                    known.multipart_checksums.learn(false);
                } else if integrity.checksum && fields.get("x-amz-checksum-algorithm") == Some("CRC64NVME") {
                    known.repeats_crc.learn(true);
                }
                return Ok(Upload { location, id, headers, integrity });
            }
        }
    }
}

impl Drop for OpenUpload {
    fn drop(&mut self) {
        if self.unsettled.is_some() {
            drop(self.abort());
        }
    }
}

/// Runs a whole multipart `upload`, and again if its completion loses a race, which spoils the parts for good.
pub(super) async fn starting_over(call: &Arc<Call>, mut upload: impl AsyncFnMut() -> Result<Stored>) -> Result<Stored> {
    let mut rounds = Attempts::new(call, None);
    loop {
        match upload().await {
            Err(error) if lost_a_race(&error) && !call.in_doubt.load(Relaxed) => {
                rounds.recover(Failure::unanswered(error)).await?;
                call.trace.update(|report| report.bytes = 0);
            }
            outcome => return outcome.inspect(|_| rounds.progressed()),
        }
    }
}

pub(crate) async fn put_callers_part(
    call: &Arc<Call>,
    upload: &Upload,
    number: u32,
    payload: Payload,
) -> Result<UploadedPart> {
    if !(1..=PARTS_MAX).contains(&number) || payload.len() > PART_MAX_BYTES {
        return Err(Error::limit("parts are limited to the numbers 1 to 10,000, and to 5 GiB each"));
    }
    probe::probe_crc(call, &call.capabilities(), &upload.headers).await;
    match payload.on_gpu() {
        Some(bytes) => Box::pin(put_gpu_part(call, upload, number, bytes.clone())).await,
        None => put_part(call, upload, number, payload, None).await,
    }
}

pub(super) async fn put_part(
    call: &Arc<Call>,
    upload: &Upload,
    number: u32,
    payload: Payload,
    permit: Option<RequestPermit>,
) -> Result<UploadedPart> {
    let len = payload.len();
    let (mut request, checksum) = upload.part(number, payload);
    let mut attempts = Attempts::new(call, permit);
    let part = match try_rdma(&mut attempts, &mut request, checksum.is_some()).await? {
        Sent::Stored(Stored { etag, .. }) => UploadedPart { number, etag: etag.unwrap_or_default(), len, checksum },
        Sent::LeftToTcp | Sent::Spoilt(_) => {
            let (fields, checksum) = probe::send_with_digest(&mut attempts, request, checksum, true).await?;
            multipart::parse_part(&fields, number, len, checksum)?
        }
    };
    count_sent(call, len);
    Ok(part)
}

pub(crate) async fn complete(call: &Arc<Call>, upload: &Upload, mut parts: Vec<UploadedPart>) -> Result<Stored> {
    parts.sort_by_key(UploadedPart::number);
    let stored = join(call, upload, &parts).await?;
    // Any other error would tell a conditional writer that nothing was written.
    let restored = tags::restore(call, upload, &stored).await;
    call.in_doubt.store(restored.is_err() && upload.headers.has_write_condition(), Relaxed);
    restored.map(|()| stored)
}

async fn join(call: &Arc<Call>, upload: &Upload, parts: &[UploadedPart]) -> Result<Stored> {
    let (mut request, sent) = upload.complete(parts);
    probe::check_conditions(call, Write::Completion, &mut request.headers).await?;
    let mut attempts = Attempts::new(call, None);
    // The parts of an upload that has lost a race are spoilt.
    attempts.is_final = lost_a_race;
    match attempts.commit(&request, |head, body| multipart::parse_completed(&head.fields, body, sent)).await {
        // Ceph leaves it out.
        Ok(stored) if stored.etag.is_none() => {
            let found = find_completed(call, upload, parts, sent).await;
            Ok(Stored { etag: found.and_then(|found| found.etag), ..stored })
        }
        // An earlier attempt may have completed it.
        Err(error)
            if error.kind() == ErrorKind::NotFound
                && attempts.maybe_applied
                && !request.headers.has_write_condition() =>
        {
            call.in_doubt.store(true, Relaxed);
            let found = find_completed(call, upload, parts, sent).await;
            call.in_doubt.store(found.is_none(), Relaxed);
            found.ok_or(error)
        }
        outcome => outcome,
    }
}

/// Describes the object, if its checksum or its ETag shows that it holds these parts and not another writer's.
async fn find_completed(
    call: &Arc<Call>,
    upload: &Upload,
    parts: &[UploadedPart],
    sent: Option<Checksum>,
) -> Option<Stored> {
    let mut source = upload.object();
    source.headers.ask_for_checksum();
    let info = control::head(call, &source).await.ok()?;
    let len: u64 = parts.iter().map(|part| part.len).sum();
    let same_checksum = sent.is_some() && info.checksum() == sent && info.size() == Some(len);
    let same_etag = multipart::etag_of(parts).zip(info.etag()).is_some_and(|(ours, theirs)| same_etag(&ours, theirs));
    Stored::from_fields(&info.fields, sent).ok().filter(|_| same_checksum || same_etag)
}
