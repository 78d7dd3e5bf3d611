//! One unit of a plan, and how it is carried out.

use super::object::{self, Ends};
use super::place::Place;
use super::record::{Failure, Operation, Outcome, Record, cannot, skipped};
use super::scan::{Entry, nanoseconds};
use super::settings::Settings;
use crate::{ErrorKind, Location, Result};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) enum Step {
    /// With the other keys that lead to the same file. If one of them exists, the file is its own.
    Transfer(Box<Ends>, Vec<Location>),
    DeleteObjects(Vec<Location>),
    /// With the file as it was scanned.
    DeleteFile(PathBuf, Entry),
    Settled(Box<Outcome>),
}

impl Step {
    pub(super) async fn perform(self, settings: &Settings) -> Vec<Outcome> {
        let deleted = |place| Record::new(Operation::Delete, None, place, settings.dry_run);
        match self {
            Step::Transfer(ends, rivals) => {
                let outcome = match check_rivals(settings, &ends.source, &rivals).await {
                    Ok(()) => object::perform(settings, &ends).await,
                    Err(error) => Err(error),
                };
                vec![outcome.map_err(|error| Failure::new(error, Some(ends.source), Some(ends.destination)))]
            }
            Step::DeleteObjects(objects) => {
                let results = match settings.dry_run {
                    true => objects.into_iter().map(Ok).collect(),
                    false => {
                        settings.client.clone().delete_batch(objects, settings.destination().bucket_headers()).await
                    }
                };
                let outcome = |result: Result<Location>| match result {
                    Ok(object) => Ok(deleted(Place::S3(object))),
                    Err(error) => Err(Failure::new(error.clone(), None, error.location().cloned().map(Place::S3))),
                };
                results.into_iter().map(outcome).collect()
            }
            Step::DeleteFile(path, scanned) => {
                let (place, dry_run) = (Place::Path(path.clone()), settings.dry_run);
                let delete = move || delete_if_unchanged(&path, &scanned).map_err(|why| cannot("delete", &path, why));
                match if dry_run { Ok(true) } else { settings.unblock(delete).await } {
                    Ok(is_deleted) => is_deleted.then(|| Ok(deleted(place))).into_iter().collect(),
                    Err(error) => vec![Err(Failure::new(error, None, Some(place)))],
                }
            }
            Step::Settled(outcome) => vec![*outcome],
        }
    }
}

async fn check_rivals(settings: &Settings, object: &Place, rivals: &[Location]) -> Result<()> {
    for rival in rivals {
        match settings.source(false).head(rival).await {
            Ok(_) => return Err(skipped(object, format!("a link leads it to the same file as {rival}"))),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(skipped(object, error)),
        }
    }
    Ok(())
}

/// Somebody may have written it since, or this run has, under a name that the file system takes for the same.
fn delete_if_unchanged(path: &Path, scanned: &Entry) -> io::Result<bool> {
    let is_unchanged = |now: &fs::Metadata| {
        (now.len(), Some(nanoseconds(now.mtime(), now.mtime_nsec()))) == (scanned.size, scanned.modified)
    };
    match fs::metadata(path) {
        Ok(now) if !is_unchanged(&now) => Ok(false),
        // A link whose target has just been deleted is still there.
        _ => match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        },
    }
}
