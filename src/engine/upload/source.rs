//! Where an upload's parts come from: memory, a file, or a writer.

mod stamp;

use super::gpu::from_gpu;
use super::multipart::starting_over;
use super::upload;
use crate::engine::{Call, Room, Rooms};
use crate::protocol::s3::checksum::{Checksum, RunningChecksum};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::part_size;
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::Stored;
use crate::{Error, ErrorKind, Result};
use objring_runtime::{File, unblock};
use stamp::{Stamp, Verdict};
use std::cell::Cell;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};
use tokio::sync::mpsc;

/// How often a file is read, if it keeps being renamed, linked or given other permissions meanwhile.
const READINGS_MAX: usize = 3;

/// The bytes of one part. Only a last piece can be empty.
pub(crate) struct Piece {
    pub(crate) payload: Payload,
    pub(crate) last: bool,
    /// The caller's own memory has none.
    pub(crate) room: Option<Room>,
}

pub(super) trait Pieces {
    /// Not called again after the last piece.
    async fn next(&mut self, call: &Call) -> Result<Piece>;
}

/// Holds back the last piece unless all of them have the checksum that the caller stated.
pub(super) struct Checked<P> {
    pieces: P,
    stated: Option<Box<(Checksum, RunningChecksum)>>,
}

impl<P> Checked<P> {
    pub(super) fn new(pieces: P, stated: Option<Checksum>) -> Checked<P> {
        Checked { pieces, stated: stated.map(|stated| Box::new((stated, RunningChecksum::new(stated.algorithm())))) }
    }
}

impl<P: Pieces> Pieces for Checked<P> {
    async fn next(&mut self, call: &Call) -> Result<Piece> {
        let piece = self.pieces.next(call).await?;
        if let Some((_, sum)) = self.stated.as_deref_mut() {
            piece.payload.slices().for_each(|slice| sum.update(slice));
        }
        if let Some((stated, sum)) = self.stated.take_if(|_| piece.last).map(|both| *both) {
            stated.verify_stated(sum.finish())?;
        }
        Ok(piece)
    }
}

pub(crate) async fn from_memory(
    call: Arc<Call>,
    headers: Headers,
    rest: Payload,
    stated: Option<Checksum>,
) -> Result<Stored> {
    if let Some(bytes) = rest.on_gpu() {
        return Box::pin(from_gpu(&call, headers, bytes.clone(), stated)).await;
    }
    let part_size = part_size(call.tenant.tuning.part_size, Some(rest.len()))?;
    if rest.len() <= part_size || !headers.has_write_condition() {
        return upload(&call, headers, Checked::new(MemoryPieces { rest, part_size }, stated)).await;
    }
    let pieces = || Checked::new(MemoryPieces { rest: rest.clone(), part_size }, stated);
    Box::pin(starting_over(&call, async || upload(&call, headers.clone(), pieces()).await)).await
}

pub(super) struct MemoryPieces {
    pub(super) rest: Payload,
    pub(super) part_size: u64,
}

impl MemoryPieces {
    pub(super) fn none() -> MemoryPieces {
        MemoryPieces { rest: Payload::default(), part_size: 0 }
    }
}

impl Pieces for MemoryPieces {
    async fn next(&mut self, _: &Call) -> Result<Piece> {
        let last = self.rest.len() <= self.part_size;
        let payload = if last { std::mem::take(&mut self.rest) } else { self.rest.split_to(self.part_size) };
        Ok(Piece { payload, last, room: None })
    }
}

/// Uploads what a writer sends. The writer bounds the queue, since each piece holds one of its turns.
pub(crate) async fn from_stream(
    call: Arc<Call>,
    headers: Headers,
    pieces: mpsc::UnboundedReceiver<Piece>,
) -> Result<Stored> {
    upload(&call, headers, pieces).await
}

impl Pieces for mpsc::UnboundedReceiver<Piece> {
    async fn next(&mut self, _: &Call) -> Result<Piece> {
        self.recv().await.ok_or_else(|| Error::invalid("the writer was dropped before it was finished"))
    }
}

