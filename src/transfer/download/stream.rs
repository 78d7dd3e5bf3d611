//! Downloads that are consumed in order, a part at a time, with a bounded read-ahead.

use super::Sink;
use super::open::{Download, Selection};
use crate::Result;
use crate::s3::get::Source;
use crate::s3::object::ObjectInfo;
use crate::transfer::Call;
use crate::transfer::limits::{Holder, Reservation};
use bytes::Bytes;
use objring_runtime::Buffer;
use std::cell::Cell;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

/// A part on its way to the consumer. Dropping it makes room for another.
pub(crate) struct Chunk {
    pub(crate) bytes: Bytes,
    _room: Room,
}

pub(super) struct Room {
    reservation: Reservation,
    _turn: OwnedSemaphorePermit,
}

/// Leases parts from the memory limit, and no more of them than one download may have.
pub(super) struct ReadAhead<'a> {
    pub(super) call: &'a Call,
    holder: Holder,
    turns: Arc<Semaphore>,
    begun: Cell<bool>,
}

impl ReadAhead<'_> {
    pub(super) fn new(call: &Call) -> ReadAhead<'_> {
        let turns = Arc::new(Semaphore::new(call.core.parts_ahead()));
        ReadAhead { call, holder: Holder::default(), turns, begun: Cell::new(false) }
    }

    pub(super) async fn lease(&self, len: u64) -> Result<(Buffer, Room)> {
        let turn = Arc::clone(&self.turns).acquire_owned().await.expect("it is never closed");
        let reservation = self.call.reserve(len, Some(&self.holder), self.begun.replace(true)).await?;
        Ok((reservation.allocate(len)?, Room { reservation, _turn: turn }))
    }
}

/// Sends the object's description to `opened`, and then its parts to `chunks`, which the read-ahead bounds.
pub(crate) async fn to_stream(
    call: Arc<Call>,
    source: Source,
    selection: Selection,
    opened: oneshot::Sender<ObjectInfo>,
    chunks: mpsc::UnboundedSender<Chunk>,
) -> Result<()> {
    let mut download = Download::open(&call, source, selection).await?;
    let _ = opened.send(download.info.clone());
    download.run(&Queue { ahead: ReadAhead::new(&call), chunks }).await.map(drop)
}

struct Queue<'a> {
    ahead: ReadAhead<'a>,
    chunks: mpsc::UnboundedSender<Chunk>,
}

impl Sink for Queue<'_> {
    type Part = Buffer;
    type Hold = Room;

    async fn lease(&self, len: u64) -> Result<(Buffer, Room)> {
        self.ahead.lease(len).await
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
