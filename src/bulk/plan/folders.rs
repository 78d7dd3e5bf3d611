//! The two folders of a run, and what planning does for each name whatever the command.

use super::landing::Landings;
use crate::bulk::filter::Filter;
use crate::bulk::object::{Ends, Recheck};
use crate::bulk::place::{Place, contains, in_folder};
use crate::bulk::record::{Failure, Operation, Record, cannot, skipped};
use crate::bulk::run::Queue;
use crate::bulk::scan::{Entry, Found, Link, Walk};
use crate::bulk::settings::{Settings, Side};
use crate::bulk::step::Step;
use crate::{BoxError, Error, Result};
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

pub(in crate::bulk) struct Folders {
    pub(in crate::bulk) settings: Arc<Settings>,
    pub(in crate::bulk) source: Place,
    pub(in crate::bulk) destination: Place,
    pub(in crate::bulk) scope: Scope,
    /// Whether the source is the destination or lies in it.
    pub(in crate::bulk) is_one_store: bool,
}

pub(in crate::bulk) struct Scope {
    pub(in crate::bulk) filter: Filter,
    pub(in crate::bulk) owns: Box<dyn Fn(&str) -> bool + Send>,
    pub(in crate::bulk) queued: Box<dyn Fn(u64) + Send>,
}

pub(super) type Scan<'a> = Box<dyn Iterator<Item = Result<Found>> + 'a>;

impl Default for Scope {
    fn default() -> Scope {
        Scope { filter: Filter::new(), owns: Box::new(|_| true), queued: Box::new(drop) }
    }
}

impl Folders {
    pub(super) fn source_side(&self) -> Side {
        self.settings.source(self.destination.location().is_some())
    }

    pub(super) fn walk_source(&self, folder: &Path) -> Result<Scan<'_>> {
        if !fs::metadata(folder).map_err(|why| cannot("read", folder, why))?.is_dir() {
            return Err(Error::invalid(format!("{} is not a folder", folder.display())));
        }
        Ok(Box::new(Walk::start(folder, &self.scope.filter)?))
    }

    pub(super) fn filtered<'a>(&'a self, entries: impl Iterator<Item = Result<Entry>> + 'a) -> Scan<'a> {
        let taken = entries.filter(|entry| entry.as_ref().map_or(true, |entry| self.scope.filter.takes(&entry.name)));
        Box::new(taken.map(|entry| entry.map(Found::Entry)))
    }

    /// Makes the local destination, if there is one.
    pub(super) fn landings(&self) -> Result<Option<Landings>> {
        let Place::Path(folder) = &self.destination else { return Ok(None) };
        Landings::create(folder, self.settings.dry_run).map(Some).map_err(|why| cannot("make", folder, why))
    }

    /// Reports what the source's scan found, unless it is a file or an object.
    pub(super) fn sift(&self, found: Found, queue: &mut Queue) -> Result<Option<Entry>> {
        let is_own = |name: &str| name.ends_with('/') || (self.scope.owns)(name);
        match found {
            Found::Entry(entry) => return Ok(Some(entry)),
            Found::Leftover(name) if is_own(&name) => {
                let (source, dry_run) = (self.source.join(&name).ok(), self.settings.dry_run);
                let record = Record::new(Operation::LeaveOut, source, self.destination.clone(), dry_run);
                queue.push(Step::Settled(Box::new(Ok(record))))?;
            }
            // Every process reports a folder that it cannot read, since some of its own files may be there.
            Found::Odd(name, error) | Found::Unreadable(name, error) if is_own(&name) => {
                queue.fail(Failure::new(error, self.source.join(&name).ok(), None))?;
            }
            _ => {}
        }
        Ok(None)
    }

    pub(super) fn skip(&self, name: &str, why: impl Into<BoxError>, queue: &mut Queue) -> Result<()> {
        let source = self.source.join(name)?;
        queue.fail(Failure::new(skipped(&source, why), Some(source), None))
    }

    /// Queues a transfer. The inner error is why the name cannot be a file of the destination.
    pub(super) fn transfer(
        &self,
        entry: &Entry,
        recheck: Option<Recheck>,
        landings: Option<&mut Landings>,
        queue: &mut Queue,
    ) -> Result<io::Result<()>> {
        let landing = match landings.map(|landings| landings.place_file(&entry.name)).transpose() {
            Ok(landing) => landing,
            Err(why) => return Ok(Err(why)),
        };
        if let Some(file) = landing.as_ref().and_then(|landing| landing.behind_link.as_ref()) {
            // A key that was moved to that file has left no trace in the bucket.
            if self.settings.remove_source {
                return Ok(Err(io::Error::other(format!("a link leads it to '{file}', which a move does not follow"))));
            }
            if !self.scope.filter.takes(file) {
                return Ok(Err(io::Error::other(format!("a link leads it to '{file}', which the filter excludes"))));
            }
        }
        let destination = match self.destination.join(&entry.name) {
            Ok(destination) => destination,
            Err(why) => return self.skip(&entry.name, why, queue).map(Ok),
        };
        if let (Place::S3(from), Place::S3(copy)) = (&self.source, &destination)
            && self.is_one_store
            && self.source != self.destination
            && contains(from, copy)
        {
            return self.skip(&entry.name, format!("its copy {copy} would be inside the source"), queue).map(Ok);
        }
        let mut ends = Ends::new(self.source.join(&entry.name)?, destination);
        (ends.size, ends.recheck, ends.is_behind_link) = (Some(entry.size), recheck, entry.link == Link::Above);
        ends.modified = entry.modified;
        let mut rivals = Vec::new();
        if let Some((landing, from)) = landing.zip(self.source.location()) {
            rivals.extend(landing.rivals.iter().filter_map(|name| in_folder(from, name).ok()));
            ends.resolved = Some(landing.file);
        }
        (self.scope.queued)(entry.size);
        queue.push(Step::Transfer(Box::new(ends), rivals)).map(Ok)
    }
}
