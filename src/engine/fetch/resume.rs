//! Downloads into a file that is kept when they fail, and goes on from what an earlier run left there.

use super::open::Download;
use super::state::Fetch;
use crate::data::{DAMAGED, FileSink, Found, LocalFile, Missing, PartialFile, RecordingSink};
use crate::engine::Call;
use crate::engine::scheduler::Holder;
use crate::{ErrorKind, Result};
use objring_runtime::staged::Publishing;
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Which bytes of which version the file is to hold. The order of the fields is part of the format.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Subject {
    endpoint: String,
    bucket: String,
    key: String,
    version: Option<String>,
    etag: Option<String>,
    size: Option<u64>,
    last_modified: Option<String>,
    range: Range<u64>,
}

/// The download must be resumable. The inner result is that of giving the file its name.
pub(super) async fn through_a_partial_file(
    download: &mut Download,
    path: &Arc<Path>,
    how: Publishing,
) -> Result<io::Result<()>> {
    let (call, subject) = (download.call(), Subject::of(download));
    let (len, algorithm) = (subject.len(), download.expected.map(|expected| expected.algorithm()));
    call.expect_bytes(len);
    let preparing = async {
        let (mut partial, found) = PartialFile::claim::<Subject>(path).await?;
        let missing = match found {
            Found::Nothing => None,
            Found::Damaged => start_over(&call, DAMAGED),
            Found::Sound { subject: earlier, .. } if earlier != subject => start_over(&call, subject.change(&earlier)),
            Found::Sound { entries, has_lost_entries, .. } if entries.is_empty() => {
                has_lost_entries.then(|| start_over(&call, DAMAGED)).flatten()
            }
            Found::Sound { entries, .. } => match partial.check(entries, subject.range.clone(), algorithm).await? {
                Missing { kept_bytes: 0, .. } => start_over(&call, "the bytes of the earlier run are not on the disk"),
                missing => Some(missing),
            },
        };
        if missing.is_none() {
            partial.begin(&subject, len).await?;
        }
        Result::<_>::Ok((partial, missing))
    };
    let (mut partial, missing) = download.reader.idle_while(call.trace.timed(|time| &mut time.disk, preparing)).await?;
    match fill(download, &mut partial, path, &subject, missing).await {
        Ok(()) => call.trace.timed(|time| &mut time.disk, partial.publish(len, how)).await,
        Err(error) => {
            // Nothing tells which of its pieces is the wrong one.
            if error.kind() == ErrorKind::ChecksumMismatch {
                partial.discard().await;
            }
            Err(error)
        }
    }
}

/// Removes what an earlier run left, for a download that cannot be resumed.
pub(super) async fn give_up(download: &mut Download, path: &Arc<Path>) -> Result<()> {
    let (partial, _) = download.reader.idle_while(PartialFile::claim::<Subject>(path)).await?;
    start_over(&download.call(), "the object has no ETag or no size to tell its versions apart");
    partial.discard().await;
    Ok(())
}

async fn fill(
    download: &mut Download,
    partial: &mut PartialFile,
    path: &Arc<Path>,
    subject: &Subject,
    missing: Option<Missing>,
) -> Result<()> {
    let (call, bytes) = (download.call(), &subject.range);
    let file = LocalFile::new(partial.file().clone(), call.tenant.tuning.direct_io);
    let new_sink = || FileSink::new(file.clone(), Arc::clone(path), bytes.start, Some(bytes.end));
    let recording = |sink: &FileSink, partial: &PartialFile| {
        RecordingSink::new(sink.clone(), partial.journal.clone(), bytes, call.tenant.requests_max + 1)
    };
    if let Some(missing) = missing {
        let sink = new_sink();
        let reason = match fill_gaps(download, recording(&sink, partial), subject, missing).await {
            Ok(()) => return sink.complete().await,
            Err(error) if error.kind() == ErrorKind::ChecksumMismatch => {
                "with the bytes of the earlier run, the file did not match the object's checksum"
            }
            Err(_) if download.reader.version.ranges_ignored.load(Relaxed) => "the server ignores ranges",
            Err(error) => return Err(error),
        };
        start_over(&call, reason);
        download.reader.release();
        download.reader.unranged |= download.reader.version.ranges_ignored.load(Relaxed);
        download.rewind(bytes.start, Some(bytes.end));
        partial.journal.begin(subject).await?;
    }
    let sink = new_sink();
    download.run(recording(&sink, partial)).await?;
    sink.complete().await
}

async fn fill_gaps(
    download: &mut Download,
    mut sink: RecordingSink,
    subject: &Subject,
    missing: Missing,
) -> Result<()> {
    let (call, kept_bytes, mut checksum) = (download.call(), missing.kept_bytes, missing.checksum);
    call.set_progress(kept_bytes);
    download.reader.release();
    download.reader.checksum = download.new_checksum();
    if let Some(fetch) = Fetch::of_missing(missing, subject.range.end, call.tenant.tuning.part_size) {
        checksum = download.fetch_in_parts(&mut sink, Holder::new(), fetch).await?;
    }
    download.verify(subject.len(), checksum).await?;
    download.conclude(subject.len() - kept_bytes);
    call.trace.update(|report| report.resumed_bytes = kept_bytes);
    Ok(())
}

/// Notes why nothing is kept.
fn start_over(call: &Call, reason: &'static str) -> Option<Missing> {
    call.trace.update(|report| report.restart_reason = Some(reason));
    call.set_progress(0);
    None
}

impl Subject {
    fn of(download: &Download) -> Subject {
        let (call, reader) = (download.call(), &download.reader);
        let identity = &reader.version.identity;
        Subject {
            endpoint: call.tenant.sender.endpoint().name(),
            bucket: call.location.bucket().to_owned(),
            key: call.location.key().to_owned(),
            version: identity.version_id.clone(),
            etag: identity.etag.clone(),
            size: identity.size,
            last_modified: download.info.header("last-modified").map(str::to_owned),
            range: reader.position..reader.end.expect("a resumable download has one"),
        }
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn change(&self, earlier: &Subject) -> &'static str {
        if (&self.endpoint, &self.bucket, &self.key) != (&earlier.endpoint, &earlier.bucket, &earlier.key) {
            "the earlier run was for another object"
        } else if (&self.etag, self.size) == (&earlier.etag, earlier.size) && self.range != earlier.range {
            "the earlier run was for another range"
        } else {
            "the object has changed"
        }
    }
}
