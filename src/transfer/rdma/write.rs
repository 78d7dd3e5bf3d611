//! Writing by RDMA. A PUT counts only if the server confirms every byte, and one that was botched is made good.

use super::{Rdma, is_local};
use crate::rdma::dialect::Dialect;
use crate::s3::Request;
use crate::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::s3::headers::{is_condition, is_printable};
use crate::s3::payload::Payload;
use crate::s3::put::Stored;
use crate::transfer::Call;
use crate::transfer::attempts::Attempts;
use crate::transfer::capabilities::with_md5;
use crate::transfer::upload::stage;
use crate::transport::{Failure, Miss, Receipt};
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use objring_runtime::Buffer;
use objring_runtime::rdma::Memory;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub(in crate::transfer) enum Sent {
    Stored(Stored),
    /// Nothing is lost by sending the request over TCP now, or by staging it if its bytes are on a GPU.
    LeftToTcp,
}

/// Tries to send the body of a PUT or an UploadPart by RDMA. `checksum` is the one that the request carries.
pub(in crate::transfer) async fn write(
    attempts: &mut Attempts,
    request: &Request,
    checksum: Option<Checksum>,
) -> Result<Sent> {
    let (call, part) = (Arc::clone(&attempts.call), request.query.iter().any(|(name, _)| name == "uploadId"));
    let rdma = call.core.rdma().expect("only a client with RDMA gets here");
    let chosen = match digest_in_the_way(&call, request) {
        Some(reason) => Err(reason.into()),
        None => rdma.dialect_for_writes(attempts, part).await?,
    };
    let guarded = chosen.and_then(|dialect| Ok((dialect, guard(dialect, request, checksum, part)?)));
    let (dialect, (guarded, checksum)) = match guarded {
        Ok(guarded) => guarded,
        Err(reason) => return rdma.fall_back(&call, &reason).map(|()| Sent::LeftToTcp),
    };
    let (on_gpu, len) = (request.body.on_gpu(), request.body.len());
    let host = if on_gpu.is_none() { contiguous(&request.body, &call)? } else { Bytes::new() };
    let source = || on_gpu.cloned().map_or_else(|| Memory::Readable(host.clone()), Memory::GpuReadable);
    // Once READY is out, rc-v2 gives no way to learn what became of the object.
    let (unrepeatable, conditional) = (dialect == Dialect::RcV2 && !part, request.headers.has_write_condition());
    loop {
        // Another call may have caught the endpoint out since this one began.
        if let Some(reason) = rdma.knowledge.objection() {
            return rdma.fall_back(&call, &reason).map(|()| Sent::LeftToTcp);
        }
        call.in_doubt.store(!part, Relaxed);
        let sending = attempts.send_by_rdma(&rdma.sender, dialect, &guarded, 0..len, source());
        let miss = match sending.await?.1.and_then(|receipt| confirm(receipt, checksum, part)) {
            Ok(stored) => {
                call.in_doubt.store(false, Relaxed);
                rdma.moved(attempts, dialect, len);
                return Ok(Sent::Stored(stored));
            }
            Err(Miss::Botched { reason, etag }) if !part => {
                return rdma.repair(attempts, request, checksum, &reason, etag).await;
            }
            Err(Miss::Failed(failure)) if unrepeatable && failure.maybe_applied => {
                rdma.knowledge.failed(&failure.error.to_string());
                return Err(failure.error);
            }
            // With a condition, a request that lands late is refused because of the one sent after it.
            Err(Miss::Failed(failure)) if !part && !conditional && may_still_land(&failure) => {
                return Err(rdma.cover(attempts, request, checksum, failure.error).await);
            }
            // The NIC cannot take this memory, or the caller's CRC is wrong. Neither is the endpoint's fault.
            Err(Miss::Failed(failure))
                if on_gpu.is_some() && (is_local(&failure) || failure.error.kind() == ErrorKind::ChecksumMismatch) =>
            {
                call.in_doubt.store(conditional && attempts.maybe_applied, Relaxed);
                return if call.core.tuning.gpu_staging { Ok(Sent::LeftToTcp) } else { Err(failure.error) };
            }
            // The guard has worked: the server summed the empty body.
            Err(Miss::Failed(failure)) if failure.error.kind() == ErrorKind::ChecksumMismatch => Miss::Botched {
                reason: format!("the server refused the bytes' checksum: {}", failure.error),
                etag: None,
            },
            Err(miss) => miss,
        };
        let maybe_applied = attempts.maybe_applied || matches!(&miss, Miss::Failed(failure) if failure.maybe_applied);
        call.in_doubt.store(conditional && maybe_applied, Relaxed);
        if !rdma.after_miss(attempts, dialect, miss).await? {
            return Ok(Sent::LeftToTcp);
        }
    }
}

/// Whether the server never answered, or only a gateway before it did.
fn may_still_land(failure: &Failure) -> bool {
    failure.maybe_applied && failure.error.status() != Some(500)
}

