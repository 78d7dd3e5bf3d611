//! Uploads from a GPU's memory: read there by the NIC, or copied a part at a time into pinned staging.
//!
//! The CPU cannot sum what it cannot read. So a direct upload of a whole object needs the caller's CRC to guard it,
//! and any other is a multipart upload, which replaces nothing until every part has been confirmed.

use super::multipart::{put_part, starting_over};
use super::source::{Checked, MemoryPieces, Piece, Pieces};
use super::{check_put, put_in_parts, send_whole, upload};
use crate::http::Method;
use crate::s3::Request;
use crate::s3::checksum::Checksum;
use crate::s3::headers::Headers;
use crate::s3::multipart::{Upload, UploadedPart, part_size};
use crate::s3::payload::Payload;
use crate::s3::put::{Integrity, Stored};
use crate::transfer::Call;
use crate::transfer::attempts::Attempts;
use crate::transfer::rdma::{self, GpuRoute};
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
    let preferred = call.core.tuning.part_size.min(bytes.gpu().staging_size() as u64 / 2);
    let (len, unsummed) = (bytes.len() as u64, Integrity { checksum: false, ..call.core.tuning.integrity });
    let part_size = part_size(preferred, Some(len))?;
    let whole = stated.filter(|_| len <= part_size).map(|crc| {
        let request = Request::new(Method::Put, &call.location, headers.clone()).body(bytes.clone().into(), false);
        request.header(crc.algorithm().header(), crc.to_string())
    });
    let route = match &whole {
        _ if headers.has_checksum() => {
            GpuRoute::Staged("a checksum header of the caller's own is not one that guards an RDMA PUT".into())
        }
        Some(request) => rdma::route_of_write(call, request, false, bytes.clone()).await?,
        None => {
            let location = call.location.clone();
            let like = Upload { location, id: String::new(), headers: headers.clone(), integrity: unsummed };
            route_of_part(call, &like, &bytes).await?
        }
    };
    let pieces = || MemoryPieces { rest: bytes.clone().into(), part_size };
    let GpuRoute::Direct(path) = route else {
        let staged = || Checked::new(Staged { pieces: pieces(), route: route.clone() }, stated);
        return starting_over(call, async || upload(call, headers.clone(), staged()).await).await;
    };
    call.trace.update(|report| report.gpu_direct = Some(path));
    if let Some(mut request) = whole {
        check_put(call, &mut request.headers, false).await?;
        return send_whole(Attempts::new(call, None), request, stated).await;
    }
    let in_parts = async || {
        let mut pieces = pieces();
        let first = pieces.next(call).await?;
        put_in_parts(call, headers.clone(), unsummed, first, pieces).await
    };
    starting_over(call, in_parts).await
}

/// One part of an upload that the caller drives. If that has checksums, the CPU must see the bytes.
pub(super) async fn put_gpu_part(
    call: &Arc<Call>,
    upload: &Upload,
    number: u32,
    bytes: GpuBytes,
) -> Result<UploadedPart> {
    call.begin_on_gpu();
    let route = match upload.integrity.checksum {
        true => GpuRoute::Staged("the parts of this upload carry checksums".into()),
        false => route_of_part(call, upload, &bytes).await?,
    };
    let payload = match route {
        GpuRoute::Direct(path) => {
            call.trace.update(|report| report.gpu_direct = Some(path));
            bytes.into()
        }
        _ => stage_if_allowed(call, &route, &bytes).await?,
    };
    put_part(call, upload, number, payload, None).await
}

async fn route_of_part(call: &Arc<Call>, upload: &Upload, bytes: &GpuBytes) -> Result<GpuRoute> {
    rdma::route_of_write(call, &upload.part(1, Payload::default()).0, true, bytes.clone()).await
}

async fn stage_if_allowed(call: &Call, route: &GpuRoute, bytes: &GpuBytes) -> Result<Payload> {
    if bytes.is_empty() {
        return Ok(Payload::default());
    }
    call.check_staging_is_allowed(route)?;
    stage(call, bytes).await
}

/// Copies `bytes` to staging, which is held until the payload is dropped. The caller must hold no lane.
pub(in crate::transfer) async fn stage(call: &Call, bytes: &GpuBytes) -> Result<Payload> {
    let (gpu, len) = (bytes.gpu(), bytes.len());
    if len > gpu.staging_size() {
        let size = gpu.staging_size();
        return Err(Error::limit(format!("a part of {len} bytes does not fit the GPU's staging size of {size}")));
    }
    let copied = call.on_gpu(async { bytes.copy_to(gpu.stage(len).await?).await }).await?;
    call.trace.update(|report| report.staged_bytes += len as u64);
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
