//! The Range and Content-Range headers. Ends are exclusive here, and inclusive only on the wire.

use super::decimal;
use crate::{Error, Result};
use std::fmt;
use std::ops::Range;

/// Bytes to ask for. None of these is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteRange {
    Bounded { start: u64, end: u64 },
    From(u64),
    Suffix(u64),
}

impl ByteRange {
    /// What this selects of an object of `size` bytes, which may be nothing.
    pub fn within(self, size: u64) -> Range<u64> {
        match self {
            ByteRange::Bounded { start, end } => start.min(size)..end.min(size),
            ByteRange::From(start) => start.min(size)..size,
            ByteRange::Suffix(len) => size.saturating_sub(len)..size,
        }
    }
}

impl fmt::Display for ByteRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            ByteRange::Bounded { start, end } => write!(f, "bytes={start}-{}", end - 1),
            ByteRange::From(start) => write!(f, "bytes={start}-"),
            ByteRange::Suffix(len) => write!(f, "bytes=-{len}"),
        }
    }
}

/// The bytes that a reply holds: never empty, and within `size`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContentRange {
    pub bytes: Range<u64>,
    pub size: u64,
}

impl ContentRange {
    pub fn parse(value: &str) -> Result<ContentRange> {
        let parse = || {
            let (unit, rest) = value.trim().split_once(' ')?;
            let (span, size) = rest.split_once('/')?;
            let (first, last) = span.split_once('-')?;
            let (first, last, size) = (decimal(first)?, decimal(last)?, decimal(size)?);
            let valid = unit.eq_ignore_ascii_case("bytes") && first <= last && last < size;
            valid.then(|| ContentRange { bytes: first..last + 1, size })
        };
        parse().ok_or_else(|| Error::protocol(format!("the Content-Range {value:?} is malformed")))
    }
}
