//! The parts of a file, each chunk of which is checksummed as it is read.

use super::checksum_by_chunks;
use super::local_file::{BLOCK_BYTES, LocalFile};
use super::sink::CHUNK_MAX_BYTES;
use super::source::{Part, Source};
use super::stamp::{Stamp, Verdict};
use crate::protocol::s3::checksum::{ChecksumAlgorithm, RunningChecksum};
use crate::protocol::s3::payload::Payload;
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use objring_runtime::{Buffer, File, unblock};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

const DIRECT_READ_BYTES: usize = 8 << 20;

pub(crate) struct FileSource {
    file: LocalFile,
    path: Arc<Path>,
    /// `None` for a file that the kernel makes up as it is read, as in `/proc`. Only its end tells its length.
    stamp: Option<Stamp>,
    /// Set beside an error, if reading the file again may succeed.
    newer_stamp: Option<Stamp>,
    offset: u64,
    pub(crate) part_size: u64,
    pub(crate) with_checksums: bool,
}

impl FileSource {
    /// It blocks.
    pub(crate) fn open(path: Arc<Path>, direct: bool) -> Result<FileSource> {
        let (file, stamp) = open(&path).map_err(|cause| cannot_read(&path, cause))?;
        let file = LocalFile::new(file, direct && stamp.is_some());
        Ok(FileSource { file, path, stamp, newer_stamp: None, offset: 0, part_size: 0, with_checksums: false })
    }

    pub(crate) fn len(&self) -> Option<u64> {
        self.stamp.map(|stamp| stamp.len)
    }

    pub(crate) fn path(&self) -> &Arc<Path> {
        &self.path
    }

    /// Its times of modification and of change, in seconds and nanoseconds.
    pub(crate) fn times(&self) -> Option<[(i64, i64); 2]> {
        self.stamp.map(|stamp| [stamp.modified, stamp.changed])
    }

    /// Goes back to the start, and returns whether the last reading failed only for a new name, link, owner or mode.
    pub(crate) fn rewind(&mut self) -> bool {
        self.offset = 0;
        self.newer_stamp.take().map(|newer| self.stamp = Some(newer)).is_some()
    }

    async fn read(&mut self, mut rest: Buffer, trace: &Trace) -> Result<Payload> {
        let mut checksum = self.with_checksums.then(|| RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme));
        let mut filled = rest.split_to(0);
        // Nothing reads ahead of a direct read, so a larger one keeps the disk busier.
        let step = if self.file.began_direct() { DIRECT_READ_BYTES } else { CHUNK_MAX_BYTES as usize };
        while !rest.is_empty() {
            let blocks = rest.len() - rest.len() % BLOCK_BYTES as usize;
            let len = if self.file.began_direct() && blocks > 0 { blocks } else { rest.len() };
            let reading = self.file.read_exact_at(rest.split_to(len.min(step)), self.offset);
            let chunk = trace.timed(|time| &mut time.disk, reading).await.map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => self.changed(),
                _ => cannot_read(&self.path, cause),
            })?;
            if let Some(checksum) = &mut checksum {
                checksum_by_chunks(checksum, [&chunk[..]]).await;
            }
            self.offset += chunk.len() as u64;
            filled.unsplit(chunk).expect("it was split from there");
        }
        Ok(checksum.into_iter().fold(filled.into(), |payload: Payload, checksum| payload.with_crc(checksum.finish())))
    }

    async fn read_generated(&self, mut buffer: Buffer, trace: &Trace) -> Result<Payload> {
        let file = self.file.file.clone();
        let reading = unblock(move || {
            let len = io::copy(&mut file.as_std().take(buffer.len() as u64), &mut &mut buffer[..])?;
            buffer.truncate(len as usize);
            Ok(buffer.into())
        });
        trace.timed(|time| &mut time.disk, reading).await?.map_err(|cause| cannot_read(&self.path, cause))
    }

    /// Keeps a mixture of two versions of the file from becoming an object.
    async fn check_unchanged(&mut self, before: Stamp) -> Result<()> {
        let (file, path) = (self.file.file.clone(), Arc::clone(&self.path));
        let verdict = unblock(move || before.compare(file.as_std(), &path)).await?;
        match verdict.map_err(|cause| cannot_read(&self.path, cause))? {
            Verdict::Same => return Ok(()),
            Verdict::Unknown(now) => self.newer_stamp = Some(now),
            Verdict::Changed => {}
        }
        Err(self.changed())
    }

    fn changed(&self) -> Error {
        Error::new(ErrorKind::ObjectChanged, format!("{} changed while it was being read", self.path.display()))
    }
}

impl Source for FileSource {
    fn buffer_len(&self) -> Option<u64> {
        Some(self.len().map_or(self.part_size, |len| self.part_size.min(len - self.offset)))
    }

    async fn next(&mut self, buffer: Option<Buffer>, trace: &Trace) -> Result<Part> {
        let buffer = buffer.expect("it has asked for one");
        let Some(stamp) = self.stamp else {
            let payload = self.read_generated(buffer, trace).await?;
            return Ok(Part { last: payload.len() < self.part_size, payload, held: None });
        };
        let payload = self.read(buffer, trace).await?;
        let last = self.offset == stamp.len;
        if last {
            self.check_unchanged(stamp).await?;
        }
        Ok(Part { payload, last, held: None })
    }
}

fn open(path: &Path) -> io::Result<(File, Option<Stamp>)> {
    // Opening a pipe would otherwise wait for its writer.
    let file = fs::File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)?;
    let metadata = file.metadata()?;
    match metadata.file_type() {
        kind if kind.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        kind if !kind.is_file() => return Err(io::Error::other("it is not a regular file")),
        _ => rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::empty())?,
    }
    let stamp = Stamp::of(&file, &metadata)?;
    Ok((file.into(), stamp))
}

fn cannot_read(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot read {}", path.display()), cause)
}
