//! Deleting everything under a prefix.

use super::filter::Filter;
use super::place::{Place, in_folder};
use super::plan::delete_objects;
use super::run::{Run, awaitable};
use super::scan::Listing;
use super::settings::{Settings, common_options};
use crate::{Client, IntoLocation, Location, Result};
use std::sync::Arc;

impl Client {
    /// Deletes the objects in a folder, as `objring rm -r` does. `s3://bucket/logs` means `logs/`.
    pub fn delete_folder(&self, folder: impl IntoLocation) -> DeleteFolder {
        DeleteFolder { settings: Settings::new(self), folder: folder.into_location(), filter: Filter::new() }
    }
}

/// The deletion of a folder. Awaiting it gives a [`Summary`](super::Summary), or stops at the first failure.
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteFolder {
    settings: Settings,
    folder: Result<Location>,
    filter: Filter,
}

common_options!(DeleteFolder);
awaitable!(DeleteFolder);

impl DeleteFolder {
    /// Deletes only what this takes.
    pub fn filter(self, filter: Filter) -> DeleteFolder {
        DeleteFolder { filter, ..self }
    }

    /// Starts, and gives each record and failure.
    pub async fn run(self) -> Result<Run> {
        let (side, folder) = (self.settings.destination(), in_folder(&self.folder?, "")?);
        let filter = self.filter.below(&[&Place::S3(folder.clone())])?;
        Run::start(Arc::new(self.settings), move |queue| {
            let mut listing = Listing::start(&side, &folder, false, &queue.liveness).peekable();
            let is_empty = listing.peek().is_none();
            queue.summary.lock().source_is_empty = is_empty;
            let taken = listing.filter(|entry| entry.as_ref().map_or(true, |entry| filter.takes(&entry.name)));
            delete_objects(queue, &folder, taken)
        })
        .await
    }

    fn settings(&mut self) -> &mut Settings {
        &mut self.settings
    }
}
