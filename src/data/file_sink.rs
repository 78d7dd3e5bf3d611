//! A sink that writes each chunk at its own position in a file, while it is still in the cache.

use super::local_file::{BLOCK_BYTES, LocalFile};
use super::sink::{Chunk, Place, Prefix, Sink, Urgency};
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Two of these, with the pages that they are copied to, fit a core's own cache.
const CACHED_CHUNK_BYTES: u64 = 256 << 10;
/// One range receives while the other writes. A disk without a cache before it needs a deeper queue.
const RANGES_MIN: usize = 2;
const DIRECT_RANGES_MIN: usize = 4;
const FIRST_RANGES_MAX: usize = 32;

#[derive(Clone)]
pub(crate) struct FileSink {
    file: LocalFile,
    path: Arc<Path>,
    /// The offset in the object of the file's first byte.
    start: u64,
    /// Ranges that only queue for the disk push each other's chunks out of the cache, so they are kept few.
    ranges_max: Arc<AtomicUsize>,
    pace: Pace,
    /// Where a direct download ends, if every try brings the same bytes.
    direct_end: Option<u64>,
    /// What it has beyond whole blocks, with its offset. That may come early, and would end direct I/O for the rest.
    tail: Arc<OnceLock<(Bytes, u64)>>,
}

/// Of one range.
#[derive(Clone, Copy)]
struct Pace {
    end: u64,
    launched: Instant,
    ranges_at_launch: usize,
    writing: Duration,
}

impl FileSink {
    pub(crate) fn new(file: LocalFile, path: Arc<Path>, start: u64, pinned_end: Option<u64>) -> FileSink {
        let (ranges_max, pace) = (Arc::new(AtomicUsize::new(FIRST_RANGES_MAX)), Pace::new(u64::MAX, FIRST_RANGES_MAX));
        let direct_end = pinned_end.filter(|_| file.began_direct());
        FileSink { file, path, start, ranges_max, pace, direct_end, tail: Arc::default() }
    }

    /// Once all ranges have landed. It leaves the file to the page cache, as publishing may have to copy it.
    pub(crate) async fn complete(self) -> Result<()> {
        let completing = async {
            self.file.use_the_cache().await?;
            let Some((bytes, offset)) = self.tail.get() else { return Ok(()) };
            self.file.write_all_at(bytes.clone(), *offset).await
        };
        completing.await.map_err(|cause| cannot_write(&self.path, cause))
    }
}

impl Pace {
    fn new(end: u64, ranges_at_launch: usize) -> Pace {
        Pace { end, launched: Instant::now(), ranges_at_launch, writing: Duration::ZERO }
    }

    /// Twice the ranges that would keep the disk busy, if that is fewer than there were.
    fn ranges_needed(&self, age: Duration) -> Option<usize> {
        let receiving = 1.0 - self.writing.div_duration_f64(age);
        (receiving < 0.5).then(|| (2.0 * receiving * self.ranges_at_launch as f64).ceil() as usize)
    }
}

impl Sink for FileSink {
    fn place(&mut self, bytes: Range<u64>) -> Place {
        let most = if self.file.began_direct() { u64::MAX } else { CACHED_CHUNK_BYTES };
        Place::Chunk(most.min(bytes.end - bytes.start), Urgency::Now)
    }

    async fn accept(&mut self, mut chunk: Chunk, trace: &Trace) -> Result<()> {
        let (began, end, offset) = (Instant::now(), chunk.offset + chunk.bytes.len() as u64, chunk.offset - self.start);
        if Some(end) == self.direct_end {
            let is_aligned = (chunk.bytes.as_ptr().addr() as u64).is_multiple_of(BLOCK_BYTES);
            let blocks = if is_aligned { chunk.bytes.len() as u64 / BLOCK_BYTES * BLOCK_BYTES } else { 0 };
            // A later try that is cut differently writes its own.
            if self.tail.set((Bytes::copy_from_slice(&chunk.bytes[blocks as usize..]), offset + blocks)).is_ok() {
                chunk.bytes.truncate(blocks as usize);
            }
        }
        if chunk.bytes.is_empty() {
            return Ok(());
        }
        let writing = self.file.write_all_at(chunk.bytes, offset);
        trace.timed(|time| &mut time.disk, writing).await.map_err(|cause| cannot_write(&self.path, cause))?;
        self.pace.writing += began.elapsed();
        let least = if self.file.began_direct() { DIRECT_RANGES_MIN } else { RANGES_MIN };
        match self.pace.ranges_needed(self.pace.launched.elapsed()) {
            Some(needed) => self.ranges_max.fetch_min(needed.max(least), Relaxed),
            None => self.ranges_max.fetch_add((end == self.pace.end).into(), Relaxed),
        };
        Ok(())
    }

    fn split_to(&mut self, end: u64) -> FileSink {
        FileSink { pace: Pace::new(end, self.ranges_max()), ..self.clone() }
    }

    fn ranges_max(&self) -> usize {
        self.ranges_max.load(Relaxed)
    }

    /// A write that is left over from the first try can only write the same bytes.
    fn lend(self) -> (FileSink, impl Future<Output = Option<(FileSink, Option<Prefix>)>>) {
        (self.clone(), std::future::ready(Some((self, None))))
    }
}

pub(crate) fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot write {}", path.display()), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_cut_back_only_once_most_of_their_time_is_the_disks() {
        let needed = |millis| {
            Pace { writing: Duration::from_millis(millis), ..Pace::new(0, 32) }.ranges_needed(Duration::from_millis(64))
        };
        assert_eq!([0, 32, 48, 63].map(needed), [None, None, Some(16), Some(1)]);
    }
}
