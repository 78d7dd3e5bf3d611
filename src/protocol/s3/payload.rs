//! The bytes of an upload.

use super::checksum::{Checksum, ChecksumAlgorithm};
use bytes::Bytes;
use objring_runtime::Buffer;
use objring_runtime::gpu::{GpuBuffer, GpuBytes};
use std::collections::VecDeque;
use std::fmt;

/// Shared, read-only bytes to upload, in one piece or several, or on a GPU. Neither making nor cloning one copies them.
#[derive(Clone, Default)]
pub struct Payload {
    chunks: VecDeque<Bytes>,
    len: u64,
    /// Boxed, as it would swell every request.
    extra: Option<Box<Extra>>,
}

#[derive(Clone, Default)]
struct Extra {
    /// If set, there are no chunks.
    gpu: Option<GpuBytes>,
    /// The CRC64NVME, where it has been worked out already. The CPU cannot read a GPU's bytes to do so.
    crc: Option<Checksum>,
}

impl Payload {
    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn on_gpu(&self) -> Option<&GpuBytes> {
        self.extra.as_ref()?.gpu.as_ref()
    }

    pub(crate) fn with_crc(mut self, crc: Checksum) -> Payload {
        self.extra.get_or_insert_default().crc = Some(crc);
        self
    }

    pub(crate) fn known_crc(&self) -> Option<Checksum> {
        self.extra.as_ref()?.crc
    }

    pub(crate) fn crc64nvme(&self) -> Option<Checksum> {
        let on_host = || self.on_gpu().is_none().then(|| Checksum::of(ChecksumAlgorithm::Crc64Nvme, self.slices()));
        self.known_crc().or_else(on_host)
    }

    /// Appends host bytes to host bytes.
    pub(crate) fn push(&mut self, bytes: Bytes) {
        assert!(self.extra.is_none(), "only a plain payload can grow");
        self.len += bytes.len() as u64;
        self.chunks.extend(Some(bytes).filter(|bytes| !bytes.is_empty()));
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &Bytes> {
        assert!(self.on_gpu().is_none(), "a GPU's bytes must be staged before the CPU reads them");
        self.chunks.iter()
    }

    pub(crate) fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks().map(|chunk| &chunk[..])
    }

    /// Removes and returns up to `len` bytes from the front.
    pub(crate) fn split_to(&mut self, len: u64) -> Payload {
        if let Some(bytes) = self.extra.take().and_then(|extra| extra.gpu) {
            let at = len.min(self.len) as usize;
            *self = bytes.slice(at..).into();
            return bytes.slice(..at).into();
        }
        let mut front = Payload::default();
        while front.len < len
            && let Some(mut chunk) = self.chunks.pop_front()
        {
            let taken = chunk.split_to((len - front.len).min(chunk.len() as u64) as usize);
            if !chunk.is_empty() {
                self.chunks.push_front(chunk);
            }
            front.len += taken.len() as u64;
            front.chunks.push_back(taken);
        }
        self.len -= front.len;
        front
    }
}

impl FromIterator<Bytes> for Payload {
    fn from_iter<I: IntoIterator<Item = Bytes>>(chunks: I) -> Payload {
        let chunks: VecDeque<Bytes> = chunks.into_iter().filter(|chunk| !chunk.is_empty()).collect();
        Payload { len: chunks.iter().map(|chunk| chunk.len() as u64).sum(), chunks, extra: None }
    }
}

impl From<GpuBytes> for Payload {
    fn from(bytes: GpuBytes) -> Payload {
        let len = bytes.len() as u64;
        let extra = (len > 0).then(|| Box::new(Extra { gpu: Some(bytes), crc: None }));
        Payload { chunks: VecDeque::new(), len, extra }
    }
}

impl From<GpuBuffer> for Payload {
    fn from(buffer: GpuBuffer) -> Payload {
        buffer.into_bytes().into()
    }
}

impl From<Vec<Bytes>> for Payload {
    fn from(chunks: Vec<Bytes>) -> Payload {
        chunks.into_iter().collect()
    }
}

macro_rules! from_one_piece {
    ($($source:ty),*) => {$(
        impl From<$source> for Payload {
            fn from(source: $source) -> Payload {
                std::iter::once(Bytes::from(source)).collect()
            }
        }
    )*};
}

from_one_piece!(Bytes, Buffer, Vec<u8>, String, &'static [u8], &'static str);

impl<const N: usize> From<&'static [u8; N]> for Payload {
    fn from(source: &'static [u8; N]) -> Payload {
        source.as_slice().into()
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payload").field("len", &self.len).finish_non_exhaustive()
    }
}
