//! Uploads from a GPU's memory: read there by the NIC, or copied a part at a time into pinned staging.
//!
//! A part that the NIC reads is first copied back a chunk at a time and summed, while earlier parts are moving.

use crate::Result;
use crate::engine::Call;
use crate::engine::rdma::{self, GpuRoute};
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, RunningChecksum};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::Upload;
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::Integrity;
use objring_runtime::gpu::GpuBytes;
use std::sync::Arc;

/// The way that `bytes` are to take. If they are a whole object of one part, they may go in a single PUT.
pub(super) async fn route(
    call: &Arc<Call>,
    headers: &Headers,
    integrity: Integrity,
    bytes: &GpuBytes,
    is_whole: bool,
) -> Result<GpuRoute> {
    call.begin_on_gpu();
    let like = Upload { location: call.location.clone(), id: String::new(), headers: headers.clone(), integrity };
    let whole = is_whole.then(|| Request::new(Method::Put, &call.location, headers.clone()));
    rdma::route_of_write(call, &like.part(1, Payload::default()).0, whole.as_ref(), bytes.clone()).await
}

/// Gives a part as `route` takes it. Unless it is staged, it is `summed`, or gets the CRC that was `stated`.
pub(super) async fn prepare(
    call: &Call,
    route: &GpuRoute,
    bytes: &GpuBytes,
    summed: bool,
    stated: Option<Checksum>,
) -> Result<Payload> {
    let GpuRoute::Direct(path) = route else {
        call.check_staging_is_allowed(route)?;
        let staged = call.stage(bytes).await?;
        call.trace.update(|report| report.staged_bytes += staged.len());
        return Ok(staged);
    };
    call.trace.update(|report| report.gpu_direct = Some(*path));
    let payload = Payload::from(bytes.clone());
    match stated {
        Some(stated) => Ok(payload.with_crc(stated)),
        None if summed => {
            let mut checksum = RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme);
            call.on_gpu(bytes.scan(|_, chunk| checksum.update(chunk))).await?;
            Ok(payload.with_crc(checksum.finish()))
        }
        None => Ok(payload),
    }
}
