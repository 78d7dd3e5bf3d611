//! One end of a copy, as it was typed.

use crate::failure::{Failure, Outcome};
use objring::Location;
use std::ffi::OsStr;
use std::path::PathBuf;

pub enum Place {
    S3(Location),
    Path(PathBuf),
    /// `-`: standard input or output.
    Standard,
}

impl Place {
    pub fn parse(argument: &OsStr) -> Outcome<Place> {
        let refuse = |why: &str| Failure::usage(format!("'{}' {why}", argument.display()));
        match argument.as_encoded_bytes() {
            b"" => Err(refuse("is neither a path nor s3://bucket/key")),
            b"-" => Ok(Place::Standard),
            [b's' | b'S', b'3', b':', ..] => {
                let url = argument.to_str().ok_or_else(|| refuse("is not UTF-8, as a key must be"))?;
                url.parse().map(Place::S3).map_err(|error| Failure::usage(error.to_string()))
            }
            _ if is_url(argument) => Err(refuse("is a URL, and only s3:// is supported. For a path, put ./ before it")),
            _ => Ok(Place::Path(argument.into())),
        }
    }
}

/// As a path, `gs://bucket/key` would quietly become a folder named `gs:`.
fn is_url(argument: &OsStr) -> bool {
    argument.to_string_lossy().split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}
