//! A part that grows as a writer is given bytes: copies of them in chunks, or the caller's own.

use crate::protocol::s3::payload::Payload;
use objring_runtime::Buffer;

pub(crate) struct PartBuffer {
    size: u64,
    sealed: Payload,
    /// The chunk that is being filled, and how far.
    open: Option<(Buffer, usize)>,
}

impl PartBuffer {
    pub(crate) fn new(size: u64) -> PartBuffer {
        PartBuffer { size, sealed: Payload::default(), open: None }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// The bytes that it lacks to be full.
    pub(crate) fn missing(&self) -> u64 {
        self.size - self.sealed.len() - self.open.as_ref().map_or(0, |(_, filled)| *filled as u64)
    }

    /// Copies as many of `bytes` as its chunk has room for, and returns how many.
    pub(crate) fn copy(&mut self, bytes: &[u8]) -> usize {
        let missing = self.missing() as usize;
        let Some((chunk, filled)) = &mut self.open else { return 0 };
        let count = bytes.len().min(chunk.len() - *filled).min(missing);
        chunk[*filled..][..count].copy_from_slice(&bytes[..count]);
        *filled += count;
        count
    }

    pub(crate) fn add_chunk(&mut self, chunk: Buffer) {
        self.seal();
        self.open = Some((chunk, 0));
    }

    /// Takes what it lacks from the front of `bytes`, with no copy. A GPU's must make up the whole part.
    pub(crate) fn share(&mut self, bytes: &mut Payload) {
        self.seal();
        let taken = bytes.split_to(self.missing());
        match self.sealed.is_empty() {
            true => self.sealed = taken,
            false => taken.chunks().for_each(|piece| self.sealed.push(piece.clone())),
        }
    }

    pub(crate) fn into_payload(mut self) -> Payload {
        self.seal();
        self.sealed
    }

    fn seal(&mut self) {
        if let Some((chunk, filled @ 1..)) = &mut self.open {
            self.sealed.push(chunk.split_to(std::mem::take(filled)).into_bytes());
        }
    }
}
