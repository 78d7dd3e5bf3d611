//! One end of a copy, as it was typed.

use crate::failure::Outcome;
use objring::Location;
use objring::bulk::{self, IntoPlace};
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
        Ok(match argument.into_place()? {
            _ if argument == "-" => Place::Standard,
            bulk::Place::S3(location) => Place::S3(location),
            bulk::Place::Path(path) => Place::Path(path),
        })
    }
}
