//! A local folder's files in the order of keys, in which `a-b` comes before `a/b` and `a0` after it. Links are followed.

use super::entry::{Entry, Found, Link, nanoseconds};
use super::sorter::{Sorted, Sorter};
use crate::bulk::filter::Filter;
use crate::bulk::record::{cannot, skipped};
use crate::{BoxError, Error, Result};
use objring_runtime::staged::is_temporary_name;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, fstat, openat, statat};
use std::path::{Path, PathBuf};

pub(in crate::bulk) struct Walk<'a> {
    root: PathBuf,
    filter: &'a Filter,
    /// From the root down to where the walk is.
    open: Vec<Folder>,
}

struct Folder {
    fd: OwnedFd,
    identity: (u64, u64),
    /// Below the root, with its last slash.
    name: String,
    is_behind_link: bool,
    children: Sorted<Child>,
}

/// Its name, with a slash if it is a folder; whether that is its true name; and whether it is a link.
type Child = (String, bool, bool);

impl<'a> Walk<'a> {
    pub(in crate::bulk) fn start(root: &Path, filter: &'a Filter) -> Result<Walk<'a>> {
        let folder =
            Folder::open(CWD, root, String::new(), false).map_err(|why| match why.downcast::<std::io::Error>() {
                Ok(why) => cannot("read", root, *why),
                Err(why) => skipped(root.display(), why),
            })?;
        Ok(Walk { root: root.to_owned(), filter, open: vec![folder] })
    }

    fn skipped(&self, name: &str, why: impl Into<BoxError>) -> Error {
        skipped(self.root.join(name.trim_end_matches('/')).display(), why)
    }

    fn visit(&mut self, (own_name, is_text, is_link): Child) -> Option<Found> {
        let parent = self.open.last()?;
        let (name, is_folder) = ([&parent.name[..], &own_name].concat(), own_name.ends_with('/'));
        if is_folder && self.filter.shuts_out(&name) {
            return None;
        }
        if !is_folder && !self.filter.takes(&name) {
            let folder = is_link.then(|| format!("{name}/")).filter(|folder| !self.filter.shuts_out(folder))?;
            let why = statat(&parent.fd, &own_name, AtFlags::empty()).err()?;
            return Some(Found::Doubtful(folder, self.skipped(&name, std::io::Error::from(why))));
        }
        if !is_text {
            return Some(Found::Odd(name.clone(), self.skipped(&name, "its name is not UTF-8, as a key must be")));
        }
        if is_folder {
            let folder =
                match Folder::open(&parent.fd, Path::new(&own_name), name.clone(), parent.is_behind_link || is_link) {
                    Ok(folder) => folder,
                    Err(why) => return Some(Found::Unreadable(name.clone(), self.skipped(&name, why))),
                };
            if let Some(above) = self.open.iter().find(|above| above.identity == folder.identity) {
                let why = format!("it loops back to {}", self.root.join(&above.name).display());
                return Some(Found::Odd(name.clone(), self.skipped(&name, why)));
            }
            self.open.push(folder);
            return None;
        }
        if is_temporary_name(own_name.as_ref()) {
            return Some(Found::Leftover(name));
        }
        Some(match statat(&parent.fd, &own_name, AtFlags::empty()) {
            Ok(file) if FileType::from_raw_mode(file.st_mode) == FileType::RegularFile => Found::Entry(Entry {
                name,
                size: file.st_size as u64,
                modified: Some(nanoseconds(file.st_mtime, file.st_mtime_nsec as i64)),
                changed: nanoseconds(file.st_ctime, file.st_ctime_nsec as i64),
                link: match (parent.is_behind_link, is_link) {
                    (true, _) => Link::Above,
                    (false, true) => Link::Itself,
                    (false, false) => Link::No,
                },
            }),
            Ok(_) => Found::Odd(name.clone(), self.skipped(&name, "it is not a regular file")),
            Err(why) if is_link || why == rustix::io::Errno::NOENT => {
                Found::Odd(name.clone(), self.skipped(&name, std::io::Error::from(why)))
            }
            Err(why) => Found::Unreadable(name.clone(), self.skipped(&name, std::io::Error::from(why))),
        })
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Found>;

    fn next(&mut self) -> Option<Result<Found>> {
        loop {
            match self.open.last_mut()?.children.next() {
                Some(Ok(child)) => match self.visit(child) {
                    Some(found) => return Some(Ok(found)),
                    None => continue,
                },
                Some(Err(error)) => return Some(Err(error)),
                None => drop(self.open.pop()),
            }
        }
    }
}

impl Folder {
    fn open(parent: impl AsFd, path: &Path, name: String, is_behind_link: bool) -> Result<Folder, BoxError> {
        let io = std::io::Error::from;
        let fd =
            openat(parent, path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map_err(io)?;
        let (own, mut children) = (fstat(&fd).map_err(io)?, Sorter::new());
        for child in Dir::read_from(&fd).map_err(io)? {
            let child = child.map_err(io)?;
            let (bytes, mut kind) = (child.file_name().to_bytes(), child.file_type());
            if matches!(bytes, b"." | b"..") {
                continue;
            }
            let kind_by = |flags| {
                statat(&fd, child.file_name(), flags)
                    .map_or(FileType::Unknown, |at| FileType::from_raw_mode(at.st_mode))
            };
            if kind == FileType::Unknown {
                kind = kind_by(AtFlags::SYMLINK_NOFOLLOW);
            }
            let is_link = kind == FileType::Symlink;
            let is_folder = FileType::Directory == if is_link { kind_by(AtFlags::empty()) } else { kind };
            let text = String::from_utf8_lossy(bytes);
            children.push((
                [&text[..], if is_folder { "/" } else { "" }].concat(),
                text.as_bytes() == bytes,
                is_link,
            ))?;
        }
        Ok(Folder { fd, identity: (own.st_dev, own.st_ino), name, is_behind_link, children: children.finish()? })
    }
}
