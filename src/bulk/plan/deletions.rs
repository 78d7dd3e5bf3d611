//! Queues deletions.

use super::landing::Landings;
use crate::bulk::place::in_folder;
use crate::bulk::run::Queue;
use crate::bulk::scan::Entry;
use crate::bulk::step::Step;
use crate::protocol::s3::delete::BATCH_MAX_KEYS;
use crate::{Location, Result};
use std::path::Path;
use std::{fs, io, mem};

pub(in crate::bulk) fn delete_objects(
    queue: &mut Queue,
    folder: &Location,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<()> {
    let mut batch = Vec::new();
    for entry in entries {
        batch.push(in_folder(folder, &entry?.name)?);
        if batch.len() == BATCH_MAX_KEYS {
            queue.push(Step::DeleteObjects(mem::take(&mut batch)))?;
        }
    }
    if batch.is_empty() { Ok(()) } else { queue.push(Step::DeleteObjects(batch)) }
}

pub(super) fn delete_files(
    queue: &mut Queue,
    folder: &Path,
    landings: &Landings,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<()> {
    for entry in entries {
        let entry = entry?;
        if !landings.is_reached_by_link(&entry.name) {
            queue.push(Step::DeleteFile(folder.join(&entry.name), entry))?;
        }
    }
    Ok(())
}

/// Fails at the first thing in it that is no folder.
pub(super) fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    if folder.symlink_metadata()?.is_dir() {
        fs::read_dir(folder)?.try_for_each(|child| remove_empty_folders(&child?.path()))?;
    }
    fs::remove_dir(folder)
}
