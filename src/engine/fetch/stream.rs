//! Downloads that a reader takes in order, a chunk at a time.

use super::open::{Download, Wanted};
use crate::Result;
use crate::data::{StreamReceiver, StreamSettings, StreamSink};
use crate::engine::Call;
use crate::protocol::s3::object::ObjectInfo;
use std::sync::Arc;
use tokio::sync::oneshot;

const FIRST_WINDOW_BYTES: u64 = 64 << 10;
/// A body of up to this size comes as one chunk, so that its connection is free at once.
const ONE_CHUNK_MAX_BYTES: u64 = 256 << 10;
/// Two of the largest chunks, however small the parts are.
const WINDOW_MAX_BYTES_AT_LEAST: u64 = 1 << 20;

/// Sends the object's description to `opened`, with the end from which its chunks are taken.
pub(crate) async fn to_stream(
    call: Arc<Call>,
    wanted: Wanted,
    opened: oneshot::Sender<(ObjectInfo, StreamReceiver)>,
) -> Result<()> {
    let (mut download, part_size) = (Download::open(&call, wanted).await?, call.tenant.tuning.part_size);
    let window = match download.len().inspect(|len| call.expect_bytes(*len)) {
        _ if download.reader.version.by_rdma => 2 * part_size,
        Some(len) if len <= ONE_CHUNK_MAX_BYTES => len.max(1),
        _ => FIRST_WINDOW_BYTES,
    };
    let (sink, receiver) = StreamSink::new(StreamSettings {
        start: download.reader.position,
        end: download.reader.end.unwrap_or(u64::MAX),
        window,
        window_max: WINDOW_MAX_BYTES_AT_LEAST.max(part_size * call.tenant.parts_held_max() as u64),
        is_resumable: download.is_resumable(),
    });
    let _ = opened.send((download.info.clone(), receiver));
    download.run(sink).await.map(drop)
}
