//! Starts an upload from each kind of source, and starts it over where the source allows.

use super::gpu;
use super::object::upload;
use super::part_reader::PartReader;
use super::send::send_part;
use crate::data::{FileSource, MemorySource, Part};
use crate::engine::multipart::starting_over;
use crate::engine::request::Attempts;
use crate::engine::{Call, probe};
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{PART_MAX_BYTES, PARTS_MAX, Upload, UploadedPart, part_size};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{Error, Result};
use objring_runtime::gpu::GpuBytes;
use objring_runtime::unblock;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::mpsc;

/// How often a file is read, if it keeps being renamed, linked or given other permissions meanwhile.
const READINGS_MAX: usize = 3;

pub(crate) async fn from_memory(
    call: Arc<Call>,
    headers: Headers,
    rest: Payload,
    stated: Option<Checksum>,
) -> Result<Stored> {
    call.expect_bytes(rest.len());
    if let Some(bytes) = rest.on_gpu() {
        return Box::pin(from_gpu(&call, headers, bytes, stated)).await;
    }
    let part_size = part_size(call.tenant.tuning.part_size, Some(rest.len()))?;
    if rest.len() <= part_size || !headers.has_write_condition() {
        return upload(&call, headers, PartReader::new(&call, &mut MemorySource { rest, part_size }, stated)).await;
    }
    let once = async || {
        let mut source = MemorySource { rest: rest.clone(), part_size };
        upload(&call, headers.clone(), PartReader::new(&call, &mut source, stated)).await
    };
    Box::pin(starting_over(&call, once)).await
}

async fn from_gpu(call: &Arc<Call>, headers: Headers, bytes: &GpuBytes, stated: Option<Checksum>) -> Result<Stored> {
    // Two parts fit the staging, so that one can be copied while the other is sent.
    let preferred = call.tenant.tuning.part_size.min(bytes.gpu().staging_size() as u64 / 2);
    let (len, tuned) = (bytes.len() as u64, call.tenant.tuning.integrity);
    let part_size = part_size(preferred, Some(len))?;
    let integrity = Integrity { checksum: tuned.checksum || stated.is_some(), ..tuned };
    let route = gpu::route(call, &headers, integrity, bytes, len <= part_size).await?;
    let once = async || {
        let mut source = MemorySource { rest: bytes.clone().into(), part_size };
        let mut parts = PartReader::new(call, &mut source, stated);
        (parts.integrity, parts.route) = (integrity, Some(route.clone()));
        upload(call, headers.clone(), parts).await
    };
    starting_over(call, once).await
}

/// Uploads what a writer sends, which is `len` bytes if it has said so.
pub(crate) async fn from_stream(
    call: Arc<Call>,
    headers: Headers,
    mut parts: mpsc::UnboundedReceiver<Part>,
    len: Option<u64>,
) -> Result<Stored> {
    len.inspect(|len| call.expect_bytes(*len));
    upload(&call, headers, PartReader::new(&call, &mut parts, None)).await
}

pub(crate) async fn from_file(
    call: Arc<Call>,
    headers: Headers,
    path: Arc<Path>,
    stated: Option<Checksum>,
) -> Result<Stored> {
    let _slot = call.file_slot().await?;
    let direct = call.tenant.tuning.direct_io;
    let mut file = call.trace.timed(|time| &mut time.disk, unblock(move || FileSource::open(path, direct))).await??;
    let len = file.len().inspect(|len| call.expect_bytes(*len));
    file.part_size = part_size(call.tenant.tuning.part_size, len)?;
    file.with_checksums = call.tenant.tuning.integrity.checksum || stated.is_some();
    let (has_parts, mut readings) = (len > Some(file.part_size), 1);
    loop {
        let mut once = async || {
            file.rewind();
            upload(&call, headers.clone(), PartReader::new(&call, &mut file, stated)).await
        };
        let outcome = if has_parts { Box::pin(starting_over(&call, once)).await } else { once().await };
        if outcome.is_ok() || !file.rewind() || readings == READINGS_MAX {
            return outcome;
        }
        readings += 1;
        call.trace.update(|report| report.bytes = 0);
        call.set_progress(0);
    }
}

/// One part of an upload that the caller drives.
pub(crate) async fn put_callers_part(
    call: &Arc<Call>,
    upload: Arc<Upload>,
    number: u32,
    mut payload: Payload,
) -> Result<UploadedPart> {
    if !(1..=PARTS_MAX).contains(&number) || payload.len() > PART_MAX_BYTES {
        return Err(Error::limit("parts are limited to the numbers 1 to 10,000, and to 5 GiB each"));
    }
    call.expect_bytes(payload.len());
    payload = call.watched(payload);
    probe::probe_crc(call, &call.capabilities(), &upload.headers, payload.len()).await;
    if let Some(bytes) = payload.on_gpu() {
        let route = Box::pin(gpu::route(call, &upload.headers, upload.integrity, bytes, false)).await?;
        payload = Box::pin(gpu::prepare(call, &route, bytes, call.tenant.tuning.upload_digests, None)).await?;
    }
    send_part(Attempts::new(call, None), upload, number, payload).await
}
