//! What a transfer or a run reports.

use super::place::Place;
use crate::{Error, ErrorKind, Report};
use std::fmt;

/// What was done with one file or object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// From a file to an object.
    Upload,
    /// From an object to a file.
    Download,
    /// From an object to another.
    Copy,
    /// The destination was removed.
    Delete,
    /// The destination stays as it was: it is up to date, or may not be overwritten.
    Keep,
    /// The source is what an unfinished download left, and was passed over.
    LeaveOut,
}

/// One thing that was done, or in a dry run would be. It displays as the AWS CLI's line for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// What was done.
    pub operation: Operation,
    /// What was read. A deletion has none.
    pub source: Option<Place>,
    /// What was written, kept or deleted.
    pub destination: Place,
    /// Whether the source was removed afterwards.
    pub moved: bool,
    /// Whether nothing was really done.
    pub dry_run: bool,
    /// The bytes transferred.
    pub bytes: u64,
    /// The ETag of the object that was written, or else read.
    pub etag: Option<String>,
    /// Its version.
    pub version_id: Option<String>,
    /// How the transfer went, if there was one.
    pub report: Option<Report>,
}

/// One thing that could not be done. `?` turns it into an [`Error`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Why.
    pub error: Error,
    /// What was to be read, where that is known.
    pub source: Option<Place>,
    /// What was to be written or deleted, where that is known.
    pub destination: Option<Place>,
}

/// The totals of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the source holds nothing at all, whatever the filter.
    pub source_is_empty: bool,
    /// Files and objects that were transferred.
    pub transferred: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Those that needed no transfer, or might not be overwritten.
    pub unchanged: u64,
    /// Those that were deleted, the sources of moves aside.
    pub deleted: u64,
    /// Failures.
    pub failed: u64,
}

impl Record {
    pub(super) fn new(operation: Operation, source: Option<Place>, destination: Place, dry_run: bool) -> Record {
        let (etag, version_id, report) = (None, None, None);
        Record { operation, source, destination, moved: false, dry_run, bytes: 0, etag, version_id, report }
    }

    pub(super) fn done(self, etag: Option<&str>, version_id: Option<&str>, report: &Report) -> Record {
        let (etag, version_id) = (etag.map(str::to_owned), version_id.map(str::to_owned));
        Record { bytes: report.bytes(), etag, version_id, report: Some(report.clone()), ..self }
    }
}

impl Failure {
    pub(super) fn new(error: Error, source: Option<Place>, destination: Option<Place>) -> Box<Failure> {
        Box::new(Failure { error, source, destination })
    }
}

impl Summary {
    pub(super) fn count(&mut self, outcome: &Outcome) {
        match outcome.as_ref().map(|record| (record.operation, record.bytes)) {
            Ok((Operation::Delete, _)) => self.deleted += 1,
            Ok((Operation::Keep, _)) => self.unchanged += 1,
            Ok((Operation::LeaveOut, _)) => {}
            Ok((_, bytes)) => (self.transferred, self.bytes) = (self.transferred + 1, self.bytes.saturating_add(bytes)),
            Err(_) => self.failed += 1,
        }
    }
}

pub(super) type Outcome = Result<Record, Box<Failure>>;

pub(super) fn skipped(what: impl fmt::Display, why: impl Into<crate::BoxError>) -> Error {
    Error::caused(ErrorKind::Io, format_args!("skipped {what}"), why)
}

pub(super) fn cannot(verb: &str, path: &std::path::Path, cause: impl Into<std::io::Error>) -> Error {
    Error::caused(ErrorKind::Io, format_args!("cannot {verb} {}", path.display()), cause.into())
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Operation::Upload => "upload",
            Operation::Download => "download",
            Operation::Copy => "copy",
            Operation::Delete => "delete",
            Operation::Keep => "keep",
            Operation::LeaveOut => "leave out",
        })
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Record { operation, destination, .. } = self;
        f.write_str(if self.dry_run { "(dryrun) " } else { "" })?;
        match &self.source {
            Some(source) if self.moved => write!(f, "move: {source} to {destination}"),
            Some(source) if *operation != Operation::Keep => write!(f, "{operation}: {source} to {destination}"),
            _ => write!(f, "{operation}: {destination}"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<Box<Failure>> for Error {
    fn from(failure: Box<Failure>) -> Error {
        failure.error
    }
}
