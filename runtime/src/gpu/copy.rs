//! Copies between the host and a GPU. They start at once, on the ring of the calling thread.

use super::span::Span;
use super::stream::{GpuStream, enqueue};
use super::{Gpu, GpuBuffer, GpuBytes, GpuError};
use crate::{Buffer, Task};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

/// Small enough to stay in the cache between a receive and its checksum, and to let many requests share the staging.
pub(super) const CHUNK_BYTES: usize = 512 << 10;

/// All that a stream may touch for one entry of the table.
pub(crate) struct Held {
    memory: Option<(Buffer, Span)>,
    stream: Option<GpuStream>,
    overdue: Overdue,
}

/// Keeps its GPU marked as stuck.
#[derive(Default)]
struct Overdue {
    given_up: Cell<bool>,
    gpu: Cell<Option<Gpu>>,
}

impl Held {
    pub(super) fn stream(stream: GpuStream) -> Held {
        Held { memory: None, stream: Some(stream), overdue: Overdue::default() }
    }

    pub(super) fn callers_stream(&self) -> Option<GpuStream> {
        self.stream.clone()
    }

    /// Keeps the memory until the callback comes, and tells everyone else not to wait for that.
    pub(super) fn give_up(&self, error: &GpuError) {
        self.overdue.given_up.set(true);
        if let Some((_, device)) = &self.memory {
            device.allocation.gpu.0.staging.note_overdue(error);
            self.overdue.gpu.set(Some(device.allocation.gpu.clone()));
            device.give_up();
        }
    }

    /// Leaks the memory, for a ring that will not be there for the callback.
    pub(crate) fn forfeit(mut self) {
        if let Some((host, device)) = self.memory.take() {
            device.give_up();
            std::mem::forget(device);
            host.forfeit();
        }
        std::mem::forget(self);
    }

    pub(crate) fn is_given_up(&self) -> bool {
        self.overdue.given_up.get()
    }
}

impl Drop for Overdue {
    fn drop(&mut self) {
        self.gpu.take().into_iter().for_each(|gpu| gpu.0.staging.overdue_ended());
    }
}

struct Copying(Task<Result<Held, GpuError>>);

impl Copying {
    fn start(host: Buffer, device: Span, inward: bool) -> Copying {
        assert!(device.len <= host.len(), "the host's side of a copy is too short");
        let (gpu, start, Span { address, len, .. }) =
            (device.allocation.gpu.clone(), host.address().expose_provenance(), device.clone());
        let held = Held { memory: Some((host, device)), stream: None, overdue: Overdue::default() };
        Copying(enqueue(&gpu, None, held, move |api, stream| {
            let host = std::ptr::with_exposed_provenance_mut(start);
            // SAFETY: the entry owns both sides, which have `len` bytes, until the stream has got past the copy.
            unsafe {
                match inward {
                    _ if len == 0 => Ok(()),
                    true => api.copy_in(address, host, len, stream),
                    false => api.copy_out(host, address, len, stream),
                }
            }
        }))
    }

    async fn host(self) -> Result<Buffer, GpuError> {
        Ok(self.0.await??.memory.expect("a copy has memory").0)
    }
}

impl GpuBuffer {
    /// Fills `range` from the front of `host`.
    #[doc(hidden)]
    pub fn copy_from(
        &self,
        range: Range<usize>,
        host: Buffer,
    ) -> impl Future<Output = Result<Buffer, GpuError>> + use<> {
        Copying::start(host, self.0.slice(range), true).host()
    }
}

impl GpuBytes {
    /// Copies these bytes to the front of `host`.
    #[doc(hidden)]
    pub fn copy_to(&self, host: Buffer) -> impl Future<Output = Result<Buffer, GpuError>> + use<> {
        Copying::start(host, self.0.clone(), false).host()
    }

    /// Shows all of the bytes to `look`, in order and with their offsets, while the next ones are being copied.
    #[doc(hidden)]
    pub async fn scan(&self, mut look: impl FnMut(usize, &[u8])) -> Result<(), GpuError> {
        let (step, mut free) = two_chunks(self.gpu(), self.len(), CHUNK_BYTES).await?;
        let (mut starts, mut copies) = ((0..self.len()).step_by(step), VecDeque::new());
        loop {
            for (chunk, at) in free.drain(..).zip(&mut starts) {
                let len = step.min(self.len() - at);
                copies.push_back((at, len, self.slice(at..at + len).copy_to(chunk)));
            }
            let Some((at, len, copy)) = copies.pop_front() else { return Ok(()) };
            look(at, &free.push_mut(copy.await?)[..len]);
        }
    }
}

/// Two chunks of staging that take turns: one is being filled while the other is copied to the GPU.
pub struct Inflow {
    chunk_size: usize,
    free: Vec<Buffer>,
    copying: VecDeque<Copying>,
}

impl Inflow {
    /// The chunk size for bytes that come from a socket.
    pub const CHUNK_BYTES: usize = CHUNK_BYTES;

    /// Waits for the staging to bring in `len` bytes, in chunks of at most `chunk_size`.
    pub async fn open(gpu: &Gpu, len: usize, chunk_size: usize) -> Result<Inflow, GpuError> {
        let (chunk_size, free) = two_chunks(gpu, len, chunk_size).await?;
        Ok(Inflow { chunk_size, free, copying: VecDeque::new() })
    }

    /// The length of every chunk but the last.
    pub fn chunk_size(&self) -> usize {
        self.chunk_size
    }

    /// A chunk that no copy is reading.
    pub async fn free_chunk(&mut self) -> Result<Buffer, GpuError> {
        match self.free.pop() {
            Some(chunk) => Ok(chunk),
            None => self.copying.pop_front().expect("each chunk is handed back before the next is taken").host().await,
        }
    }

    /// Starts to fill `destination` from the front of `chunk`.
    pub fn copy(&mut self, chunk: Buffer, destination: &GpuBuffer) {
        self.copying.push_back(Copying::start(chunk, destination.0.clone(), true));
    }

    /// Waits until every byte is visible to later work on the GPU.
    pub async fn finish(self) -> Result<(), GpuError> {
        for copy in self.copying {
            copy.host().await?;
        }
        Ok(())
    }
}

/// The chunks to move `len` bytes with, the first of them last, and their size.
async fn two_chunks(gpu: &Gpu, len: usize, wanted: usize) -> Result<(usize, Vec<Buffer>), GpuError> {
    let size = wanted.min(1 << (gpu.staging_size() / 4).ilog2());
    if len <= size {
        return Ok((size, vec![gpu.stage(len).await?]));
    }
    let mut both = gpu.stage(2 * size).await?;
    Ok((size, vec![both.split_off(size), both]))
}
