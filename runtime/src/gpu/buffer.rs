//! Device memory as callers hold it: owned and writable, or shared and read-only.

use super::copy::{CHUNK_BYTES, Inflow};
use super::span::{Allocation, Span};
use super::{Gpu, GpuError};
use crate::Buffer;
use bytes::Bytes;
use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

/// Bytes in a GPU's memory, with one owner. It moves into a download and comes back out, as a [`Buffer`] does.
pub struct GpuBuffer(pub(crate) Span);

/// Shared, read-only bytes in a GPU's memory: the source of an upload. Cloning and slicing copy nothing.
#[derive(Clone)]
pub struct GpuBytes(pub(crate) Span);

impl GpuBuffer {
    /// Wraps device memory that was allocated elsewhere. `owner` is dropped, on a thread of the GPU's, soon after the
    /// last part of the buffer is.
    ///
    /// # Safety
    /// `start` must point to `len` bytes of `gpu`'s memory, within one allocation, that stay until `owner` is dropped.
    /// No other work may write them during a transfer, or read them during a download.
    pub unsafe fn from_raw_parts(
        gpu: &Gpu,
        start: *mut u8,
        len: usize,
        owner: impl Send + Sync + 'static,
    ) -> GpuBuffer {
        GpuBuffer(Span::whole(Allocation::foreign(gpu.clone(), start.expose_provenance() as u64, len, Box::new(owner))))
    }

    /// The device pointer, for kernels. The CPU must not follow it.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.address as usize)
    }

    /// Removes the first `len` bytes and returns them as a buffer of their own.
    ///
    /// # Panics
    /// If `len` is past the end.
    pub fn split_to(&mut self, len: usize) -> GpuBuffer {
        let rest = self.split_off(len);
        std::mem::replace(self, rest)
    }

    /// Removes the bytes from `at` on and returns them as a buffer of their own.
    ///
    /// # Panics
    /// If `at` is past the end.
    pub fn split_off(&mut self, at: usize) -> GpuBuffer {
        let rest = GpuBuffer(self.0.slice(at..self.0.len));
        self.0.len = at;
        rest
    }

    /// A second buffer for some of these bytes. It shares their registration with a NIC, and keeps them allocated.
    ///
    /// # Safety
    /// While a transfer writes bytes through one of the two, nothing may read or write them through the other.
    ///
    /// # Panics
    /// If `range` is not within the buffer.
    pub unsafe fn alias(&self, range: Range<usize>) -> GpuBuffer {
        GpuBuffer(self.0.slice(range))
    }

    /// Appends the part that was split from this buffer's end. Any other buffer is handed back.
    pub fn unsplit(&mut self, next: GpuBuffer) -> Result<(), GpuBuffer> {
        let adjacent = self.0.address + self.0.len as u64 == next.0.address;
        if !adjacent || !Arc::ptr_eq(&self.0.allocation, &next.0.allocation) {
            return Err(next);
        }
        self.0.len += next.0.len;
        Ok(())
    }

    /// Shortens the buffer to at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.0.len = self.0.len.min(len);
    }

    /// Makes the bytes shared and read-only, without a copy.
    pub fn into_bytes(self) -> GpuBytes {
        GpuBytes(self.0)
    }

    /// Copies `bytes` from the host to the front of the buffer, through staging. Any executor can await it.
    ///
    /// If it fails or is dropped, the buffer is freed once the GPU has let go of it.
    pub async fn write(self, bytes: Bytes) -> Result<GpuBuffer, GpuError> {
        if bytes.len() > self.len() {
            return Err(GpuError::new(format!("{} bytes do not fit a buffer of {}", bytes.len(), self.len())));
        }
        let (gpu, mut rest) = (self.gpu().clone(), GpuBuffer(self.0.clone()));
        let writing = gpu.0.ring.handle().spawn(async move || {
            let mut inflow = Inflow::open(rest.gpu(), bytes.len(), CHUNK_BYTES).await?;
            for piece in bytes.chunks(inflow.chunk_size()) {
                let mut chunk = inflow.free_chunk().await?;
                chunk[..piece.len()].copy_from_slice(piece);
                inflow.copy(chunk, &rest.split_to(piece.len()));
            }
            inflow.finish().await
        });
        writing.await??;
        Ok(self)
    }

    /// Returns a stand-in for this buffer, and a future that gives the buffer back once every part of the stand-in is
    /// gone, or `None` if a stuck device may still write to it.
    #[doc(hidden)]
    pub fn lend(self) -> (GpuBuffer, impl Future<Output = Option<GpuBuffer>> + Send) {
        let (stand_in, returned) = self.0.lend();
        (GpuBuffer(stand_in), async move { returned.await.map(|()| self) })
    }

    /// A second name for these bytes, by which to register them or read them back.
    #[doc(hidden)]
    pub fn view(&self) -> GpuBytes {
        GpuBytes(self.0.clone())
    }
}

