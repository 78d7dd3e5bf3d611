//! A sink that writes each chunk at its own position in a file, while it is still in the cache.

use super::local_file::LocalFile;
use super::sink::{Chunk, Place, Prefix, Sink, Urgency};
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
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
    pub(crate) fn new(file: LocalFile, path: Arc<Path>, start: u64) -> FileSink {
        let ranges_max = Arc::new(AtomicUsize::new(FIRST_RANGES_MAX));
        FileSink { file, path, start, ranges_max, pace: Pace::new(u64::MAX, FIRST_RANGES_MAX) }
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

    async fn accept(&mut self, chunk: Chunk, trace: &Trace) -> Result<()> {
        let (began, is_last) = (Instant::now(), chunk.offset + chunk.bytes.len() as u64 == self.pace.end);
        let writing = self.file.write_all_at(chunk.bytes, chunk.offset - self.start);
        trace.timed(|time| &mut time.disk, writing).await.map_err(|cause| cannot_write(&self.path, cause))?;
        self.pace.writing += began.elapsed();
        let least = if self.file.began_direct() { DIRECT_RANGES_MIN } else { RANGES_MIN };
        match self.pace.ranges_needed(self.pace.launched.elapsed()) {
            Some(needed) => self.ranges_max.fetch_min(needed.max(least), Relaxed),
            None => self.ranges_max.fetch_add(is_last.into(), Relaxed),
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
