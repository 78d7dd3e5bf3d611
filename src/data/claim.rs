//! Opens a file of a known name for one run alone. Others may be able to write to its folder.

use crate::{Error, ErrorKind, Result};
use objring_runtime::{sleep, unblock};
use rustix::fs::{Mode, OFlags};
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The lock of a run that was killed or dropped lasts until the kernel has ended that run's writes.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(10);

/// It is locked until its last descriptor is closed. Only its holder may remove or rename it.
pub(super) struct Claimed {
    pub(super) file: File,
    pub(super) is_new: bool,
}

pub(super) async fn claim(path: &Arc<Path>, mode: u32, flags: OFlags) -> Result<Claimed> {
    let began = Instant::now();
    loop {
        let own = Arc::clone(path);
        match unblock(move || try_claim(&own, mode, flags)).await?.map_err(|cause| cannot_use(path, cause))? {
            Some(claimed) => return Ok(claimed),
            None if began.elapsed() < PATIENCE => sleep(PAUSE).await,
            None => {
                let message = format!("another run is at work on this transfer: it has locked {}", path.display());
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
    }
}

fn try_claim(path: &Path, mode: u32, flags: OFlags) -> io::Result<Option<Claimed>> {
    let flags = flags | OFlags::RDWR | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = |more| rustix::fs::open(path, flags | more, Mode::from_raw_mode(mode)).map(File::from);
    let claimed = match open(OFlags::CREATE | OFlags::EXCL) {
        Ok(file) => Claimed { file, is_new: true },
        Err(rustix::io::Errno::EXIST) => match open(OFlags::empty()) {
            Ok(file) => Claimed { file, is_new: false },
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            Err(rustix::io::Errno::LOOP) => return Err(io::Error::other("it is a symbolic link")),
            Err(error) => return Err(error.into()),
        },
        Err(error) => return Err(error.into()),
    };
    let opened = claimed.file.metadata()?;
    if !opened.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if !claimed.is_new && opened.uid() != rustix::process::geteuid().as_raw() && is_in_a_shared_folder(path)? {
        return Err(io::Error::other("it belongs to another user"));
    }
    match claimed.file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(None),
        locked => locked?,
    }
    // Its last holder may have removed or renamed it since it was opened.
    match fs::symlink_metadata(path) {
        Ok(named) if (named.dev(), named.ino()) != (opened.dev(), opened.ino()) => Ok(None),
        // A write would also change the file of its other name.
        Ok(named) if named.nlink() > 1 => fs::remove_file(path).map(|()| None),
        Ok(_) => Ok(Some(claimed)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Elsewhere, whoever can plant a file can replace the result too, and some file systems give all files one owner.
fn is_in_a_shared_folder(path: &Path) -> io::Result<bool> {
    Ok(Mode::from_raw_mode(fs::metadata(path.with_file_name("."))?.mode()).contains(Mode::SVTX))
}

pub(super) fn cannot_use(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot use {}", path.display()), cause)
}
