//! A file that appears under its name only when it is whole. Every call here blocks, and so does dropping one.
//!
//! Each way is taken only where the one before is refused:
//! 1. A file with no name in the target's folder, which a killed process cannot leave behind.
//! 2. A file with a temporary name there.
//! 3. For a target that can be written but not replaced, a copy over it, from there or from the temporary folder.

use crate::File;
use rustix::fs::{AtFlags, CWD, FallocateFlags, RenameFlags, StatFs, fallocate, linkat, renameat_with};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const NAME_START: &str = ".objring-";
const NAME_RANDOM_CHARS: usize = 12;
const KEPT_NAME_DIGITS: usize = 32;
const NAME_TRIES: usize = 16;
const NEW_FILE_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// The new contents of a file. Dropping it leaves the file as it was.
pub struct StagedFile {
    file: File,
    place: Place,
    target: Target,
}

enum Place {
    Unnamed,
    Named(TemporaryName),
    Kept(PathBuf),
    Elsewhere,
}

/// Where a file is to go: a regular file, or nothing yet.
pub struct Target {
    path: PathBuf,
    existing_mode: Option<u32>,
}

/// How a file gets its name.
#[derive(Clone, Copy, Default)]
pub struct Publishing {
    /// Its time of modification, where the file system lets that be set.
    pub modified: Option<SystemTime>,
    /// The file and its name reach the disk.
    pub durable: bool,
    /// Whatever has the name keeps it, and the error is [`ErrorKind::AlreadyExists`].
    pub create_new: bool,
}

/// What a transfer keeps, to be resumed.
#[derive(Clone, Copy)]
pub enum Kept {
    /// The bytes so far.
    Part,
    /// The record of them.
    State,
}

struct TemporaryName {
    path: PathBuf,
    remove_on_drop: bool,
}

/// Whether this is the name of a staged file, or of one that is [`Kept`]: one under way, or one that a process left.
pub fn is_temporary_name(name: &OsStr) -> bool {
    let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(NAME_START)) else { return false };
    match [Kept::Part, Kept::State].iter().find_map(|kept| rest.strip_suffix(kept.suffix())) {
        Some(digest) => digest.len() == KEPT_NAME_DIGITS && digest.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => rest.len() == NAME_RANDOM_CHARS && rest.bytes().all(|byte| byte.is_ascii_alphanumeric()),
    }
}

impl Kept {
    /// Its name, given a digest of what the transfer is about.
    pub fn name(self, digest: u128) -> String {
        format!("{NAME_START}{digest:0KEPT_NAME_DIGITS$x}{}", self.suffix())
    }

    fn suffix(self) -> &'static str {
        match self {
            Kept::Part => ".part",
            Kept::State => ".state",
        }
    }
}

impl Target {
    /// Looks at what has this name now.
    pub fn find(path: &Path) -> io::Result<Target> {
        let existing_mode = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
            Err(error) if error.kind() == ErrorKind::InvalidFilename => return Err(error),
            found => found.ok().map(|found| found.permissions().mode() & 0o777),
        };
        // A rename would replace a link, where the user means to write through it.
        let path = if existing_mode.is_some() && path.is_symlink() { fs::canonicalize(path)? } else { pin(path)? };
        Ok(Target { path, existing_mode })
    }

    /// The path that is to be replaced, past any link.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The mode for a [`Kept::Part`]: that of the result, except that its owner can open it again.
    pub fn mode_of_part(&self) -> u32 {
        self.mode() | PRIVATE_MODE
    }

    fn mode(&self) -> u32 {
        self.existing_mode.unwrap_or(NEW_FILE_MODE)
    }

    /// The umask has had its say on a new file. A file system without modes loses nothing.
    fn pass_mode_on(&self, file: &fs::File, more: u32) {
        let _ = self.existing_mode.map(|mode| file.set_permissions(Permissions::from_mode(mode | more)));
    }
}

impl StagedFile {
    /// Begins a new version of `target`, which must be a regular file or absent.
    pub fn create(target: &Path) -> io::Result<StagedFile> {
        let target = Target::find(target)?;
        let (file, place) = match create_in(folder_of(&target.path), target.mode()) {
            Err(refusal) if target.existing_mode.is_some() && !is_full(&refusal) => {
                fs::File::options().write(true).open(&target.path).map_err(|_| refusal)?;
                (create_elsewhere()?, Place::Elsewhere)
            }
            created => created?,
        };
        if !matches!(place, Place::Elsewhere) {
            target.pass_mode_on(&file, 0);
        }
        Ok(StagedFile { file: file.into(), place, target })
    }

    /// Goes on with `file`, which is at `path` beside the target. Only its becoming the target takes it from there.
    pub fn of_part(target: Target, file: fs::File, path: PathBuf) -> StagedFile {
        target.pass_mode_on(&file, PRIVATE_MODE);
        StagedFile { file: file.into(), place: Place::Kept(path), target }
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
        self.publish_as(Publishing::default())
    }

