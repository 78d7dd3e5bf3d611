//! Stored bytes. Copies, completed uploads and replies share them, and they count until the last of those is gone.

use super::fault::Fault;
use super::quota::Charge;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use bytes::Bytes;
use objring_runtime::{Buffer, pool};
use std::ops::Range;
use std::sync::Arc;

/// A smaller body is not worth rounding up to whole pages.
const PAGE_ALIGNED_FROM_BYTES: usize = 16 << 10;

/// Memory for one body, and the charge for it.
pub struct Room {
    pub buffer: Buffer,
    _charge: Charge,
}

impl Room {
    /// Allocates `len` bytes, if `reserve` grants what they take.
    pub fn new(len: u64, reserve: impl FnOnce(u64) -> Result<Charge, Fault>) -> Result<Room, Fault> {
        let len = usize::try_from(len).unwrap_or(usize::MAX);
        if len < PAGE_ALIGNED_FROM_BYTES {
            return Ok(Room { _charge: reserve(len as u64)?, buffer: vec![0; len].into() });
        }
        let charge = reserve(pool::footprint(len) as u64)?;
        let refused = |error| Fault::no_storage(format!("The system refused {len} bytes of memory: {error}"));
        Ok(Room { buffer: Buffer::for_overwrite(len).map_err(refused)?, _charge: charge })
    }

    pub fn holding(bytes: Vec<u8>, charge: Charge) -> Room {
        Room { buffer: bytes.into(), _charge: charge }
    }
}

impl AsRef<[u8]> for Room {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

/// The bytes of an object or a part, and their CRC64NVME. It is cheap to clone.
#[derive(Clone)]
pub struct Content {
    chunks: Arc<[Bytes]>,
    len: u64,
    checksum: Checksum,
}

impl Content {
    pub fn new(chunks: impl IntoIterator<Item = Bytes>) -> Content {
        let chunks: Arc<[Bytes]> = chunks.into_iter().filter(|chunk| !chunk.is_empty()).collect();
        let checksum = Checksum::of(ChecksumAlgorithm::Crc64Nvme, chunks.iter().map(|chunk| &chunk[..]));
        Content { len: chunks.iter().map(|chunk| chunk.len() as u64).sum(), chunks, checksum }
    }

    /// `parts` end to end. It reads none of their bytes.
    pub fn join(parts: &[Content]) -> Content {
        let mut checksum = None;
        parts.iter().for_each(|part| Checksum::append(&mut checksum, part.checksum, part.len));
        let Some(checksum) = checksum else { return Content::new([]) };
        let chunks = parts.iter().flat_map(|part| part.chunks.iter().cloned()).collect();
        Content { chunks, len: parts.iter().map(|part| part.len).sum(), checksum }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn checksum(&self) -> Checksum {
        self.checksum
    }

    /// Made from the CRC, so that the same bytes get the same ETag, as on S3. Clients that take 32 digits for an MD5
    /// leave a shorter one alone.
    pub fn etag(&self) -> String {
        format!("\"{:016x}\"", self.checksum.value())
    }

    /// The memory of the list of chunks, which copies of parts can make long.
    pub fn index_bytes(&self) -> usize {
        size_of_val(&*self.chunks)
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk[..])
    }

    /// The pieces that make up `range`, without a copy.
    pub fn read(&self, range: Range<u64>) -> impl Iterator<Item = Bytes> + use<> {
        let (chunks, mut index, mut offset) = (Arc::clone(&self.chunks), 0, 0);
        std::iter::from_fn(move || {
            while offset < range.end {
                let (chunk, start) = (chunks.get(index)?, offset);
                (index, offset) = (index + 1, offset + chunk.len() as u64);
                let (from, to) = (range.start.max(start), range.end.min(offset));
                if from < to {
                    return Some(chunk.slice((from - start) as usize..(to - start) as usize));
                }
            }
            None
        })
    }
}
