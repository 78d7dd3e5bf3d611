//! The plan of `sync`: a merge of two sorted scans, then the deletions, then what those have made room for.

use super::compare::{Comparison, Verdict};
use super::deletions::{delete_files, delete_objects, remove_empty_folders};
use super::folders::{Folders, Scan};
use super::landing::Landings;
use crate::bulk::object::Recheck;
use crate::bulk::place::Place;
use crate::bulk::record::Failure;
use crate::bulk::run::Queue;
use crate::bulk::scan::{Entry, Found, Link, Listing, Sorter, Walk, without_bare_markers};
use crate::{Error, ErrorKind, Location, Result};
use std::io::ErrorKind::{IsADirectory, NotADirectory};

#[derive(Clone, Copy, Default)]
pub(in crate::bulk) struct SyncRules {
    pub(in crate::bulk) comparison: Comparison,
    pub(in crate::bulk) delete: bool,
}

struct Merge<'a> {
    folders: &'a Folders,
    rules: SyncRules,
    queue: &'a mut Queue,
    landings: Option<Landings>,
    /// What only the destination has.
    extra: Sorter<Entry>,
    /// Downloads in whose way a file or a folder stands, which may be among the extra.
    blocked: Sorter<Entry>,
    /// Broken links of the source. Whatever the destination has below one shows that it was a folder.
    doubts: Vec<(String, Error)>,
}

pub(in crate::bulk) fn sync(folders: &Folders, rules: SyncRules, queue: &mut Queue) -> Result<()> {
    let source = match &folders.source {
        Place::Path(folder) => folders.walk_source(folder)?,
        Place::S3(folder) => list_source(folders, folder, queue)?,
    };
    let landings = folders.landings()?;
    let destination: Scan = match &folders.destination {
        Place::Path(folder) if folders.settings.dry_run && !folder.exists() => Box::new(std::iter::empty()),
        Place::Path(folder) => Box::new(Walk::start(folder, &folders.scope.filter)?),
        Place::S3(folder) => {
            folders.filtered(Listing::start(&folders.settings.destination(), folder, false, &queue.liveness).sorted()?)
        }
    };
    let mut merge =
        Merge { folders, rules, queue, landings, extra: Sorter::new(), blocked: Sorter::new(), doubts: Vec::new() };
    merge.walk(source, destination)?;
    merge.conclude()
}

fn list_source<'a>(folders: &'a Folders, folder: &Location, queue: &Queue) -> Result<Scan<'a>> {
    let mut entries = Listing::start(&folders.source_side(), folder, false, &queue.liveness).sorted()?.peekable();
    if entries.peek().is_none() && !folder.key().is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "there is nothing under it").during("SYNC from", folder));
    }
    if folders.destination.location().is_some() {
        return Ok(folders.filtered(entries));
    }
    // Leaving the markers out moves empty keys behind others.
    let mut sorter = Sorter::new();
    without_bare_markers(entries).try_for_each(|entry| sorter.push(entry?))?;
    Ok(folders.filtered(sorter.finish()?))
}

