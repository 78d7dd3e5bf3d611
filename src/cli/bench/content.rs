//! The bytes of a benchmark's objects. Each depends on its object and offset, so a misplaced one shows.

use bytes::Bytes;
use objring::Buffer;

/// Odd, so that no word repeats within an object.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const BLOCK_BYTES: usize = 4096;

/// Writes the bytes that `object` has from `offset` on.
pub fn write(object: u64, offset: u64, destination: &mut [u8]) {
    let word = |index: u64| (object << 38 ^ index).wrapping_add(1).wrapping_mul(STEP).to_le_bytes();
    let skew = (offset % 8) as usize;
    let (ragged, rest) = destination.split_at_mut(((8 - skew) % 8).min(destination.len()));
    ragged.copy_from_slice(&word(offset / 8)[skew..][..ragged.len()]);
    let (words, tail) = rest.as_chunks_mut::<8>();
    let first = offset.div_ceil(8);
    words.iter_mut().zip(first..).for_each(|(slot, index)| *slot = word(index));
    tail.copy_from_slice(&word(first + words.len() as u64)[..tail.len()]);
}

pub fn make(object: u64, offset: u64, len: usize) -> Bytes {
    let mut buffer = Buffer::new(len);
    write(object, offset, &mut buffer);
    buffer.into_bytes()
}

/// Where bytes differ from what they should be.
pub struct Mismatch {
    pub wrong_bytes: u64,
    pub first_offset: u64,
}

/// Compares `bytes` with what `object` has from `offset` on.
pub fn check(object: u64, offset: u64, bytes: &[u8]) -> Result<(), Mismatch> {
    let (mut expected, mut mismatch) = ([0; BLOCK_BYTES], None);
    for (block, at) in bytes.chunks(BLOCK_BYTES).zip((offset..).step_by(BLOCK_BYTES)) {
        write(object, at, &mut expected[..block.len()]);
        if *block != expected[..block.len()] {
            for (_, first_offset) in block.iter().zip(&expected).zip(at..).filter(|((is, should), _)| is != should) {
                mismatch.get_or_insert(Mismatch { wrong_bytes: 0, first_offset }).wrong_bytes += 1;
            }
        }
    }
    mismatch.map_or(Ok(()), Err)
}
