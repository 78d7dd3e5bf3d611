//! Uploads from a GPU's memory: read there by the NIC, or copied a part at a time into pinned staging.
//!
//! A part that the NIC reads is first copied back a chunk at a time and summed, while earlier parts are moving.

use super::multipart::{put_part, starting_over};
use super::source::{Checked, MemoryPieces, Piece, Pieces};
use super::{upload, upload_with};
use crate::engine::Call;
use crate::engine::rdma::{self, GpuRoute};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, RunningChecksum};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{Upload, UploadedPart, part_size};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{Error, Result};
use objring_runtime::gpu::GpuBytes;
use std::sync::Arc;

pub(super) async fn from_gpu(
    call: &Arc<Call>,
    headers: Headers,
    bytes: GpuBytes,
    stated: Option<Checksum>,
) -> Result<Stored> {
    call.begin_on_gpu();
    // Two parts fit the staging, so that one can be copied while the other is sent.
    let preferred = call.tenant.tuning.part_size.min(bytes.gpu().staging_size() as u64 / 2);
    let (len, tuned) = (bytes.len() as u64, call.tenant.tuning.integrity);
    let (part_size, integrity) =
        (part_size(preferred, Some(len))?, Integrity { checksum: tuned.checksum || stated.is_some(), ..tuned });
    let like = Upload { location: call.location.clone(), id: String::new(), headers: headers.clone(), integrity };
    let whole = (len <= part_size).then(|| Request::new(Method::Put, &call.location, headers.clone()));
    let route = rdma::route_of_write(call, &like.part(1, Payload::default()).0, whole.as_ref(), bytes.clone()).await?;
    let pieces = || MemoryPieces { rest: bytes.clone().into(), part_size };
    let GpuRoute::Direct(path) = route else {
        let staged = || Checked::new(Staged { pieces: pieces(), route: route.clone() }, stated);
        return starting_over(call, async || upload(call, headers.clone(), staged()).await).await;
    };
    call.trace.update(|report| report.gpu_direct = Some(path));
    let direct = || Direct {
        pieces: pieces(),
        summed: integrity.checksum || call.tenant.tuning.upload_digests,
        stated,
        total: None,
    };
    starting_over(call, async || upload_with(call, headers.clone(), integrity, direct()).await).await
}

/// One part of an upload that the caller drives.
pub(super) async fn put_gpu_part(
    call: &Arc<Call>,
    upload: &Upload,
    number: u32,
    bytes: GpuBytes,
) -> Result<UploadedPart> {
    call.begin_on_gpu();
    let route = rdma::route_of_write(call, &upload.part(1, Payload::default()).0, None, bytes.clone()).await?;
    let payload = match route {
        GpuRoute::Direct(path) => {
            call.trace.update(|report| report.gpu_direct = Some(path));
            let crc = if call.tenant.tuning.upload_digests { Some(sum(call, &bytes).await?) } else { None };
            Payload::from_gpu(bytes, crc)
        }
        _ => stage_if_allowed(call, &route, &bytes).await?,
    };
    put_part(call, upload, number, payload, None).await
}

/// The caller must hold no permit.
async fn sum(call: &Call, bytes: &GpuBytes) -> Result<Checksum> {
    let mut sum = RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme);
    call.on_gpu(bytes.scan(|_, chunk| sum.update(chunk))).await?;
    Ok(sum.finish())
}

struct Direct {
    pieces: MemoryPieces,
    summed: bool,
    stated: Option<Checksum>,
    /// Of the pieces so far.
    total: Option<Checksum>,
}

impl Pieces for Direct {
    async fn next(&mut self, call: &Call) -> Result<Piece> {
        let piece = self.pieces.next(call).await?;
        let Some(bytes) = piece.payload.on_gpu().filter(|_| self.summed) else { return Ok(piece) };
        let crc = match self.stated.filter(|_| piece.last && self.total.is_none()) {
            // The server's checksum of the only part will show whether it is right.
            Some(stated) => stated,
            None => sum(call, bytes).await?,
        };
        Checksum::append(&mut self.total, crc, bytes.len() as u64);
        if let Some((stated, total)) = self.stated.zip(self.total).filter(|_| piece.last) {
            stated.verify_stated(total)?;
        }
        Ok(Piece { payload: Payload::from_gpu(bytes.clone(), Some(crc)), ..piece })
    }
}

async fn stage_if_allowed(call: &Call, route: &GpuRoute, bytes: &GpuBytes) -> Result<Payload> {
    if bytes.is_empty() {
        return Ok(Payload::default());
    }
    call.check_staging_is_allowed(route)?;
    let staged = stage(call, bytes).await?;
    call.trace.update(|report| report.staged_bytes += staged.len());
    Ok(staged)
}

/// Copies `bytes` to staging, which is held until the payload is dropped. The caller must hold no permit.
pub(crate) async fn stage(call: &Call, bytes: &GpuBytes) -> Result<Payload> {
    let (gpu, len) = (bytes.gpu(), bytes.len());
    if len > gpu.staging_size() {
        let size = gpu.staging_size();
        return Err(Error::limit(format!("a part of {len} bytes does not fit the GPU's staging size of {size}")));
    }
    let copied = call.on_gpu(async { bytes.copy_to(gpu.stage(len).await?).await }).await?;
    Ok(copied.into())
}

struct Staged {
    pieces: MemoryPieces,
    route: GpuRoute,
}

impl Pieces for Staged {
    async fn next(&mut self, call: &Call) -> Result<Piece> {
        let piece = self.pieces.next(call).await?;
        let bytes = piece.payload.on_gpu().expect("it was cut from there");
        Ok(Piece { payload: stage_if_allowed(call, &self.route, bytes).await?, ..piece })
    }
}