impl GpuBytes {
    /// The device pointer, for kernels. The CPU must not follow it.
    pub fn as_ptr(&self) -> *const u8 {
        std::ptr::with_exposed_provenance(self.0.address as usize)
    }

    /// A part of the bytes.
    ///
    /// # Panics
    /// If `range` is not within them.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> GpuBytes {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        GpuBytes(self.0.slice(start..end))
    }

    /// Returns a stand-in for these bytes, and a future that ends once every part of the stand-in is gone. It gives
    /// `None` if a stuck device may still read them.
    pub fn lend(&self) -> (GpuBytes, impl Future<Output = Option<()>> + Send + use<>) {
        let (stand_in, returned) = self.0.lend();
        (GpuBytes(stand_in), returned)
    }

    /// Makes the bytes writable again, if nothing else refers to their allocation. An upload that has succeeded no
    /// longer does; one that failed or was dropped may for a moment.
    pub fn try_into_buffer(mut self) -> Result<GpuBuffer, GpuBytes> {
        if Arc::get_mut(&mut self.0.allocation).is_some() { Ok(GpuBuffer(self.0)) } else { Err(self) }
    }
}

macro_rules! accessors {
    ($($memory:ident),*) => {$(
        impl $memory {
            /// The number of bytes.
            pub fn len(&self) -> usize {
                self.0.len
            }

            /// Whether there are no bytes.
            pub fn is_empty(&self) -> bool {
                self.0.len == 0
            }

            /// The GPU that holds them.
            pub fn gpu(&self) -> &Gpu {
                &self.0.allocation.gpu
            }

            /// Copies all of the bytes to the host, through staging. Any executor can await it.
            pub fn read(&self) -> impl Future<Output = Result<Buffer, GpuError>> + Send + use<> {
                read(GpuBytes(self.0.clone()))
            }
        }

        impl fmt::Debug for $memory {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut fields = f.debug_struct(stringify!($memory));
                fields.field("gpu", self.gpu()).field("len", &self.len()).finish_non_exhaustive()
            }
        }
    )*};
}

accessors!(GpuBuffer, GpuBytes);

async fn read(bytes: GpuBytes) -> Result<Buffer, GpuError> {
    let (gpu, len) = (bytes.gpu().clone(), bytes.len());
    let reading = gpu.0.ring.handle().spawn(async move || {
        let no_memory = |cause| GpuError::new(format!("cannot allocate {len} bytes on the host: {cause}"));
        let mut host = Buffer::for_overwrite(len).map_err(no_memory)?;
        bytes.scan(|at, chunk| host[at..][..chunk.len()].copy_from_slice(chunk)).await?;
        Ok(host)
    });
    reading.await?
}

impl From<GpuBuffer> for GpuBytes {
    fn from(buffer: GpuBuffer) -> GpuBytes {
        buffer.into_bytes()
    }
}
