//! A file that appears under its name only when it is whole. Every call here blocks, and so does dropping one.
//!
//! Each way is taken only where the one before is refused:
//! 1. A file with no name in the target's folder, which a killed process cannot leave behind.
//! 2. A file with a temporary name there.
//! 3. For a target that can be written but not replaced, a copy over it, from there or from the temporary folder.

use crate::File;
use rustix::fs::{AtFlags, CWD, FallocateFlags, StatFs, fallocate, linkat};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const NAME_START: &str = ".objring-";
const NAME_RANDOM_CHARS: usize = 12;
const NAME_TRIES: usize = 16;
const NEW_FILE_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// The new contents of a file. Dropping it leaves the file as it was.
pub struct StagedFile {
    file: File,
    place: Place,
    target: PathBuf,
    mode: u32,
}

enum Place {
    Unnamed,
    Named(TemporaryName),
    Elsewhere,
}

/// Removed when it is dropped, unless it has become the target's.
struct TemporaryName(Option<PathBuf>);

/// Whether this is the name of a staged file: one under way, or one that a killed process left.
pub fn is_temporary_name(name: &OsStr) -> bool {
    let random = name.as_encoded_bytes().strip_prefix(NAME_START.as_bytes());
    random.is_some_and(|random| random.len() == NAME_RANDOM_CHARS && random.iter().all(u8::is_ascii_alphanumeric))
}

