//! The memory that the server's NIC reads or writes. It counts against the storage limit.

use super::faults::transfer_failed;
use crate::server::calls::{multipart, put};
use crate::server::content::{Content, Room};
use crate::server::fault::Fault;
use crate::server::reply::Reply;
use crate::server::request::Request;
use crate::server::route::Call;
use crate::server::state::State;
use crate::server::store::Store;
use bytes::Bytes;
use objring_runtime::rdma::{Device, Lease, Memory};
use std::ops::Range;

/// `range` of `content` in one piece. Only a range that spans parts is copied.
pub fn source(store: &Store, content: &Content, range: Range<u64>) -> Result<Bytes, Fault> {
    let len = range.end - range.start;
    if let Some(whole) = content.read(range.clone()).next().filter(|first| first.len() as u64 == len) {
        return Ok(whole);
    }
    let (mut room, mut filled) = (Room::new(len, |bytes| store.reserve(bytes))?, 0);
    for piece in content.read(range) {
        room.buffer[filled..][..piece.len()].copy_from_slice(&piece);
        filled += piece.len();
    }
    Ok(Bytes::from_owner(room))
}

/// Room for an upload, whose buffer the NIC has.
pub struct Destination {
    pub lease: Lease,
    room: Room,
}

impl Destination {
    /// Refuses what is known to fail before any byte has moved.
    pub fn new(state: &State, device: &Device, call: Call, upload: &Request, len: u64) -> Result<Self, Fault> {
        if call == Call::UploadPart {
            multipart::check_part(&state.store, upload)?;
        }
        let mut room = state.room_for_content(upload, len)?;
        let buffer = std::mem::replace(&mut room.buffer, Vec::new().into());
        Ok(Destination { lease: Lease::new(device, Memory::Writable(buffer)), room })
    }

    /// The bytes, once the client can no longer change them.
    pub async fn close(mut self) -> Result<Bytes, Fault> {
        match self.lease.end().await.map_err(transfer_failed)? {
            Memory::Writable(buffer) => self.room.buffer = buffer,
            _ => unreachable!("a lease returns the memory that it was given"),
        }
        Ok(Bytes::from_owner(self.room))
    }
}

/// Stores `content` as the object or the part that `upload` names.
pub fn store(store: &Store, call: Call, upload: &Request, content: Content) -> Result<Reply, Fault> {
    match call {
        Call::UploadPart => multipart::upload_part(store, upload, content),
        _ => put::object(store, upload, content),
    }
}
