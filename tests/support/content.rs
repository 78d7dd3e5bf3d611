//! Generated objects, whose every byte depends on its offset and on the object's version.

use bytes::Bytes;
use std::ops::Range;

/// The bytes of the object `version` at `range`.
pub fn generate(version: u64, range: Range<u64>) -> Bytes {
    let first_word = range.start / 8;
    let mut bytes = vec![0; (range.end.div_ceil(8) - first_word) as usize * 8];
    let (words, _) = bytes.as_chunks_mut::<8>();
    let mut value = (first_word + 1).wrapping_add(version.wrapping_mul(1 << 40 | 1)).wrapping_mul(STEP);
    for word in words {
        *word = value.to_le_bytes();
        value = value.wrapping_add(STEP);
    }
    Bytes::from(bytes).slice((range.start % 8) as usize..).slice(..(range.end - range.start) as usize)
}

/// Odd, so that no two words of one object are equal.
const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn object(version: u64, len: usize) -> Bytes {
    generate(version, 0..len as u64)
}

/// Compares without printing megabytes.
#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    if actual != expected {
        panic!("the bytes differ from offset {:?}", actual.iter().zip(expected).position(|(a, b)| a != b));
    }
}
