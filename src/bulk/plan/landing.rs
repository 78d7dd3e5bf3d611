//! The local folder of a recursive download: where each key lands in it, and which keys must not.
//!
//! A key is never tidied into a path, so two keys can meet only as a file and a folder of one name, or through a
//! symbolic link. Both are found without remembering the keys that have gone by.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) struct Landings {
    /// With no link in it, where that can be had.
    root: PathBuf,
    /// The files so far whose names the current key starts with. Keys come in order, so no others can matter again.
    files: Vec<String>,
    /// For each place that a link led to, the starts of keys that led there.
    links: HashMap<PathBuf, BTreeSet<String>>,
    /// Nothing is made.
    dry_run: bool,
    /// In a dry run, what was to be deleted is still in the way.
    assumes_room: bool,
}

pub(super) struct Landing {
    pub(super) file: PathBuf,
    /// Other keys that lead to the same file. If one of them exists, the file is its own.
    pub(super) rivals: Vec<String>,
    /// The file's own name below the folder, if a link leads the key there.
    pub(super) behind_link: Option<String>,
}

impl Landings {
    pub(super) fn create(path: &Path, dry_run: bool) -> io::Result<Landings> {
        if !dry_run {
            fs::create_dir_all(path)?;
        }
        let root = match fs::canonicalize(path) {
            // The folders above the working one may be barred. Links are then refused, and the rest works.
            Err(error) if dry_run || error.kind() == io::ErrorKind::PermissionDenied => path.to_owned(),
            root => root?,
        };
        Ok(Landings { root, files: Vec::new(), links: HashMap::new(), dry_run, assumes_room: false })
    }

    pub(super) fn assuming_room(self, has_deleted: bool) -> Landings {
        Landings { assumes_room: self.dry_run && has_deleted, ..self }
    }

    /// Whether some key has come to this file, or to a folder above it, by a link.
    pub(super) fn is_reached_by_link(&self, name: &str) -> bool {
        !self.links.is_empty() && self.root.join(name).ancestors().any(|path| self.links.contains_key(path))
    }

    /// Makes the folders above a file. Here and below, a key is given without the source's prefix.
    pub(super) fn place_file(&mut self, key: &str) -> io::Result<Landing> {
        let file = self.resolve(key)?;
        if file.is_dir() && !self.assumes_room {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "a folder has its name"));
        }
        self.files.push(key.to_owned());
        let own_name = file.strip_prefix(&self.root).unwrap_or(&file).to_string_lossy();
        let behind_link = (own_name != key).then(|| own_name.into_owned());
        Ok(Landing { rivals: self.rivals(key, &file), behind_link, file })
    }

    /// Makes the folder that a marker such as `logs/` stands for.
    pub(super) fn place_marker(&mut self, key: &str) -> io::Result<()> {
        key.strip_suffix('/').map_or(Ok(()), |folder| self.resolve(folder).and_then(|path| self.make(&path)))
    }

    /// Notes a key of another rank, so that all ranks agree on whether a name is a file or a folder.
    pub(super) fn pass_over(&mut self, key: &str) {
        self.files.retain(|file| key.starts_with(file));
        if key.split('/').try_for_each(check_name).is_ok() {
            self.files.push(key.to_owned());
        }
    }

    fn resolve(&mut self, key: &str) -> io::Result<PathBuf> {
        key.split('/').try_for_each(check_name)?;
        self.files.retain(|file| key.starts_with(file));
        // Another rank skips its key if a folder has that name already.
        let in_the_way = |file: &&String| key[file.len()..].starts_with('/') && !self.root.join(file).is_dir();
        if let Some(file) = self.files.iter().find(in_the_way) {
            return Err(io::Error::other(format!("it needs '{file}' as a folder, and that is another key's file")));
        }
        let (mut path, mut end) = (self.root.clone(), 0);
        for name in key.split('/') {
            path.push(name);
            end += name.len();
            match fs::symlink_metadata(&path) {
                Ok(found) if found.is_symlink() => path = self.follow(&path, &key[..end])?,
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::NotADirectory && self.assumes_room => {}
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                // Another process may be making it too.
                Err(_) if end < key.len() => self.make(&path)?,
                Err(_) => {}
            }
            end += 1;
        }
        Ok(path)
    }

    fn make(&self, folder: &Path) -> io::Result<()> {
        if self.dry_run { Ok(()) } else { fs::create_dir_all(folder) }
    }

    fn follow(&mut self, link: &Path, name: &str) -> io::Result<PathBuf> {
        let target = fs::canonicalize(link)
            .map_err(|error| io::Error::other(format!("the link '{name}' cannot be followed: {error}")))?;
        if !target.starts_with(&self.root) {
            return Err(io::Error::other(format!("the link '{name}' leads outside the destination")));
        }
        self.links.entry(target.clone()).or_default().insert(name.to_owned());
        Ok(target)
    }

    /// The key that names a file without a link comes first, and after it the earliest.
    fn rivals(&self, key: &str, file: &Path) -> Vec<String> {
        let direct = file.strip_prefix(&self.root).ok().and_then(Path::to_str);
        if direct == Some(key) {
            return Vec::new();
        }
        let linked = file.ancestors().filter_map(|target| {
            let rest = str::from_utf8(&file.as_os_str().as_encoded_bytes()[target.as_os_str().len()..]).ok()?;
            Some(self.links.get(target)?.iter().map(move |start| format!("{start}{rest}")))
        });
        direct.map(str::to_owned).into_iter().chain(linked.flatten().filter(|other| other.as_str() < key)).collect()
    }
}

/// Checks one part of a key, between its slashes.
fn check_name(name: &str) -> io::Result<()> {
    let why = match name {
        ".." => "'..' could lead outside the destination",
        "." => "'.' cannot be a file's name",
        "" => "a slash at its start or end, or two in a row, cannot be in a file's path",
        _ if name.contains('\0') => "a NUL cannot be in a file's name",
        _ => return Ok(()),
    };
    Err(io::Error::other(why))
}
