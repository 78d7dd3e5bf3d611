//! Downloads that are consumed in order, a part at a time, with a bounded read-ahead.

use super::Sink;
use super::open::{Download, Selection};
use crate::Result;
use crate::engine::{Call, Room, Rooms};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use bytes::Bytes;
use objring_runtime::Buffer;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

/// A part on its way to the consumer. Dropping it makes room for another.
pub(crate) struct Chunk {
    pub(crate) bytes: Bytes,
    _room: Room,
}

/// Sends the object's description to `opened`, and then its parts to `chunks`, which the read-ahead bounds.
pub(crate) async fn to_stream(
    call: Arc<Call>,
    source: ObjectRef,
    selection: Selection,
    opened: oneshot::Sender<ObjectInfo>,
    chunks: mpsc::UnboundedSender<Chunk>,
) -> Result<()> {
    let mut download = Download::open(&call, source, selection).await?;
    let _ = opened.send(download.info.clone());
    download.run(&Queue { call: &call, rooms: Rooms::new(&call.tenant), chunks }).await.map(drop)
}

struct Queue<'a> {
    call: &'a Call,
    rooms: Rooms,
    chunks: mpsc::UnboundedSender<Chunk>,
}

impl Sink for Queue<'_> {
    type Part = Buffer;
    type Hold = Room;

    async fn lease(&self, len: u64) -> Result<(Buffer, Room)> {
        self.rooms.lease(self.call, len).await
    }

    async fn accept(&self, part: Buffer, mut room: Room) -> Result<()> {
        if !part.is_empty() {
            room.reservation.set_parked(true);
            // A consumer that is gone has cancelled this task as well.
            let _ = self.chunks.send(Chunk { bytes: part.into_bytes(), _room: room });
        }
        Ok(())
    }
}
