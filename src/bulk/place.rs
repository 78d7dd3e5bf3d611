//! One end of a transfer.

use crate::{Error, Location, Result};
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

/// An object or a file, or a folder of either.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a bucket.
    S3(Location),
    /// On a file system.
    Path(PathBuf),
}

impl Place {
    /// The object or prefix, unless this is a path.
    pub fn location(&self) -> Option<&Location> {
        match self {
            Place::S3(location) => Some(location),
            Place::Path(_) => None,
        }
    }

    /// The file or object that `name` stands for in this folder.
    pub fn join(&self, name: &str) -> Result<Place> {
        match self {
            Place::S3(folder) => in_folder(folder, name).map(Place::S3),
            Place::Path(folder) => Ok(Place::Path(folder.join(name))),
        }
    }

    /// `s3://bucket/logs` as `s3://bucket/logs/`, which leaves out `logs-old`.
    pub(super) fn into_folder(self) -> Result<Place> {
        match self {
            Place::S3(folder) => in_folder(&folder, "").map(Place::S3),
            path => Ok(path),
        }
    }
}

pub(super) fn in_folder(folder: &Location, name: &str) -> Result<Location> {
    let slash = if folder.key().is_empty() || folder.key().ends_with('/') { "" } else { "/" };
    folder.with_key(&[folder.key(), slash, name].concat())
}

pub(super) fn contains(folder: &Location, other: &Location) -> bool {
    folder.bucket() == other.bucket() && other.key().starts_with(folder.key())
}

pub(super) fn between_paths() -> Error {
    Error::invalid("the source or the destination must be s3://bucket/key")
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::S3(location) => location.fmt(f),
            Place::Path(path) => path.display().fmt(f),
        }
    }
}

/// A [`Location`], a path, or text that is either `s3://bucket/key` or a path.
pub trait IntoPlace {
    /// Parses and checks it.
    fn into_place(self) -> Result<Place>;
}

impl IntoPlace for &OsStr {
    fn into_place(self) -> Result<Place> {
        let refuse = |why: &str| Error::invalid(format!("'{}' {why}", self.display()));
        // As a path, `gs://bucket/key` would quietly become a folder named `gs:`.
        let is_url = self.to_string_lossy().split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'));
        match self.as_encoded_bytes() {
            b"" => Err(refuse("is neither a path nor s3://bucket/key")),
            [b's' | b'S', b'3', b':', ..] => {
                self.to_str().ok_or_else(|| refuse("is not UTF-8, as a key must be"))?.parse().map(Place::S3)
            }
            _ if is_url => Err(refuse("is a URL, and only s3:// is supported. For a path, put ./ before it")),
            _ => Ok(Place::Path(self.into())),
        }
    }
}

macro_rules! into_place {
    ($($from:ty => $convert:expr,)*) => {$(
        impl IntoPlace for $from {
            fn into_place(self) -> Result<Place> {
                let convert: fn($from) -> Result<Place> = $convert;
                convert(self)
            }
        }
    )*};
}

into_place! {
    Place => Ok,
    &Place => |place| Ok(place.clone()),
    Location => |location| Ok(Place::S3(location)),
    &Location => |location| location.clone().into_place(),
    PathBuf => |path| path.as_path().into_place(),
    &PathBuf => |path| path.as_path().into_place(),
    &Path => |path| if path.as_os_str().is_empty() { "".into_place() } else { Ok(Place::Path(path.into())) },
    &str => |text| OsStr::new(text).into_place(),
    String => |text| text.as_str().into_place(),
    &String => |text| text.as_str().into_place(),
}