    /// The same, with options.
    pub fn publish_as(self, how: Publishing) -> io::Result<()> {
        let StagedFile { file, place, target } = self;
        let (file, path, folder) = (file.as_std(), &*target.path, folder_of(&target.path));
        if matches!(place, Place::Kept(_)) {
            target.pass_mode_on(file, 0);
        }
        how.finish(file)?;
        match place {
            Place::Elsewhere => overwrite(path, file, how)?,
            Place::Named(name) => name.sync_and_rename(path, file, how)?,
            Place::Kept(kept) => {
                TemporaryName { path: kept, remove_on_drop: false }.sync_and_rename(path, file, how)?
            }
            Place::Unnamed if link(file, path).is_ok() => {}
            Place::Unnamed => {
                // While it has no name, since this can take long.
                sync(file)?;
                match TemporaryName::claim(folder, |path| link(file, path)) {
                    Ok(((), name)) => name.rename(path, file, how)?,
                    Err(_) => {
                        let (twin, name) = create_named(folder, target.mode())?;
                        let _ = twin.set_permissions(file.metadata()?.permissions());
                        copy(file, &twin, how)?;
                        name.sync_and_rename(path, &twin, how)?;
                    }
                }
            }
        }
        if how.durable { sync_folder(folder, file) } else { Ok(()) }
    }
}

impl Publishing {
    /// For a file that has all its bytes.
    fn finish(self, file: &fs::File) -> io::Result<()> {
        check_delayed_writes(file)?;
        let _ = self.modified.map(|time| file.set_modified(time));
        if self.durable { sync(file) } else { Ok(()) }
    }
}

impl TemporaryName {
    fn claim<T>(folder: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(T, TemporaryName)> {
        for _ in 0..NAME_TRIES {
            let random = std::iter::repeat_with(fastrand::alphanumeric).take(NAME_RANDOM_CHARS);
            let path = folder.join(NAME_START.chars().chain(random).collect::<String>());
            match make(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return made.map(|made| (made, TemporaryName { path, remove_on_drop: true })),
            }
        }
        Err(io::Error::other("no temporary name is free"))
    }

    fn sync_and_rename(self, target: &Path, file: &fs::File, how: Publishing) -> io::Result<()> {
        if fs::symlink_metadata(target).is_ok() {
            sync(file)?;
        }
        self.rename(target, file, how)
    }

    fn rename(mut self, target: &Path, file: &fs::File, how: Publishing) -> io::Result<()> {
        let renamed = match how.create_new {
            true => renameat_with(CWD, &self.path, CWD, target, RenameFlags::NOREPLACE).map_err(io::Error::from),
            false => fs::rename(&self.path, target),
        };
        let Err(error) = renamed else {
            self.remove_on_drop = false;
            return Ok(());
        };
        // A mount point, as a container is given; another user's file in a sticky folder; no renames at all.
        let irreplaceable = [libc::EBUSY, libc::EXDEV, libc::EPERM, libc::EACCES, libc::ENOSYS, libc::EOPNOTSUPP];
        match error.raw_os_error() {
            // NFS has no rename that spares its target, but a link never replaces anything.
            Some(code) if how.create_new && (code == libc::EINVAL || irreplaceable.contains(&code)) => {
                fs::hard_link(&self.path, target).or_else(|_| overwrite(target, file, how))
            }
            Some(code) if irreplaceable.contains(&code) => overwrite(target, file, how),
            _ => Err(error),
        }
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        if self.remove_on_drop {
            let _ = fs::remove_file(&self.path);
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

fn overwrite(target: &Path, contents: &fs::File, how: Publishing) -> io::Result<()> {
    // With `create`, the kernel refuses a file that a stranger has planted in a shared folder.
    let file = fs::File::options().write(true).create(true).create_new(how.create_new).truncate(false).open(target)?;
    // A lack of room is best found while the old contents are still there.
    match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, contents.metadata()?.len()).map_err(io::Error::from) {
        Err(error) if is_full(&error) => return Err(error),
        _ => file.set_len(0)?,
    }
    copy(contents, &file, how)?;
    sync(&file)
}

fn copy(mut from: &fs::File, mut to: &fs::File, how: Publishing) -> io::Result<()> {
    from.rewind()?;
    io::copy(&mut from, &mut to)?;
    how.finish(to)
}

/// A folder that may be written but not read cannot be opened, so then its whole file system is synced.
fn sync_folder(folder: &Path, inside: &fs::File) -> io::Result<()> {
    match fs::File::open(folder) {
        Ok(folder) => sync(&folder),
        Err(_) => Ok(rustix::fs::syncfs(inside)?),
    }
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