impl Merge<'_> {
    fn walk(&mut self, source: Scan, mut destination: Scan) -> Result<()> {
        let mut theirs = self.next_of(&mut destination)?;
        for found in source {
            self.queue.liveness.check()?;
            let found = match found? {
                Found::Doubtful(folder, error) if self.rules.delete => {
                    let reached = theirs.as_ref().map(|theirs| &theirs.name);
                    self.doubts
                        .retain(|(folder, _)| reached.is_some_and(|name| name < folder || name.starts_with(folder)));
                    self.doubts.push((folder, error));
                    continue;
                }
                found => found,
            };
            let Some(ours) = self.folders.sift(found, self.queue)?.filter(|entry| !entry.is_marker()) else {
                continue;
            };
            while let Some(extra) = theirs.take_if(|theirs| theirs.name < ours.name) {
                self.note_extra(extra)?;
                theirs = self.next_of(&mut destination)?;
            }
            let matching = theirs.take_if(|theirs| theirs.name == ours.name);
            if matching.is_some() {
                theirs = self.next_of(&mut destination)?;
            }
            self.settle(ours, matching)?;
        }
        while let Some(extra) = theirs.filter(|_| self.rules.delete) {
            self.note_extra(extra)?;
            theirs = self.next_of(&mut destination)?;
        }
        Ok(())
    }

    fn next_of(&mut self, destination: &mut Scan) -> Result<Option<Entry>> {
        for found in destination {
            self.queue.liveness.check()?;
            match found? {
                Found::Entry(entry) if !entry.is_marker() => return Ok(Some(entry)),
                // It matters only if something in it might be extra. Downloads into it fail by themselves.
                Found::Unreadable(name, error) if self.rules.delete => {
                    self.queue.fail(Failure::new(error, None, self.folders.destination.join(&name).ok()))?;
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn note_extra(&mut self, entry: Entry) -> Result<()> {
        if let Some(at) = self.doubts.iter().position(|(folder, _)| entry.name.starts_with(folder)) {
            let (folder, error) = self.doubts.swap_remove(at);
            self.queue.fail(Failure::new(error, self.folders.source.join(&folder).ok(), None))?;
        }
        let is_ours = self.rules.delete && entry.link != Link::Above && (self.folders.scope.owns)(&entry.name);
        if is_ours { self.extra.push(entry) } else { Ok(()) }
    }

    fn settle(&mut self, ours: Entry, theirs: Option<Entry>) -> Result<()> {
        let Folders { source, destination, settings, scope, .. } = self.folders;
        if !(scope.owns)(&ours.name) {
            self.landings.iter_mut().for_each(|landings| landings.pass_over(&ours.name));
            return Ok(());
        }
        let verdict = match &theirs {
            Some(_) if settings.no_overwrite => Verdict::Keep,
            Some(theirs) => self.rules.comparison.judge(&ours, theirs, (source, destination)),
            None => Verdict::Transfer(None),
        };
        match (verdict, &mut self.landings) {
            (Verdict::Transfer(recheck), _) => return self.transfer(ours, recheck, self.rules.delete),
            // What the link leads to is this key's file, and so is not extra.
            (Verdict::Keep, Some(landings)) if theirs.is_some_and(|theirs| theirs.link != Link::No) => {
                let _ = landings.place_file(&ours.name);
            }
            (Verdict::Keep, _) => {}
        }
        self.queue.summary.lock().unchanged += 1;
        Ok(())
    }

    fn transfer(&mut self, entry: Entry, recheck: Option<Recheck>, may_wait: bool) -> Result<()> {
        match self.folders.transfer(&entry, recheck, self.landings.as_mut(), self.queue)? {
            Err(why) if may_wait && matches!(why.kind(), IsADirectory | NotADirectory) => self.blocked.push(entry),
            placed => placed.or_else(|why| self.folders.skip(&entry.name, why, self.queue)),
        }
    }

    fn conclude(mut self) -> Result<()> {
        let [extra, blocked] = [&mut self.extra, &mut self.blocked].map(|held| std::mem::replace(held, Sorter::new()));
        if extra.is_empty() && blocked.is_empty() {
            return Ok(());
        }
        let (may_delete, destination) = (self.queue.drain()?, &self.folders.destination);
        match (destination, &self.landings) {
            _ if extra.is_empty() => {}
            _ if !may_delete => {
                let error = Error::new(
                    ErrorKind::Cancelled,
                    format!("nothing is deleted from {destination}, since something failed"),
                );
                self.queue.fail(Failure::new(error, None, Some(destination.clone())))?;
            }
            (Place::S3(folder), _) => delete_objects(self.queue, folder, extra.finish()?)?,
            (Place::Path(folder), Some(landings)) => delete_files(self.queue, folder, landings, extra.finish()?)?,
            (Place::Path(_), None) => unreachable!("a local destination has landings"),
        }
        self.queue.drain()?;
        self.landings = self.folders.landings()?.map(|landings| landings.assuming_room(may_delete));
        for entry in blocked.finish()? {
            let entry = entry?;
            if let (Place::Path(folder), true) = (destination, may_delete && !self.folders.settings.dry_run) {
                let _ = remove_empty_folders(&folder.join(&entry.name));
            }
            self.transfer(entry, None, false)?;
        }
        Ok(())
    }
}
