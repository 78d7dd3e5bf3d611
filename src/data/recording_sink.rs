//! A sink that writes to a file, and records in a journal each piece that it has written.

use super::checksum::checksum_by_chunks;
use super::file_sink::FileSink;
use super::journal::Journal;
use super::partial_file::Piece;
use super::sink::{Chunk, Place, Prefix, Sink};
use crate::Result;
use crate::protocol::s3::checksum::{ChecksumAlgorithm, RunningChecksum};
use crate::report::Trace;
use std::ops::Range;

/// Pieces are smaller than ranges, since on a slow link many ranges are under way for long.
const PIECE_MIN_BYTES: u64 = 1 << 20;
const PIECES_WANTED_MAX: u64 = 1 << 16;

#[derive(Clone)]
pub(crate) struct RecordingSink {
    file: FileSink,
    journal: Journal,
    piece_bytes: u64,
    /// It bounds what has arrived and is not recorded, even when the disk is slow.
    ranges_max: usize,
    /// That of its range.
    end: u64,
    /// Where the bytes that it has written since the last piece start, and their checksum.
    unrecorded: Option<(u64, RunningChecksum)>,
}

impl RecordingSink {
    pub(crate) fn new(file: FileSink, journal: Journal, bytes: &Range<u64>, ranges_max: usize) -> RecordingSink {
        let piece_bytes = PIECE_MIN_BYTES.max((bytes.end - bytes.start) / PIECES_WANTED_MAX);
        RecordingSink { file, journal, piece_bytes, ranges_max, end: bytes.end, unrecorded: None }
    }
}

impl Sink for RecordingSink {
    fn place(&mut self, bytes: Range<u64>) -> Place {
        self.file.place(bytes)
    }

    async fn accept(&mut self, chunk: Chunk, trace: &Trace) -> Result<()> {
        let fresh = (chunk.offset, RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme));
        let (start, mut checksum) = self.unrecorded.take().unwrap_or(fresh);
        let end = chunk.offset + chunk.bytes.len() as u64;
        checksum_by_chunks(&mut checksum, [&chunk.bytes[..]]).await;
        self.file.accept(chunk, trace).await?;
        if end - start < self.piece_bytes && end != self.end {
            self.unrecorded = Some((start, checksum));
            return Ok(());
        }
        let piece = Piece { start, end, crc64nvme: checksum.finish().value() };
        trace.timed(|time| &mut time.disk, self.journal.record(&piece)).await
    }

    fn split_to(&mut self, end: u64) -> RecordingSink {
        RecordingSink { file: self.file.split_to(end), end, unrecorded: None, ..self.clone() }
    }

    fn ranges_max(&self) -> usize {
        self.file.ranges_max().min(self.ranges_max)
    }

    fn lend(self) -> (RecordingSink, impl Future<Output = Option<(RecordingSink, Option<Prefix>)>>) {
        (self.clone(), std::future::ready(Some((self, None))))
    }
}