impl StagedFile {
    /// Begins a new version of `target`, which must be a regular file or absent.
    pub fn create(target: &Path) -> io::Result<StagedFile> {
        let existing = match fs::metadata(target) {
            Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
            Err(error) if error.kind() == ErrorKind::InvalidFilename => return Err(error),
            found => found.ok().map(|found| found.permissions().mode() & 0o777),
        };
        // A rename would replace a link, where the user means to write through it.
        let target = if existing.is_some() && target.is_symlink() { fs::canonicalize(target)? } else { pin(target)? };
        let mode = existing.unwrap_or(NEW_FILE_MODE);
        let (file, place) = match create_in(folder_of(&target), mode) {
            Err(refusal) if existing.is_some() && !is_full(&refusal) => {
                fs::File::options().write(true).open(&target).map_err(|_| refusal)?;
                (create_elsewhere()?, Place::Elsewhere)
            }
            created => created?,
        };
        if existing.is_some() && !matches!(place, Place::Elsewhere) {
            // This only gives back what the umask took, so a file system without modes loses nothing.
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        Ok(StagedFile { file: file.into(), place, target, mode })
    }

    /// Allocates `len` bytes in one go, which costs less than with each write. The writes find out if there is no room.
    pub fn allocate(&self, len: u64) {
        let file = self.file.as_std();
        // An allocation that fails would first fill the disk. On tmpfs it would only touch every page twice.
        let is_worthwhile =
            |disk: StatFs| disk.f_type != libc::TMPFS_MAGIC && len <= disk.f_bavail.saturating_mul(disk.f_bsize as u64);
        if rustix::fs::fstatfs(file).is_ok_and(is_worthwhile) {
            let _ = fallocate(file, FallocateFlags::empty(), 0, len);
        }
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Makes it the target. One that replaces a file is on the disk first, so that a power cut leaves one of the two.
    pub fn publish(self) -> io::Result<()> {
        let StagedFile { file, place, target, mode } = self;
        let (file, folder) = (file.as_std(), folder_of(&target));
        check_delayed_writes(file)?;
        match place {
            Place::Elsewhere => overwrite(&target, file),
            Place::Named(name) => name.sync_and_rename(&target, file),
            Place::Unnamed if link(file, &target).is_ok() => Ok(()),
            Place::Unnamed => {
                // While it has no name, since this can take long.
                sync(file)?;
                if let Ok(((), name)) = TemporaryName::claim(folder, |path| link(file, path)) {
                    return name.rename(&target, file);
                }
                let (twin, name) = create_named(folder, mode)?;
                let _ = twin.set_permissions(file.metadata()?.permissions());
                copy(file, &twin)?;
                name.sync_and_rename(&target, &twin)
            }
        }
    }
}

impl TemporaryName {
    fn claim<T>(folder: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(T, TemporaryName)> {
        for _ in 0..NAME_TRIES {
            let random = std::iter::repeat_with(fastrand::alphanumeric).take(NAME_RANDOM_CHARS);
            let path = folder.join(NAME_START.chars().chain(random).collect::<String>());
            match make(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return made.map(|made| (made, TemporaryName(Some(path)))),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    fn sync_and_rename(self, target: &Path, file: &fs::File) -> io::Result<()> {
        if fs::symlink_metadata(target).is_ok() {
            sync(file)?;
        }
        self.rename(target, file)
    }

    fn rename(mut self, target: &Path, file: &fs::File) -> io::Result<()> {
        let path = self.0.as_ref().expect("taken only here and by drop");
        let Err(error) = fs::rename(path, target) else {
            self.0 = None;
            return Ok(());
        };
        // A mount point, as a container is given; another user's file in a sticky folder; no renames at all.
        let irreplaceable = [libc::EBUSY, libc::EXDEV, libc::EPERM, libc::EACCES, libc::ENOSYS, libc::EOPNOTSUPP];
        if error.raw_os_error().is_some_and(|code| irreplaceable.contains(&code)) {
            return overwrite(target, file);
        }
        Err(error)
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        if let Some(path) = self.0.take() {
            let _ = fs::remove_file(path);
        }
    }
}

/// A path that outlasts a change of the working folder, unless the way from the root is barred or too long.
fn pin(path: &Path) -> io::Result<PathBuf> {
    if path.file_name().is_none() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(ErrorKind::InvalidFilename.into());
    }
    let longest = libc::PATH_MAX as usize - 1 - NAME_START.len() - NAME_RANDOM_CHARS;
    let usable = |whole: &PathBuf| whole.as_os_str().len() < longest && folder_of(whole).exists();
    let whole = path.is_relative().then(|| std::path::absolute(path).ok().filter(usable));
    Ok(whole.flatten().unwrap_or_else(|| path.to_owned()))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn create_in(folder: &Path, mode: u32) -> io::Result<(fs::File, Place)> {
    match fs::File::options().read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(folder) {
        Ok(file) => Ok((file, Place::Unnamed)),
        Err(_) => create_named(folder, mode).map(|(file, name)| (file, Place::Named(name))),
    }
}

fn create_named(folder: &Path, mode: u32) -> io::Result<(fs::File, TemporaryName)> {
    TemporaryName::claim(folder, |path| {
        fs::File::options().read(true).write(true).create_new(true).mode(mode).open(path)
    })
}

fn create_elsewhere() -> io::Result<fs::File> {
    let folder = std::env::temp_dir();
    create_in(&folder, PRIVATE_MODE).map(|(file, _name)| file).map_err(|error| {
        io::Error::other(format!("its folder takes no new file, and neither does {}: {error}", folder.display()))
    })
}

/// The first way needs a privilege before Linux 6.10, and the second needs `/proc`.
fn link(file: &fs::File, path: &Path) -> io::Result<()> {
    let by_name = || format!("/proc/thread-self/fd/{}", file.as_raw_fd());
    match linkat(file, "", CWD, path, AtFlags::EMPTY_PATH) {
        Err(error) if error != rustix::io::Errno::EXIST => linkat(CWD, by_name(), CWD, path, AtFlags::SYMLINK_FOLLOW),
        linked => linked,
    }
    .map_err(io::Error::from)
}

fn overwrite(target: &Path, contents: &fs::File) -> io::Result<()> {
    // With `create`, the kernel refuses a file that a stranger has planted in a shared folder.
    let file = fs::File::options().write(true).create(true).truncate(false).open(target)?;
    // A lack of room is best found while the old contents are still there.
    match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, contents.metadata()?.len()).map_err(io::Error::from) {
        Err(error) if is_full(&error) => return Err(error),
        _ => file.set_len(0)?,
    }
    copy(contents, &file)?;
    sync(&file)
}

fn copy(mut from: &fs::File, mut to: &fs::File) -> io::Result<()> {
    from.rewind()?;
    io::copy(&mut from, &mut to)?;
    check_delayed_writes(to)
}

fn sync(file: &fs::File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP)) => Ok(()),
        synced => synced,
    }
}

/// NFS and FUSE report a failed write only when a descriptor closes, and Rust drops that error.
fn check_delayed_writes(file: &fs::File) -> io::Result<()> {
    let Ok(second) = file.try_clone() else { return sync(file) };
    // SAFETY: the descriptor is a new one, which has just lost its only owner.
    match unsafe { libc::close(second.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
