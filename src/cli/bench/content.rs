//! The bytes of a benchmark's objects. Each depends on its object and offset, so a misplaced one shows.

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

/// Compares `bytes` with what `object` has from `offset` on.
pub fn check(object: u64, offset: u64, bytes: &[u8]) -> Result<(), String> {
    let mut expected = [0; BLOCK_BYTES];
    for (block, at) in bytes.chunks(BLOCK_BYTES).zip((offset..).step_by(BLOCK_BYTES)) {
        write(object, at, &mut expected[..block.len()]);
        if *block != expected[..block.len()] {
            return Err(format!("object {object} has wrong bytes in the {BLOCK_BYTES} from offset {at}"));
        }
    }
    Ok(())
}
