//! Moves the bytes of one range to wherever a sink says that they go.

use super::range_reader::RangeReader;
use super::state::{Landed, chunk_permit};
use crate::data::{CHUNK_MAX_BYTES, Chunk, Place, Sink, Urgency};
use crate::engine::scheduler::{BufferPermit, Holder};
use crate::{Error, ErrorKind, Result};
use objring_runtime::{Buffer, pool};
use std::future::poll_fn;

impl RangeReader {
    /// `granted` is the memory to read the whole range ahead, if it was launched with that.
    pub(super) async fn drain<S: Sink>(
        &mut self,
        sink: &mut S,
        holder: Holder,
        mut granted: Option<BufferPermit>,
    ) -> Result<Landed> {
        let start = self.position;
        while Some(self.position) != self.end {
            let before = self.position;
            match sink.place(before..self.end.unwrap_or(u64::MAX)) {
                Place::Host(buffer) => drop(self.fill(buffer).await?),
                Place::Gpu(buffer) => Box::pin(self.fill_on_gpu(buffer)).await?,
                Place::Chunk(len, urgency) => {
                    Box::pin(self.fill_chunk(sink, holder, &mut granted, start, (len, urgency))).await?
                }
                Place::Gap(len) => {
                    self.position += len;
                    continue;
                }
            }
            self.attempts.call.add_progress(self.position - before);
        }
        if self.body.is_some() {
            // An empty body has had no read to end it.
            Box::pin(self.fill(Vec::new().into())).await?;
        }
        Ok(self.landed())
    }

    pub(super) fn landed(&self) -> Landed {
        Landed { end: self.position, checksum: self.checksum.map(|checksum| checksum.finish()) }
    }

    async fn fill_chunk<S: Sink>(
        &mut self,
        sink: &mut S,
        holder: Holder,
        granted: &mut Option<BufferPermit>,
        range_start: u64,
        (len, urgency): (u64, Urgency),
    ) -> Result<()> {
        let (call, offset) = (self.call(), self.position);
        // Each chunk is an RDMA transfer of its own, which costs far more to set up than a receive does.
        let len =
            len.min(call.tenant.tuning.part_size).min(if self.version.by_rdma { u64::MAX } else { CHUNK_MAX_BYTES });
        let Some(permit) = chunk_permit(call.scheduler(), holder, granted, (len, urgency)) else {
            self.idle_while(poll_fn(|cx| sink.poll_moved(cx))).await;
            return Ok(());
        };
        // Sockets are short, so from now on it leaves no reply open for the next to close.
        self.asks_for_one_chunk |= self.was_parked;
        let chunk = self.fill(allocate(permit.bytes(), self.version.by_rdma)?).await?;
        if chunk.is_empty() {
            return Ok(());
        }
        let checksum = self.checksum.map(|checksum| (range_start, checksum.finish()));
        sink.accept(Chunk { offset, bytes: chunk.into_bytes(), checksum, permit: Box::new(permit) }, &call.trace).await
    }
}

/// Its contents are left over from earlier use. What a NIC is given must have pages of its own.
pub(super) fn allocate(len: u64, for_a_nic: bool) -> Result<Buffer> {
    let allocated = if for_a_nic { Buffer::for_overwrite(len as usize) } else { pool::compact(len as usize) };
    allocated.map_err(|cause| Error::caused(ErrorKind::Io, format!("cannot allocate {len} bytes"), cause))
}
