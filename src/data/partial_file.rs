//! The bytes that a download has so far, in a file beside its target which outlasts the process.

use super::claim::{cannot_use, claim};
use super::file_sink::cannot_write;
use super::journal::{Found, Journal, digest};
use super::sink::CHUNK_MAX_BYTES;
use crate::Result;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, RunningChecksum};
use futures_util::{StreamExt, stream};
use objring_runtime::staged::{Kept, Publishing, StagedFile, Target};
use objring_runtime::{File, unblock};
use rustix::fs::OFlags;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

/// It leaves some of a ring's helper threads to other calls.
const PIECES_READ_AT_ONCE: usize = 2;

pub(crate) struct PartialFile {
    staged: Arc<StagedFile>,
    path: Arc<Path>,
    pub(crate) journal: Journal,
}

/// Bytes that were written, by their offsets in the object.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) crc64nvme: u64,
}

/// What is left to fetch.
pub(crate) struct Missing {
    /// In order.
    pub(crate) gaps: Vec<Range<u64>>,
    pub(crate) kept_bytes: u64,
    /// What the kept bytes add to the checksum of the whole.
    pub(crate) checksum: Option<Checksum>,
}

impl PartialFile {
    /// Whether an earlier run seems to have left one. It blocks.
    pub(crate) fn exists(target: &Path) -> bool {
        let is_beside = |target: Target| [Kept::State, Kept::Part].iter().any(|kept| beside(&target, *kept).exists());
        Target::find(target).is_ok_and(is_beside)
    }

    pub(crate) async fn claim<S>(target: &Arc<Path>) -> Result<(PartialFile, Found<S, Piece>)>
    where
        S: Serialize + DeserializeOwned + Send + 'static,
    {
        let own = Arc::clone(target);
        let target = unblock(move || Target::find(&own)).await?.map_err(|cause| cannot_write(target, cause))?;
        let (journal, found) = Journal::claim(beside(&target, Kept::State)).await?;
        // It has a lock of its own, which lasts as long as any write of an earlier run could still land.
        let path = beside(&target, Kept::Part);
        let part = match claim(&path, target.mode_of_part(), OFlags::empty()).await {
            Ok(part) => part,
            Err(error) => {
                if matches!(found, Found::Nothing) {
                    journal.remove().await;
                }
                return Err(error);
            }
        };
        let found = if matches!(found, Found::Nothing) && !part.is_new { Found::Damaged } else { found };
        let own = path.to_path_buf();
        let staged = Arc::new(unblock(move || StagedFile::of_part(target, part.file, own)).await?);
        Ok((PartialFile { staged, path, journal }, found))
    }

    pub(crate) fn file(&self) -> &File {
        self.staged.file()
    }

    /// Empties it, and makes room for `len` bytes.
    pub(crate) async fn begin(&mut self, subject: &impl Serialize, len: u64) -> Result<()> {
        self.journal.begin(subject).await?;
        let staged = Arc::clone(&self.staged);
        let emptied = unblock(move || staged.file().as_std().set_len(0).map(|()| staged.allocate(len)));
        emptied.await?.map_err(|cause| cannot_use(&self.path, cause))
    }

    /// Reads `pieces` back, and trusts those that are as they were written. The file is to hold `bytes` of the object.
    pub(crate) async fn check(
        &self,
        mut pieces: Vec<Piece>,
        bytes: Range<u64>,
        algorithm: Option<ChecksumAlgorithm>,
    ) -> Result<Missing> {
        pieces.retain(|piece| bytes.start <= piece.start && piece.start < piece.end && piece.end <= bytes.end);
        pieces.sort_by_key(|piece| piece.start);
        let (origin, summed_as) = (bytes.start, algorithm.unwrap_or(ChecksumAlgorithm::Crc64Nvme));
        let read_back = |piece: Piece| {
            let file = self.file().clone();
            unblock(move || Some((piece, piece.read_back(file.as_std(), origin, summed_as)?)))
        };
        let mut checked = stream::iter(pieces).map(read_back).buffered(PIECES_READ_AT_ONCE);
        let (mut missing, mut position) = (Missing { gaps: Vec::new(), kept_bytes: 0, checksum: None }, bytes.start);
        while let Some(sound) = checked.next().await {
            let Some((piece, checksum)) = sound?.filter(|(piece, _)| piece.start >= position) else { continue };
            missing.gaps.extend(Some(position..piece.start).filter(|gap| !gap.is_empty()));
            missing.kept_bytes += piece.end - piece.start;
            if algorithm.is_some() {
                Checksum::include(&mut missing.checksum, checksum, bytes.end - piece.end);
            }
            position = piece.end;
        }
        missing.gaps.extend(Some(position..bytes.end).filter(|gap| !gap.is_empty()));
        Ok(missing)
    }

    /// Makes its first `len` bytes the target. It is kept if that fails, unless the name is taken.
    pub(crate) async fn publish(self, len: u64, how: Publishing) -> Result<io::Result<()>> {
        let PartialFile { staged, path, journal } = self;
        let staged = Arc::into_inner(staged).expect("a helper has it only while `begin` runs");
        let held = journal.clone();
        let publishing = unblock(move || {
            let _held = held;
            let published = staged.file().as_std().set_len(len).and_then(|()| staged.publish_as(how));
            let is_spent = published.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::AlreadyExists);
            if is_spent {
                // It is still there if it had to be copied or linked.
                let _ = fs::remove_file(path);
            }
            (published, is_spent)
        });
        let (published, is_spent) = publishing.await?;
        if is_spent {
            journal.remove().await;
        }
        Ok(published)
    }

    pub(crate) async fn discard(self) {
        let PartialFile { staged, path, journal } = self;
        let held = (staged, journal.clone());
        let removing = unblock(move || {
            let _held = held;
            fs::remove_file(path)
        });
        let _ = removing.await;
        journal.remove().await;
    }
}

impl Piece {
    /// Its checksum by `algorithm`, if it is sound. The file starts at the offset `origin` of the object.
    fn read_back(self, file: &fs::File, origin: u64, algorithm: ChecksumAlgorithm) -> Option<Checksum> {
        let mut own = RunningChecksum::new(ChecksumAlgorithm::Crc64Nvme);
        let mut other = (algorithm != ChecksumAlgorithm::Crc64Nvme).then(|| RunningChecksum::new(algorithm));
        let mut buffer = vec![0; CHUNK_MAX_BYTES.min(self.end - self.start) as usize];
        for offset in (self.start..self.end).step_by(buffer.len()) {
            let chunk = &mut buffer[..CHUNK_MAX_BYTES.min(self.end - offset) as usize];
            file.read_exact_at(chunk, offset - origin).ok()?;
            other.iter_mut().chain([&mut own]).for_each(|checksum| checksum.update(chunk));
        }
        (own.finish().value() == self.crc64nvme).then(|| other.unwrap_or(own).finish())
    }
}

/// The target's own name may be too long to add to.
fn beside(target: &Target, kept: Kept) -> Arc<Path> {
    let name = target.path().file_name().unwrap_or_default();
    target.path().with_file_name(kept.name(digest(&[name.as_encoded_bytes()]))).into()
}
