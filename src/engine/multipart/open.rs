//! Opens a multipart upload, and aborts one which is neither completed nor aborted.

use super::complete::complete;
use crate::endpoint::capabilities::Write;
use crate::engine::job::{Active, CLEAN_UP_TIMEOUT, Control};
use crate::engine::request::{self, Attempts, may_be_about_checksums};
use crate::engine::scheduler::Kind;
use crate::engine::{Call, Job, Tenant, probe};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{self, Upload, UploadedPart};
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{ErrorKind, Result};
use futures_util::future::{Either, select};
use objring_runtime::{Task, TaskError, timeout};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use tokio::sync::oneshot;

/// An upload that is open on the server, where its parts cost money until it is completed or aborted.
pub(crate) struct OpenUpload {
    state: Arc<State>,
    _aborter: Option<Task<()>>,
}

struct State {
    tenant: Arc<Tenant>,
    upload: Arc<Upload>,
    /// Until it is completed or its abort has begun, the client is not idle.
    unsettled: Mutex<Option<Active>>,
}

impl OpenUpload {
    pub(crate) async fn create(call: &Arc<Call>, headers: Headers, integrity: Integrity) -> Result<OpenUpload> {
        multipart::create(&call.location, &headers, integrity)?;
        probe::check_write(call, &headers, false).await?;
        probe::require_conditions(call, Write::Completion, &headers).await?;
        let (mut deliver, delivered) = oneshot::channel();
        let permit = call.permit(Kind::Single).await;
        // This outlives a caller that gives up, since only the reply tells which upload to abort.
        let (ring, call, active) = (call.engine().next_ring(), Arc::clone(call), call.tenant.active());
        let creating = ring.spawn(async move || {
            let _active = active;
            let mut opening = pin!(open(Attempts::new(&call, Some(permit)), headers, integrity));
            let upload = match select(opening.as_mut(), pin!(deliver.closed())).await {
                Either::Left((upload, _)) => upload,
                Either::Right(_) => match timeout(CLEAN_UP_TIMEOUT, opening).await {
                    Ok(upload) => upload,
                    Err(_) => return,
                },
            };
            let _ = deliver.send(upload.map(|upload| OpenUpload::adopt(&call, Arc::new(upload))));
        });
        creating.detach();
        delivered.await.unwrap_or_else(|_| Err(TaskError::Stopped.into()))
    }

    /// Takes charge of an upload that is open already.
    pub(crate) fn adopt(call: &Call, upload: Arc<Upload>) -> OpenUpload {
        let (tenant, unsettled) = (Arc::clone(&call.tenant), Mutex::new(Some(call.tenant.active())));
        OpenUpload { state: Arc::new(State { tenant, upload, unsettled }), _aborter: None }
    }

    pub(crate) fn upload(&self) -> &Arc<Upload> {
        &self.state.upload
    }

    /// For an upload in the caller's hands, which no call's cancellation would drop.
    pub(crate) fn abort_when_stopped(&mut self, control: Option<Control>) {
        let state = Arc::clone(&self.state);
        self._aborter = Some(self.state.tenant.engine.nearest_ring().spawn(async move || {
            let closed = poll_fn(|_| if state.tenant.is_closed() { Poll::Ready(()) } else { Poll::Pending });
            match &control {
                Some(control) => _ = select(closed, pin!(control.cancelled())).await,
                None => closed.await,
            }
            state.abort_if_unsettled();
        }));
    }

    /// Gives its id to a caller who will complete or abort it.
    pub(crate) fn leave_open(self) -> String {
        self.state.settle();
        self.upload().id.clone()
    }

    /// Completes the upload if all of its parts arrived. On any failure it is aborted before the error is returned.
    pub(crate) async fn conclude(self, call: &Arc<Call>, parts: Result<Vec<UploadedPart>>) -> Result<Stored> {
        let outcome = match parts {
            Ok(parts) => complete(call, self.upload(), parts).await,
            Err(error) => Err(error),
        };
        match outcome {
            Ok(stored) => {
                self.state.settle();
                call.trace.update(|report| report.verified = stored.confirmed.map(|checksum| checksum.algorithm()));
                Ok(stored)
            }
            Err(error) => match self.abort().await {
                Ok(()) => Err(error),
                Err(_) => Err(error.and(&format!("the upload {:.200} could not be aborted", self.upload().id))),
            },
        }
    }

    /// Starts the abort as a call of its own, which goes on even if the returned future is dropped.
    pub(crate) fn abort(&self) -> impl Future<Output = Result<()>> + use<> {
        let _until_started = self.state.settle();
        self.state.abort()
    }
}

impl State {
    fn settle(&self) -> Option<Active> {
        self.tenant.check_process().ok()?;
        self.unsettled.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn abort_if_unsettled(&self) {
        if let Some(_until_started) = self.settle() {
            drop(self.abort());
        }
    }

    fn abort(&self) -> impl Future<Output = Result<()>> + use<> {
        let (upload, (report, reported)) = (Arc::clone(&self.upload), oneshot::channel());
        // The deadline is kept inside the call, which has to say that the upload was left open.
        let job = Job::new(&self.tenant, "ABORT", upload.location.clone());
        let job = Job { timeout: Some(std::time::Duration::MAX), outlives_close: true, ..job };
        let started = job.start(move |call| async move {
            let aborted = timeout(CLEAN_UP_TIMEOUT, request::perform(&call, &upload.abort())).await;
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
        self.state.abort_if_unsettled();
    }
}
