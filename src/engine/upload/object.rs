//! Makes an object of the parts of a source.

use super::part_reader::PartReader;
use super::send::{send_part, send_whole};
use crate::Result;
use crate::data::{Part, Source};
use crate::endpoint::capabilities::Write;
use crate::engine::multipart::state::send_parts;
use crate::engine::multipart::{OpenUpload, starting_over};
use crate::engine::pipeline::Pipeline;
use crate::engine::request::Attempts;
use crate::engine::scheduler::Kind;
use crate::engine::{Call, probe, rdma};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::put::{Integrity, Stored};
use futures_util::FutureExt;
use std::sync::Arc;

pub(super) async fn upload(
    call: &Arc<Call>,
    headers: Headers,
    mut parts: PartReader<'_, impl Source>,
) -> Result<Stored> {
    let (first, integrity) = (parts.next(call, &headers).await?, parts.integrity);
    if first.last {
        return put_whole(call, headers, integrity, first).await;
    }
    let (mut first, running_max, for_parts) = (Some(first), parts.running_max(call), headers.clone());
    let next = async || match first.take() {
        Some(first) => Ok(first),
        None => parts.next(call, &for_parts).await,
    };
    Box::pin(put_in_parts(call, headers, integrity, running_max, next)).await
}

async fn put_whole(call: &Arc<Call>, mut headers: Headers, mut integrity: Integrity, part: Part) -> Result<Stored> {
    if rdma::goes_as_a_part(call, &headers, part.payload.len()).await? {
        let only = async || Ok(Part { payload: part.payload.clone(), last: true, held: None });
        let once = async || put_in_parts(call, headers.clone(), integrity, 1, &only).await;
        return Box::pin(starting_over(call, once)).await;
    }
    // These fail if the server would store the object under another key, or whatever its conditions say.
    probe::check_write(call, &headers, part.payload.is_empty()).await?;
    probe::check_conditions(call, Write::Put, &mut headers).await?;
    let known = call.capabilities();
    probe::probe_crc(call, &known, &headers, part.payload.len()).await;
    integrity.checksum &= known.put_checksums.get() != Some(false);
    send_whole(Attempts::new(call, Some(call.permit(Kind::Single).await)), headers, part.payload, integrity).await
}

async fn put_in_parts(
    call: &Arc<Call>,
    headers: Headers,
    integrity: Integrity,
    running_max: usize,
    mut read: impl AsyncFnMut() -> Result<Part>,
) -> Result<Stored> {
    let open = OpenUpload::create(call, headers, integrity).await?;
    let next = async || {
        let part = read().await?;
        probe::probe_crc(call, &call.capabilities(), &open.upload().headers, part.payload.len()).await;
        let is_last = part.last;
        Ok((part, is_last))
    };
    #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
    let launch = async |number, Part { payload, held, .. }, permit| {
        let upload = Arc::clone(open.upload());
        let spawning = call.spawn_part(false, async move |call, path| {
            let _held = held;
            send_part(Attempts::of_part(&call, permit, path), upload, number, payload).await
        });
        let task = spawning.await;
        async { task.await? }.boxed_local()
    };
    let pipeline = Pipeline::new(&call.tenant.share, call.priority, &call.trace);
    let parts = send_parts(pipeline, running_max, next, launch).await;
    open.conclude(call, parts).await
}