pub(crate) async fn from_file(
    call: Arc<Call>,
    headers: Headers,
    path: PathBuf,
    stated: Option<Checksum>,
) -> Result<Stored> {
    let _slot = call.file_slot().await;
    let opening = path.clone();
    let opened = call.trace.timed(|time| &mut time.disk, unblock(move || open(&opening))).await?;
    let (file, stamp) = opened.map_err(|cause| cannot_read(&path, cause))?;
    let part_size = part_size(call.tenant.tuning.part_size, stamp.map(|stamp| stamp.len))?;
    let Some(mut stamp) = stamp else {
        let pieces = GeneratedPieces { file, path: &path, part_size, rooms: Rooms::new(&call.tenant) };
        return Box::pin(upload(&call, headers, Checked::new(pieces, stated))).await;
    };
    let (file, path, restamped) = (&file, &path, &Cell::new(None));
    for _ in 0..READINGS_MAX {
        let pieces = || {
            let rooms = Rooms::new(&call.tenant);
            Checked::new(FilePieces { file, path, stamp, restamped, offset: 0, part_size, rooms }, stated)
        };
        let outcome = match stamp.len <= part_size {
            true => upload(&call, headers.clone(), pieces()).await,
            false => Box::pin(starting_over(&call, async || upload(&call, headers.clone(), pieces()).await)).await,
        };
        let Some(newer) = restamped.take().filter(|_| outcome.is_err()) else { return outcome };
        stamp = newer;
        call.trace.update(|report| report.bytes = 0);
    }
    Err(changed(path))
}

struct FilePieces<'a> {
    file: &'a File,
    path: &'a Path,
    stamp: Stamp,
    /// Set beside an error, if reading the file again may succeed.
    restamped: &'a Cell<Option<Stamp>>,
    offset: u64,
    part_size: u64,
    rooms: Rooms,
}

impl Pieces for FilePieces<'_> {
    async fn next(&mut self, call: &Call) -> Result<Piece> {
        let len = self.part_size.min(self.stamp.len - self.offset);
        let (buffer, room) = self.rooms.lease(call, len).await?;
        let reading = self.file.read_exact_at(buffer, self.offset);
        let buffer = call.trace.timed(|time| &mut time.disk, reading).await.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => changed(self.path),
            _ => cannot_read(self.path, cause),
        })?;
        self.offset += len;
        let last = self.offset == self.stamp.len;
        if last {
            self.check_unchanged().await?;
        }
        Ok(Piece { payload: buffer.into(), last, room: Some(room) })
    }
}

impl FilePieces<'_> {
    /// Keeps a mixture of two versions of the file from becoming an object.
    async fn check_unchanged(&self) -> Result<()> {
        let (file, path, before) = (self.file.clone(), self.path.to_owned(), self.stamp);
        let verdict = unblock(move || before.compare(file.as_std(), &path)).await?;
        match verdict.map_err(|cause| cannot_read(self.path, cause))? {
            Verdict::Same => return Ok(()),
            Verdict::Unknown(now) => self.restamped.set(Some(now)),
            Verdict::Changed => {}
        }
        Err(changed(self.path))
    }
}

/// A file that the kernel makes up as it is read, as in `/proc` and `/sys`. Only its end tells its length.
struct GeneratedPieces<'a> {
    file: File,
    path: &'a Path,
    part_size: u64,
    rooms: Rooms,
}

impl Pieces for GeneratedPieces<'_> {
    async fn next(&mut self, call: &Call) -> Result<Piece> {
        let ((mut buffer, room), file) = (self.rooms.lease(call, self.part_size).await?, self.file.clone());
        let reading = unblock(move || {
            let len = io::copy(&mut file.as_std().take(buffer.len() as u64), &mut &mut buffer[..])?;
            buffer.truncate(len as usize);
            Ok(buffer)
        });
        let buffer = call.trace.timed(|time| &mut time.disk, reading).await?;
        let buffer = buffer.map_err(|cause| cannot_read(self.path, cause))?;
        Ok(Piece { last: (buffer.len() as u64) < self.part_size, payload: buffer.into(), room: Some(room) })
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

fn changed(path: &Path) -> Error {
    Error::new(ErrorKind::ObjectChanged, format!("{} changed while it was being read", path.display()))
}

fn cannot_read(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot read {}", path.display()), cause)
}
