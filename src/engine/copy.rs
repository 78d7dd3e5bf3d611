//! Copies within the server: one call up to its limit, and parts above that, all pinned to one version.

use super::multipart::state::send_parts;
use super::multipart::{OpenUpload, starting_over, tags};
use super::pipeline::Pipeline;
use super::plan::first_piece;
use crate::endpoint::capabilities::Write;
use crate::engine::Call;
use crate::engine::probe;
use crate::engine::request::Attempts;
use crate::protocol::http::ByteRange;
use crate::protocol::s3::copy::{self, SINGLE_COPY_MAX_BYTES};
use crate::protocol::s3::get::{self, Identity, ObjectRef};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{UploadedPart, part_size};
use crate::protocol::s3::object::ObjectInfo;
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// No bytes pass through here, so large parts cost nothing.
const COPY_PART_BYTES: u64 = 512 << 20;
const COPY_PARTS_AT_ONCE: usize = 16;

/// When a copy goes in parts, beyond the sources that are too large for one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Splitting {
    /// Anything larger goes in parts of this size.
    pub(crate) above: Option<u64>,
    pub(crate) always: bool,
}

/// Copies `source` to the call's location.
pub(crate) async fn copy(call: Arc<Call>, source: ObjectRef, headers: Headers, split: Splitting) -> Result<Stored> {
    let info = probe::describe(&call, &source).await.map_err(|error| error.during("COPY from", &source.location))?;
    let identity = Identity::of(&info);
    info.size().inspect(|size| call.expect_bytes(*size));
    match copy_version(&call, &source, &info, headers.clone(), split).await {
        Err(error) if !call.in_doubt.load(Relaxed) && identity.goes_on_by_id(&source, &error) => {
            let by_id = ObjectRef { version: identity.version_id.clone(), ..source };
            let again = Box::pin(copy_version(&call, &by_id, &info, headers, split)).await;
            again.map_err(|again| if again.kind() == ErrorKind::AccessDenied { error } else { again })
        }
        outcome => outcome,
    }
}

async fn copy_version(
    call: &Arc<Call>,
    source: &ObjectRef,
    info: &ObjectInfo,
    mut headers: Headers,
    split: Splitting,
) -> Result<Stored> {
    let identity = Identity::of(info);
    let size = info.size().ok_or_else(|| Error::protocol("the server did not give the source's size"))?;
    let part_size = part_size(split.above.unwrap_or(COPY_PART_BYTES), Some(size))?;
    let mut single = !split.always && size <= split.above.map_or(u64::MAX, |_| part_size).min(SINGLE_COPY_MAX_BYTES);
    // MinIO honours a condition only on the completion of an upload.
    if single && !probe::honours_conditions(call, Write::Copy, &headers).await? {
        single = !probe::honours_conditions(call, Write::Completion, &headers).await?;
    }

    // S3 takes all of the metadata from one side, so to change some of it we send all of it.
    let replace = !single || headers.iter().any(|(name, _)| copy::is_inherited(name));
    if replace && headers.get("x-amz-metadata-directive") != Some("REPLACE") {
        copy::inherit(&mut headers, info)?;
        headers.set("x-amz-metadata-directive", "REPLACE");
    }
    let stored = if single {
        probe::check_write(call, &headers, size == 0).await?;
        probe::check_conditions(call, Write::Copy, &mut headers).await?;
        copy_whole(call, source, &identity, headers).await?
    } else {
        headers.remove("x-amz-metadata-directive");
        tags::inherit(call, source, info, &mut headers).await?;
        let once = async || copy_in_parts(call, source, &identity, headers.clone(), size, part_size).await;
        Box::pin(starting_over(call, once)).await?
    };
    call.trace.update(|report| report.bytes = size);
    call.set_progress(size);
    Ok(stored)
}

async fn copy_whole(call: &Arc<Call>, source: &ObjectRef, identity: &Identity, headers: Headers) -> Result<Stored> {
    let request = copy::whole(source, identity, &call.location, headers);
    let mut attempts = Attempts::new(call, None);
    let copied = attempts.commit(&request, |head, body| {
        Ok(Stored {
            etag: Some(copy::parse_etag("CopyObjectResult", body)?),
            ..Stored::from_fields(&head.fields, None)?
        })
    });
    copied.await.map_err(|error| match error.kind() {
        ErrorKind::PreconditionFailed if !request.headers.has_write_condition() => get::explain_later_refusal(error),
        _ => error,
    })
}

async fn copy_in_parts(
    call: &Arc<Call>,
    source: &ObjectRef,
    identity: &Identity,
    headers: Headers,
    size: u64,
    part_size: u64,
) -> Result<Stored> {
    if identity.etag.is_none() {
        return Err(Error::protocol("the source has no ETag, so its parts cannot be pinned to one version"));
    }
    // We never see the bytes, so we have no checksum to name.
    let open = OpenUpload::create(call, headers, Integrity { checksum: false, signed_payload: false }).await?;
    let (upload, mut rest) = (open.upload(), 0..size);
    let next = async || {
        let bytes = first_piece(&rest, part_size);
        rest.start = bytes.end;
        Ok((bytes, rest.is_empty()))
    };
    #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
    let launch = async |number, Range { start, end }, permit| {
        let request = copy::part(source, identity, upload, number, ByteRange::Bounded { start, end });
        FutureExt::boxed_local(async move {
            let mut attempts = Attempts::new(call, Some(permit));
            match attempts.exchange(&request, |_, body| copy::parse_etag("CopyPartResult", body)).await {
                Ok(etag) => {
                    call.add_progress(end - start);
                    Ok(UploadedPart { number, etag, len: end - start, checksum: None })
                }
                Err(error) if error.code() == Some("NoSuchUpload") => Err(error),
                Err(error) => Err(get::explain_later_refusal(error)),
            }
        })
    };
    let pipeline = Pipeline::new(&call.tenant.share, call.priority, &call.trace);
    let parts = send_parts(pipeline, COPY_PARTS_AT_ONCE, next, launch).await;
    open.conclude(call, parts).await
}
