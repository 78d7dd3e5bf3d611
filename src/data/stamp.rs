//! Tells whether a file was written to while it was being read.
//!
//! Anyone can put the time of modification back, but not the time of change. That also moves with a new name, link,
//! owner or mode, which may or may not hide a write.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) len: u64,
    pub(super) modified: (i64, i64),
    pub(super) changed: (i64, i64),
    links: u64,
    access: [u32; 3],
}

pub(super) enum Verdict {
    Same,
    Changed,
    /// Something else explains the change. This is the file's stamp now.
    Unknown(Stamp),
}

impl Stamp {
    /// `None` for a file whose stated length means nothing. Such a file takes no room on a disk.
    pub(super) fn of(file: &File, metadata: &Metadata) -> io::Result<Option<Stamp>> {
        let stamp = Stamp::from(metadata);
        let count_at = |offset| file.read_at(&mut [0], offset).ok();
        let ends_as_stated =
            || count_at(stamp.len) == Some(0) && (stamp.len == 0 || count_at(stamp.len - 1) == Some(1));
        let generated = metadata.blocks() == 0 && !ends_as_stated() && Stamp::from(&file.metadata()?) == stamp;
        Ok((!generated).then_some(stamp))
    }

    pub(super) fn compare(self, file: &File, path: &Path) -> io::Result<Verdict> {
        let metadata = file.metadata()?;
        let now = Stamp::from(&metadata);
        if (now.len, now.modified) != (self.len, self.modified) || file.read_at(&mut [0], self.len)? != 0 {
            return Ok(Verdict::Changed);
        }
        let moved = || !fs::metadata(path).is_ok_and(|at| (at.dev(), at.ino()) == (metadata.dev(), metadata.ino()));
        Ok(match now.changed == self.changed {
            true => Verdict::Same,
            false if (now.links, now.access) != (self.links, self.access) || moved() => Verdict::Unknown(now),
            false => Verdict::Changed,
        })
    }
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Stamp {
        Stamp {
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            links: metadata.nlink(),
            access: [metadata.mode(), metadata.uid(), metadata.gid()],
        }
    }
}
