//! The plan of `cp -r` and `mv -r`. The source is read only as fast as transfers end.

use super::folders::{Folders, Scan};
use crate::bulk::place::Place;
use crate::bulk::run::Queue;
use crate::bulk::scan::{Entry, Listing, without_bare_markers};
use crate::{Location, Result};

pub(in crate::bulk) fn everything(folders: &Folders, queue: &mut Queue) -> Result<()> {
    let scan = match &folders.source {
        Place::Path(folder) => folders.walk_source(folder)?,
        Place::S3(folder) => match list(folders, folder, queue)? {
            Some(scan) => scan,
            None => {
                queue.summary.lock().source_is_empty = true;
                return Ok(());
            }
        },
    };
    let mut landings = folders.landings()?;
    let is_at_top = folders.destination.location().is_some_and(|folder| folder.key().is_empty());
    for found in scan {
        queue.liveness.check()?;
        let Some(entry) = folders.sift(found?, queue)? else { continue };
        let placed = match &mut landings {
            landings if !(folders.scope.owns)(&entry.name) => {
                landings.iter_mut().for_each(|landings| landings.pass_over(&entry.name));
                continue;
            }
            Some(landings) if entry.is_marker() => landings.place_marker(&entry.name),
            // The source's own marker has no counterpart at the top of a bucket.
            None if entry.name.is_empty() && is_at_top => continue,
            landings => folders.transfer(&entry, None, landings.as_mut(), queue)?,
        };
        placed.or_else(|why| folders.skip(&entry.name, why, queue))?;
    }
    Ok(())
}

/// Nothing is made for a listing that is empty or fails at once.
fn list<'a>(folders: &'a Folders, folder: &Location, queue: &Queue) -> Result<Option<Scan<'a>>> {
    let is_download = folders.destination.location().is_none();
    // A move would change a directory bucket under its own listing, whose order is that of no key.
    let is_sorted_first = folder.is_directory_bucket() && (is_download || folders.settings.remove_source);
    let listing = Listing::start(&folders.source_side(), folder, is_download && !is_sorted_first, &queue.liveness);
    let mut entries: Box<dyn Iterator<Item = Result<Entry>>> =
        if is_sorted_first { Box::new(listing.sorted()?) } else { Box::new(listing) };
    let Some(first) = entries.next().transpose()? else { return Ok(None) };
    let entries = std::iter::once(Ok(first)).chain(entries);
    Ok(Some(if is_download { folders.filtered(without_bare_markers(entries)) } else { folders.filtered(entries) }))
}
