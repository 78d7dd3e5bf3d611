//! `cp -r`. A listing or a walk is read only as fast as copies end, so memory does not grow with their number.

use super::copier::{Copied, Copier};
use super::folder::{Folder, Landing};
use super::markers::without_bare_markers;
use crate::failure::{Failure, Outcome};
use crate::{hopeless, pattern, prefix};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use objring::{ErrorKind, ListEntry, Location};
use objring_runtime::staged::is_temporary_name;
use std::fmt::Display;
use std::future::ready;
use std::path::Path;
use std::pin::pin;
use std::{fs, io};
use walkdir::{DirEntry, WalkDir};

/// Copies that wait beyond the client's window, so that it never runs dry.
const COPIES_WAITING: usize = 64;

pub async fn download(copier: Copier<'_>, from: &Location, to: &Path) -> Outcome {
    let Some(entries) = list(copier, from).await? else { return Ok(()) };
    let mut folder =
        Folder::create(to).map_err(|error| Failure::failed(format!("cannot make {}: {error}", to.display())))?;
    // Keys are placed here, one at a time and in order. Only the downloads overlap.
    let placed = without_bare_markers(entries).map(|entry| {
        let entry = entry?;
        let key = &entry.key()[from.key().len()..];
        let landing = match prefix::is_folder(entry.location()) && entry.size() == 0 {
            _ if !copier.shard.owns(key.as_bytes()) => {
                folder.pass_over(key);
                Ok(None)
            }
            true => folder.place_marker(key).map(|()| None),
            false => folder.place_file(key).map(Some),
        };
        let landing = landing.map_err(|why| match hopeless::is_no_room(&why) {
            true => Failure::NoRoom(format!("cannot write in {}: {why}", to.display())),
            false => skipped(entry.location(), why),
        })?;
        Ok(landing.map(|landing| (entry, landing)))
    });
    let files = placed.filter_map(async |placed: Outcome<_>| placed.transpose());
    copy_all(copier, files, async |(entry, landing): (ListEntry, Landing)| {
        check_rivals(copier, from, entry.location(), &landing.rivals).await?;
        copier.session.progress.expect(entry.size());
        copier.download(entry.location(), &landing.file, &to.join(&entry.key()[from.key().len()..])).await
    })
    .await
}

async fn check_rivals(copier: Copier<'_>, from: &Location, object: &Location, rivals: &[String]) -> Outcome {
    for rival in rivals.iter().filter_map(|key| prefix::join(from, key).ok()) {
        match copier.session.client.head(&rival).await {
            Ok(_) => return Err(skipped(object, format_args!("a link leads it to the same file as {rival}"))),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(skipped(object, error)),
        }
    }
    Ok(())
}

pub async fn upload(copier: Copier<'_>, from: &Path, to: &Location) -> Outcome {
    let source = fs::metadata(from).map_err(|error| cannot_read(from, error))?;
    if !source.is_dir() {
        return Err(Failure::usage(format!("{} is not a folder: copy it without -r", from.display())));
    }
    let walk = WalkDir::new(from).follow_links(true).into_iter().map(|entry| entry.map_err(walk_failure));
    let is_own =
        |file: &Path| copier.shard.owns(file.strip_prefix(from).unwrap_or(file).as_os_str().as_encoded_bytes());
    // Every rank reports a folder that it cannot read, since some of its own files may be there.
    let files =
        walk.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir() || !is_own(entry.path())));
    let files = files.filter(|entry| {
        let partial = entry.as_ref().ok().filter(|entry| is_temporary_name(entry.file_name()));
        let mention = |entry: &&DirEntry| {
            copier.session.note(format_args!("left out {}: it is an unfinished download", entry.path().display()));
        };
        partial.inspect(mention).is_none()
    });
    copy_all(copier, stream::iter(files), async |entry: DirEntry| {
        let (file, shown) = (entry.path(), entry.path().display());
        if !entry.file_type().is_file() {
            return Err(skipped(shown, "it is not a regular file"));
        }
        let key = file.strip_prefix(from).ok().and_then(Path::to_str);
        let key = key.ok_or_else(|| skipped(&shown, "its name is not UTF-8, as a key must be"))?;
        let object = prefix::join(to, key).map_err(|error| skipped(&shown, error))?;
        if copier.session.progress.is_shown() {
            copier.session.progress.expect(entry.metadata().map_err(walk_failure)?.len());
        }
        copier.upload(file, &object).await
    })
    .await
}

pub async fn copy(copier: Copier<'_>, from: &Location, to: &Location) -> Outcome {
    // A copy in place adds no key, and is the way to change the storage class or metadata of a whole folder.
    let in_place = from == to;
    if !in_place && prefix::contains(from, to) {
        return Err(Failure::usage(format!("cannot copy {from} into {to}, which is inside it")));
    }
    let Some(entries) = list(copier, from).await? else { return Ok(()) };
    // The source's own marker has no counterpart at the top of a bucket.
    let entries = entries.try_filter(|entry| ready(entry.location() != from || !to.key().is_empty()));
    let entries = entries.try_filter(|entry| ready(copier.shard.owns(&entry.key().as_bytes()[from.key().len()..])));
    copy_all(copier, entries, async |entry: ListEntry| {
        let object = entry.location();
        let copy = prefix::join(to, &entry.key()[from.key().len()..]).map_err(|error| skipped(object, error))?;
        if !in_place && prefix::contains(from, &copy) {
            return Err(skipped(object, format_args!("its copy {copy} would be inside the source")));
        }
        copier.session.progress.expect(entry.size());
        copier.copy(object, &copy).await
    })
    .await
}

/// The objects in a folder, or `None` if it has none. Nothing is made for a listing that fails at once.
async fn list(copier: Copier<'_>, folder: &Location) -> Outcome<Option<impl Stream<Item = Outcome<ListEntry>>>> {
    let mut entries = copier.session.client.list(folder).stream();
    let Some(first) = entries.next().await.transpose()? else {
        copier.session.note(format_args!("there is nothing under {folder}{}", pattern::hint(folder)));
        return Ok(None);
    };
    Ok(Some(stream::iter([Ok(first)]).chain(entries).err_into()))
}

async fn copy_all<T>(
    copier: Copier<'_>,
    items: impl Stream<Item = Outcome<T>>,
    copy_one: impl AsyncFn(T) -> Outcome<Copied>,
) -> Outcome {
    let width = copier.session.client.snapshot().window_limit + COPIES_WAITING;
    let mut results = pin!(items.map(async |item| copy_one(item?).await).buffer_unordered(width));
    while let Some(result) = results.next().await {
        match result {
            Ok(copied) => copier.announce(copied).await?,
            Err(failure) => copier.session.carry_on_after(failure).await?,
        }
    }
    Ok(())
}

fn skipped(what: impl Display, why: impl Display) -> Failure {
    Failure::failed(format!("skipped {what}: {why}"))
}

fn cannot_read(path: &Path, error: io::Error) -> Failure {
    Failure::failed(format!("cannot read {}: {error}", path.display()))
}

fn walk_failure(error: walkdir::Error) -> Failure {
    match (error.path(), error.loop_ancestor(), error.io_error()) {
        (Some(link), Some(above), _) => skipped(link.display(), format_args!("it loops back to {}", above.display())),
        (Some(path), _, Some(cause)) => skipped(path.display(), cause),
        _ => Failure::failed(error.to_string()),
    }
}
