//! From a file to an object.

use super::content;
use super::ends::{Ends, Recheck, changed_meanwhile, existing, has_attributes};
use crate::bulk::record::{Operation, Record, cannot};
use crate::bulk::settings::{Settings, endpoint_of, with_headers};
use crate::data::StateFolder;
use crate::protocol::s3::headers::Headers;
use crate::{ErrorKind, Location, Put, Result};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub(super) async fn run(settings: &Settings, ends: &Ends, from: &Path, to: &Location) -> Result<Record> {
    let is_move = settings.remove_source && !ends.is_behind_link;
    let before = match is_move || (settings.dry_run && ends.size.is_none()) {
        true => {
            let path = from.to_owned();
            Some(settings.unblock(move || fs::metadata(&path).map_err(|why| cannot("read", &path, why))).await?)
        }
        false => None,
    };
    let (headers, resumes) = (headers_of(settings, from), ends.may_be_whole(settings));
    let recheck = match resumes && !has_state(settings, from, to).await? {
        true => Some(Recheck::ElseTransfer),
        false => ends.recheck,
    };
    let found = if settings.no_overwrite || recheck.is_some() { existing(settings, to).await? } else { None };
    let is_there = match (&found, recheck) {
        (Some(found), _) if resumes && !has_attributes(found, &headers) => false,
        (Some(found), Some(recheck)) => recheck.keeps(content::of_file(settings, from, found).await?),
        _ => false,
    };
    let record = match found {
        _ if is_there => ends.record(Operation::Keep, settings),
        Some(_) if settings.no_overwrite => return Ok(ends.record(Operation::Keep, settings)),
        _ if settings.dry_run => {
            return Ok(ends.forecast(Operation::Upload, settings, ends.size.or(before.map(|file| file.len()))));
        }
        _ => match put(settings, from, to, &headers).await {
            Ok(written) => {
                ends.record(Operation::Upload, settings).done(written.etag(), written.version_id(), written.report())
            }
            Err(error) if settings.no_overwrite && error.kind() == ErrorKind::PreconditionFailed => {
                return Ok(ends.record(Operation::Keep, settings));
            }
            Err(error) => return Err(error),
        },
    };
    if let Some(before) = before.filter(|_| is_move && !settings.dry_run) {
        let path = from.to_owned();
        settings.unblock(move || remove_if_unchanged(&path, &before)).await?;
    }
    Ok(Record { moved: is_move, ..record })
}

fn headers_of(settings: &Settings, file: &Path) -> Headers {
    let mut headers = settings.headers.clone();
    if settings.guess_content_type && headers.get("content-type").is_none() {
        mime_guess::from_path(file).first_raw().inspect(|guessed| headers.set("content-type", *guessed));
    }
    headers
}

/// An upload that has begun is finished, since only that removes its state and its parts.
async fn has_state(settings: &Settings, from: &Path, to: &Location) -> Result<bool> {
    let (endpoint, from, to) = (endpoint_of(&settings.client, to), from.to_owned(), to.clone());
    settings.unblock(move || Ok(StateFolder::from_env().find(&from, &endpoint, &to, false)?.is_some())).await
}

fn put(settings: &Settings, from: &Path, to: &Location, headers: &Headers) -> Put {
    let mut put = with_headers(settings.client.put_file(to, from), headers, Put::header);
    put = if settings.no_overwrite { put.if_none_match("*") } else { put };
    if settings.resume { put.resume() } else { put }
}

fn remove_if_unchanged(path: &Path, before: &Metadata) -> Result<()> {
    let now = fs::metadata(path).map_err(|why| cannot("remove", path, why))?;
    let contents = |file: &Metadata| (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    let changed = |file: &Metadata| (file.ctime(), file.ctime_nsec());
    // Moving another of its hard links moves the time of change too.
    if contents(&now) != contents(before) || (changed(&now) != changed(before) && before.nlink() == 1) {
        return Err(changed_meanwhile(path.display()));
    }
    fs::remove_file(path).map_err(|why| cannot("remove", path, why))
}
