//! The memory for the parts of one stream or file: within the client's limit, and only so many parts at once.

use super::limits::{Holder, Reservation};
use super::{Call, Tenant};
use crate::Result;
use objring_runtime::{Buffer, ParentOnly};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const PARTS_AHEAD_MAX: usize = 32;

pub(crate) struct Rooms {
    holder: Holder,
    turns: Arc<Semaphore>,
    begun: AtomicBool,
}

/// What a part counts against while the client holds it. Dropping it makes room for another.
pub(crate) struct Room {
    pub(crate) reservation: Reservation,
    _turn: ParentOnly<OwnedSemaphorePermit>,
}

impl Rooms {
    pub(crate) fn new(tenant: &Tenant) -> Rooms {
        let parts = (tenant.engine.window.full_size() + 1).min(PARTS_AHEAD_MAX);
        Rooms { holder: Holder::default(), turns: Arc::new(Semaphore::new(parts)), begun: AtomicBool::new(false) }
    }

    pub(crate) async fn lease(&self, call: &Call, len: u64) -> Result<(Buffer, Room)> {
        let turn = Arc::clone(&self.turns).acquire_owned().await.expect("it is never closed");
        let reservation = call.reserve(len, Some(&self.holder), self.begun.swap(true, Relaxed)).await?;
        Ok((reservation.allocate(len)?, Room { reservation, _turn: ParentOnly::new(turn) }))
    }
}