/// These digests are of the HTTP body, which a request with a token does not have.
pub(super) fn digest_in_the_way(call: &Call, request: &Request) -> Option<&'static str> {
    if call.core.tuning.integrity.signed_payload {
        return Some("bytes that go by RDMA cannot be signed");
    }
    request.headers.get("content-md5").map(|_| "a Content-MD5 of the caller's own cannot cover bytes that go by RDMA")
}

/// The request with a checksum that a server which ignores the token would refuse, or why it must go over TCP.
fn guard(
    dialect: Dialect,
    request: &Request,
    checksum: Option<Checksum>,
    part: bool,
) -> Result<(Request, Option<Checksum>), Arc<str>> {
    if let Some(reason) = dialect.cannot_carry(request, 0, request.body.len()) {
        return Err(reason.into());
    }
    // A part replaces nothing until its upload is completed, and its checksum must be the upload's kind.
    if part {
        return Ok((request.clone(), checksum));
    }
    let algorithm = ChecksumAlgorithm::Crc64Nvme;
    if checksum.is_none() && request.headers.has_checksum() {
        return Err("a checksum of the caller's own leaves no room for the one that guards an RDMA PUT".into());
    }
    match checksum.unwrap_or_else(|| Checksum::of(algorithm, request.body.slices())) {
        sum if sum.value() == 0 => {
            Err("these bytes have the checksum of an empty object, so it cannot guard them".into())
        }
        sum => Ok((request.clone().header(algorithm.header(), sum.to_string()), Some(sum))),
    }
}

fn confirm(receipt: Receipt, sent: Option<Checksum>, part: bool) -> Result<Stored, Miss> {
    let Receipt { etag, version_id, checksum, .. } = receipt;
    match sent.zip(checksum) {
        Some((sent, reported)) if sent != reported => {
            Err(Miss::Botched { reason: "the server stored bytes with another checksum".to_owned(), etag })
        }
        _ if part && etag.is_none() => {
            Err(Miss::Botched { reason: "the server gave no ETag for a part".to_owned(), etag })
        }
        both => Ok(Stored { etag, version_id, confirmed: both.map(|(sent, _)| sent) }),
    }
}

/// The request with a body that the CPU can send. A GPU's bytes are staged, and checked against their stated CRC.
pub(in crate::transfer) async fn on_host(
    attempts: &mut Attempts,
    request: &Request,
    stated: Option<Checksum>,
) -> Result<Request> {
    let Some(bytes) = request.body.on_gpu() else { return Ok(request.clone()) };
    attempts.leave_lane();
    let body = stage(&attempts.call, bytes).await?;
    if let Some(stated) = stated {
        stated.verify_stated(Checksum::of(stated.algorithm(), body.slices()))?;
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

impl Rdma {
    /// An unanswered PUT may have emptied the object, or may yet. The bytes are stored again over TCP, but only an
    /// error is honest: nothing shows which of the two requests lands last.
    async fn cover(
        &self,
        attempts: &mut Attempts,
        request: &Request,
        checksum: Option<Checksum>,
        error: Error,
    ) -> Error {
        self.knowledge.failed(&error.to_string());
        let storing = async {
            let request = on_host(attempts, request, checksum).await?;
            attempts.exchange(&with_md5(&attempts.call, request).await?, |_, _| Ok(())).await
        };
        let explanation = match storing.await {
            Ok(()) => "the bytes were stored again over TCP, but an unanswered RDMA PUT could still empty the object",
            Err(_) => "an RDMA PUT went unanswered, so the object may now be empty",
        };
        error.meaning(ErrorKind::Rdma, explanation)
    }

    /// The object now holds something else than its bytes, most likely nothing. They are sent again over TCP, even
    /// where RDMA was demanded.
    async fn repair(
        &self,
        attempts: &mut Attempts,
        request: &Request,
        checksum: Option<Checksum>,
        reason: &str,
        etag: Option<String>,
    ) -> Result<Sent> {
        let (call, repair) = (Arc::clone(&attempts.call), on_host(attempts, request, checksum).await);
        // A stated CRC that the bytes never had says nothing against the endpoint.
        if !repair.as_ref().is_err_and(|error| error.kind() == ErrorKind::ChecksumMismatch) {
            self.knowledge.distrust(reason);
        }
        let mut repair = repair.map_err(|error| error.meaning(ErrorKind::Rdma, reason))?;
        if request.headers.has_write_condition() {
            // The caller's condition was met by the botched write, and that is what this one must replace.
            if let Some(etag) = etag.filter(|etag| is_printable(etag)) {
                repair.headers = request.headers.filtered(|name| !is_condition(name));
                repair.headers.set("if-match", etag);
            }
        }
        call.in_doubt.store(true, Relaxed);
        let repair = with_md5(&call, repair).await?;
        let repaired = attempts.exchange(&repair, |head, _| Stored::from_fields(&head.fields, checksum)).await;
        let stored = repaired
            .map_err(|error| error.meaning(ErrorKind::Rdma, &format!("{reason}, so the object may now be empty")))?;
        // Any error but "unknown" would tell a conditional writer that nothing was written.
        call.in_doubt.store(self.demanded && request.headers.has_write_condition(), Relaxed);
        self.fall_back(&call, &format!("{reason}, so the bytes were stored over TCP")).map(|()| Sent::Stored(stored))
    }
}
