//! Writing by RDMA. To a server that ignores its token, a PUT says "replace this object with nothing". So the bytes
//! go as parts, even one, and nothing is replaced until each has been confirmed.

use super::confirm;
use super::fallback::is_local;
use crate::data::checksum_by_chunks;
use crate::endpoint::capabilities::Write;
use crate::endpoint::rdma::Finding;
use crate::engine::Call;
use crate::engine::connection::Miss;
use crate::engine::job::Rdma;
use crate::engine::probe;
use crate::engine::request::Attempts;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::RunningChecksum;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::Stored;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use objring_runtime::Buffer;
use objring_runtime::rdma::Memory;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) enum Sent {
    Stored(Stored),
    /// Nothing is lost by sending the request over TCP now, or by staging it if its bytes are on a GPU.
    LeftToTcp,
    /// A single PUT has stored something else, for this reason. It is to be sent over TCP whatever was demanded.
    Spoilt(String),
}

/// Whether a whole object of `len` bytes is to go by RDMA, as the one part of an upload. The caller must hold no permit.
pub(crate) async fn goes_as_a_part(call: &Arc<Call>, headers: &Headers, len: u64) -> Result<bool> {
    let Some(rdma) = call.tenant.rdma().filter(|_| call.wants_rdma(len)) else { return Ok(false) };
    let single = rdma.single_puts && call.capabilities().rdma.objection_to_single_puts().is_none();
    if single || digest_in_the_way(call, headers, false).is_some() {
        return Ok(false);
    }
    Box::pin(async {
        Ok(rdma.dialect_for_parts(&mut Attempts::new(call, None)).await?.is_ok()
            && probe::honours_conditions(call, Write::Completion, headers).await?)
    })
    .await
}

/// Tries to send the body of an UploadPart, or of a single PUT, by RDMA. `summed` says that its CRC is ours.
pub(crate) async fn write(attempts: &mut Attempts, request: &Request, summed: bool) -> Result<Sent> {
    let (call, len) = (Arc::clone(&attempts.call), request.body.len());
    let (rdma, known) = (call.tenant.rdma().expect("only a client with RDMA gets here"), &call.capabilities().rdma);
    let dialect = match rdma.dialect_for(attempts, request, len, summed).await? {
        Ok(dialect) => dialect,
        Err(reason) => return rdma.fall_back(&call, &reason).map(|()| Sent::LeftToTcp),
    };
    let on_gpu = request.body.on_gpu();
    let host = if on_gpu.is_none() { contiguous(&request.body, &call)? } else { Bytes::new() };
    let source = || on_gpu.cloned().map_or_else(|| Memory::Readable(host.clone()), Memory::GpuReadable);
    let (single, conditional) = (request.parameter("uploadId").is_none(), request.headers.has_write_condition());
    loop {
        call.in_doubt.store(single, Relaxed);
        let (outcome, answered) = match attempts.send_by_rdma(&rdma.sender, dialect, request, 0..len, source()).await?.1
        {
            Ok(receipt) => (confirm::write(attempts, dialect, request, receipt).await?, true),
            Err(miss) => (Err(miss), false),
        };
        let miss = match outcome {
            Ok(stored) => {
                call.in_doubt.store(false, Relaxed);
                rdma.moved(attempts, dialect, len);
                return Ok(Sent::Stored(stored));
            }
            Err(Miss::Botched(reason)) if single => return spoilt(&call, conditional, reason),
            Err(Miss::Declined(reason)) if single && answered => return spoilt(&call, conditional, reason),
            Err(miss) => miss,
        };
        attempts.maybe_applied |= matches!(&miss, Miss::Failed(failure) if failure.maybe_applied);
        call.in_doubt.store(conditional && attempts.maybe_applied, Relaxed);
        // The NIC cannot take this memory or has misread it, or the caller's CRC is wrong. Staging settles all three.
        if on_gpu.is_some() && call.tenant.tuning.gpu_staging {
            match &miss {
                Miss::Failed(failure) if is_local(failure) || failure.error.kind() == ErrorKind::ChecksumMismatch => {
                    return Ok(Sent::LeftToTcp);
                }
                Miss::Botched(reason) | Miss::Declined(reason) if answered => {
                    known.rest_direct_uploads(reason);
                    return Ok(Sent::LeftToTcp);
                }
                _ => {}
            }
        }
        if !rdma.after_miss(attempts, dialect, miss).await? {
            return Ok(Sent::LeftToTcp);
        }
        // Another call may have caught the endpoint out since this one began.
        if let Some(reason) = known.objection().filter(|_| !rdma.demanded) {
            return rdma.fall_back(&call, &reason).map(|()| Sent::LeftToTcp);
        }
    }
}

fn spoilt(call: &Call, conditional: bool, reason: String) -> Result<Sent> {
    tracing::warn!(reason, object = ?call.location, "a single RDMA PUT has spoilt an object, and no more are sent");
    call.capabilities().rdma.forbid_single_puts(&reason);
    // Its condition would now be judged by its own write.
    if conditional { Err(Error::new(ErrorKind::Rdma, reason)) } else { Ok(Sent::Spoilt(reason)) }
}

impl Rdma {
    /// The dialect that can carry `len` bytes with `request`, or why none can.
    pub(super) async fn dialect_for(
        &self,
        attempts: &mut Attempts,
        request: &Request,
        len: u64,
        summed: bool,
    ) -> Result<Finding> {
        if let Some(reason) = digest_in_the_way(&attempts.call, &request.headers, summed) {
            return Ok(Err(reason.into()));
        }
        let finding = match request.parameter("uploadId") {
            Some(_) => self.dialect_for_parts(attempts).await?,
            None => self.dialect_for_single_puts(attempts).await?,
        };
        Ok(finding
            .and_then(|dialect| dialect.cannot_carry(request, 0, len).map_or(Ok(dialect), |reason| Err(reason.into()))))
    }
}

fn digest_in_the_way(call: &Call, headers: &Headers, summed: bool) -> Option<&'static str> {
    // The signature and an MD5 are of the HTTP body, which a request with a token does not have.
    if call.tenant.tuning.integrity.signed_payload {
        return Some("bytes that go by RDMA cannot be signed");
    }
    let has_own = headers.get("content-md5").is_some() || (headers.has_checksum() && !summed);
    has_own.then_some("a digest of the caller's own cannot cover bytes that go by RDMA")
}

/// The request with a body that the CPU can send. A GPU's bytes are staged, and checked against their CRC.
pub(crate) async fn on_host(attempts: &mut Attempts, request: &Request) -> Result<Request> {
    let Some(bytes) = request.body.on_gpu() else { return Ok(request.clone()) };
    attempts.release_permit();
    let body = attempts.call.stage(bytes).await?;
    attempts.call.trace.update(|report| report.staged_bytes += body.len());
    if let Some(stated) = request.body.crc64nvme() {
        let mut checksum = RunningChecksum::new(stated.algorithm());
        checksum_by_chunks(&mut checksum, body.slices()).await;
        stated.verify_stated(checksum.finish())?;
    }
    Ok(request.clone().body(body, false))
}

/// A NIC takes one run of memory, so a payload in several pieces is copied.
fn contiguous(payload: &Payload, call: &Call) -> Result<Bytes> {
    if let Some(only) = payload.chunks().next().filter(|first| first.len() as u64 == payload.len()) {
        return Ok(only.clone());
    }
    let allocated = Buffer::for_overwrite(payload.len() as usize);
    let whole = allocated.map_err(|cause| Error::caused(ErrorKind::Io, "cannot join the payload", cause))?;
    Ok(call.join(whole, payload.slices()).into_bytes())
}
