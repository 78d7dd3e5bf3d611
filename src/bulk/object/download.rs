//! From an object to a file.

use super::content;
use super::ends::{Ends, Recheck, remove_object};
use crate::bulk::record::{Operation, Record, cannot};
use crate::bulk::settings::{Settings, Side};
use crate::data::PartialFile;
use crate::{ErrorKind, Location, ObjectInfo, Result, Saved};
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

pub(super) async fn run(settings: &Settings, ends: &Ends, from: &Location, to: &Path) -> Result<Record> {
    let (side, path) = (settings.source(false), to.to_owned());
    // A download that has begun is finished, since only that removes what it keeps.
    let resumes = ends.may_be_whole(settings) && !settings.unblock(move || Ok(PartialFile::exists(&path))).await?;
    let recheck = if resumes { Some(Recheck::ElseTransfer) } else { ends.recheck };
    let is_taken = (settings.no_overwrite || recheck.is_some()) && exists(settings, to).await?;
    let mut whole = None;
    if let Some(recheck) = recheck.filter(|_| is_taken) {
        let info = ends.describe(&side, from).await?;
        whole = recheck.keeps(content::of_file(settings, to, &info).await?).then_some(info);
    }
    let (record, info) = match whole {
        Some(info) => (ends.record(Operation::Keep, settings), info),
        None if settings.no_overwrite && is_taken => return Ok(ends.record(Operation::Keep, settings)),
        None if settings.dry_run => {
            let size = if ends.size.is_some() { ends.size } else { ends.describe(&side, from).await?.size() };
            return Ok(ends.forecast(Operation::Download, settings, size));
        }
        None => match save_making_folders(settings, ends, &side, from, to).await {
            Ok(saved) => {
                let (record, info) = (ends.record(Operation::Download, settings), saved.info());
                (record.done(info.etag(), info.version_id(), saved.report()), info.clone())
            }
            Err(error)
                if settings.no_overwrite && (error.kind(), error.status()) == (ErrorKind::PreconditionFailed, None) =>
            {
                return Ok(ends.record(Operation::Keep, settings));
            }
            Err(error) => return Err(error),
        },
    };
    // A download has given the file the header's time already.
    let time = time_of(ends, &info).filter(|&time| match record.operation {
        Operation::Keep => resumes && !settings.dry_run && !settings.no_overwrite,
        _ => Some(time) != info.last_modified(),
    });
    if let Some(time) = time {
        let path = to.to_owned();
        settings.unblock(move || Ok(File::open(path).and_then(|file| file.set_modified(time)).is_ok())).await?;
    }
    if settings.remove_source && !settings.dry_run {
        let path = to.to_owned();
        settings.unblock(move || sync_with_folders(&path)).await?;
        remove_object(&side, &info).await?;
    }
    Ok(Record { moved: settings.remove_source, ..record })
}

/// The next sync compares with the listing's time, which on rclone's server is later than the header's. An object that
/// was replaced since the listing has a later one in its header.
fn time_of(ends: &Ends, object: &ObjectInfo) -> Option<SystemTime> {
    let listed = ends.modified.and_then(|time| u64::try_from(time).ok()).map(Duration::from_nanos);
    object.last_modified().max(listed.map(|time| SystemTime::UNIX_EPOCH + Duration::from_secs(time.as_secs())))
}

async fn exists(settings: &Settings, path: &Path) -> Result<bool> {
    let path = path.to_owned();
    settings.unblock(move || Ok(path.symlink_metadata().is_ok())).await
}

/// A mistyped key should leave no folders behind. The engine turns to the file only once the server has said yes.
async fn save_making_folders(
    settings: &Settings,
    ends: &Ends,
    side: &Side,
    from: &Location,
    to: &Path,
) -> Result<Saved> {
    let save = || {
        let mut get = ends.get(side, from).object_time();
        get = if settings.resume { get.resume() } else { get };
        (if settings.no_overwrite { get.create_new() } else { get }).to_file(to)
    };
    match (save().await, to.parent().filter(|folder| !folder.as_os_str().is_empty())) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::Io && !exists(settings, folder).await? => {
            if settings.resume {
                ends.describe(side, from).await?;
            }
            let path = folder.to_owned();
            settings.unblock(move || fs::create_dir_all(&path).map_err(|why| cannot("make", &path, why))).await?;
            save().await
        }
        (outcome, _) => outcome,
    }
}

/// The folders above the file may be as new as it is. Those that cannot be read or synced are not ours.
fn sync_with_folders(file: &Path) -> Result<()> {
    let sync = |path: &Path| File::open(path)?.sync_all();
    sync(file).map_err(|why| cannot("sync", file, why))?;
    let resolved = fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
    let _ = resolved.ancestors().skip(1).try_for_each(sync);
    Ok(())
}
