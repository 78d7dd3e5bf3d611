//! Checksums of many bytes, which must not hold up a ring.

use super::sink::CHUNK_MAX_BYTES;
use crate::protocol::s3::checksum::RunningChecksum;
use objring_runtime::yield_now;

/// Lets the ring's other work go first after each chunk.
pub(crate) async fn checksum_by_chunks(checksum: &mut RunningChecksum, slices: impl IntoIterator<Item = &[u8]>) {
    let mut since_yield = 0;
    for piece in slices.into_iter().flat_map(|slice| slice.chunks(CHUNK_MAX_BYTES as usize)) {
        since_yield += piece.len();
        if since_yield > CHUNK_MAX_BYTES as usize {
            yield_now().await;
            since_yield = piece.len();
        }
        checksum.update(piece);
    }
}
