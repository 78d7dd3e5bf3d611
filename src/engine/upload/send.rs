//! Sends the bytes of one PUT or one part: by RDMA if it can, and otherwise over TCP.

use crate::Result;
use crate::data::{CHUNK_MAX_BYTES, checksum_by_chunks};
use crate::engine::rdma::{self, GpuRoute, Sent};
use crate::engine::request::Attempts;
use crate::engine::{Call, probe};
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, RunningChecksum};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{self, Upload, UploadedPart};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{self, Integrity, Stored};
use objring_runtime::unblock;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The attempts have their permit already, so that the bytes are still in the cache from their checksum.
pub(super) async fn send_whole(
    mut attempts: Attempts,
    headers: Headers,
    body: Payload,
    integrity: Integrity,
) -> Result<Stored> {
    let len = body.len();
    let (mut request, sent) = match len <= CHUNK_MAX_BYTES {
        true => put::request(&attempts.call.location, headers, body, integrity),
        false => {
            let location = attempts.call.location.clone();
            let checked = Integrity { checksum: integrity.checksum && !headers.has_checksum(), ..integrity };
            Box::pin(build(body, checked, move |body| put::request(&location, headers, body, integrity))).await?
        }
    };
    let stored = match try_rdma(&mut attempts, &mut request, sent.is_some()).await? {
        Sent::Stored(stored) => stored,
        Sent::LeftToTcp => {
            let (fields, sent) = probe::send_with_digest(&mut attempts, request, sent, false).await?;
            Stored::from_fields(&fields, sent)?
        }
        Sent::Spoilt(reason) => Box::pin(replace_spoilt(&mut attempts, &request, sent, &reason)).await?,
    };
    count_sent(&attempts.call, len);
    attempts.call.tenant.endpoint.limit.transferred(len);
    attempts.call.trace.update(|report| report.verified = stored.confirmed.map(|checksum| checksum.algorithm()));
    Ok(stored)
}

pub(super) async fn send_part(
    mut attempts: Attempts,
    upload: Arc<Upload>,
    number: u32,
    body: Payload,
) -> Result<UploadedPart> {
    let len = body.len();
    let (mut request, checksum) = build(body, upload.integrity, move |body| upload.part(number, body)).await?;
    let part = match try_rdma(&mut attempts, &mut request, checksum.is_some()).await? {
        Sent::Stored(Stored { etag, .. }) => UploadedPart { number, etag: etag.unwrap_or_default(), len, checksum },
        Sent::LeftToTcp | Sent::Spoilt(_) => {
            let (fields, checksum) = probe::send_with_digest(&mut attempts, request, checksum, true).await?;
            multipart::parse_part(&fields, number, len, checksum)?
        }
    };
    count_sent(&attempts.call, len);
    Ok(part)
}

/// Calls `make`, which digests the body, without holding the ring for more than a chunk.
async fn build<T: Send + 'static>(
    body: Payload,
    integrity: Integrity,
    make: impl FnOnce(Payload) -> T + Send + 'static,
) -> Result<T> {
    if integrity.signed_payload && body.len() > CHUNK_MAX_BYTES {
        return Ok(unblock(move || make(body)).await?);
    }
    Ok(make(if integrity.checksum { with_crc(body).await } else { body }))
}

/// A GPU's bytes stay as they are.
pub(super) async fn with_crc(body: Payload) -> Payload {
    if body.known_crc().is_some() || body.on_gpu().is_some() {
        return body;
    }
    let mut checksum = RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme);
    checksum_by_chunks(&mut checksum, body.slices()).await;
    body.with_crc(checksum.finish())
}

async fn replace_spoilt(
    attempts: &mut Attempts,
    request: &Request,
    crc: Option<Checksum>,
    reason: &str,
) -> Result<Stored> {
    let call = Arc::clone(&attempts.call);
    let sending = async {
        let request = rdma::on_host(attempts, request).await?;
        let (fields, sent) = probe::send_with_digest(attempts, request, crc, false).await?;
        Stored::from_fields(&fields, sent)
    };
    let stored = sending.await;
    call.in_doubt.store(stored.is_err(), Relaxed);
    let stored = stored.map_err(|error| error.and(&format!("{reason}, so the object may now be empty or wrong")))?;
    let rdma = call.tenant.rdma().expect("only a client with RDMA gets here");
    rdma.fall_back(&call, &format!("{reason}, so the bytes were stored over TCP")).map(|()| stored)
}

/// If the request is left to TCP, its body is then on the host.
async fn try_rdma(attempts: &mut Attempts, request: &mut Request, summed: bool) -> Result<Sent> {
    loop {
        let sent = match attempts.call.wants_rdma(request.body.len()) {
            true => Box::pin(rdma::write(attempts, request, summed)).await?,
            false => Sent::LeftToTcp,
        };
        if !matches!(sent, Sent::LeftToTcp) || request.body.on_gpu().is_none() {
            return Ok(sent);
        }
        attempts.call.check_staging_is_allowed(&GpuRoute::Tcp)?;
        *request = Box::pin(rdma::on_host(attempts, request)).await?;
    }
}

fn count_sent(call: &Call, len: u64) {
    call.trace.update(|report| report.bytes += len);
    call.add_progress(len);
    call.engine().counters.bytes_sent.fetch_add(len, Relaxed);
}
