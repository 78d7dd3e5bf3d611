//! Uploads a file in parts that stay on the server when it fails, and goes on from those of an earlier run.
//!
//! The whole file is read each time. A part is left out only if its CRC is that of the part which the server took.

use super::part_reader::PartReader;
use super::send::send_part;
use crate::data::{DAMAGED, FileSource, Found, Journal, Part, StateFolder};
use crate::engine::multipart::state::send_parts;
use crate::engine::multipart::{OpenUpload, complete, complete_again};
use crate::engine::pipeline::Pipeline;
use crate::engine::request::{Attempts, lost_a_race};
use crate::engine::{Call, probe};
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{Upload, UploadedPart};
use crate::protocol::s3::put::{Integrity, Stored};
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use objring_runtime::unblock;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const FILE_CHANGED: &str = "the file has changed";
const UPLOAD_GONE: &str = "the server no longer has the upload or its parts";

/// The order of the fields, here and below, is part of the format.
#[derive(Serialize, Deserialize)]
struct Subject {
    upload_id: String,
    /// Whether the server agreed to them.
    checksums: bool,
    file: FileStamp,
    options: Options,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct FileStamp {
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Options {
    part_size: u64,
    checksums: bool,
    /// The headers themselves may hold an encryption key.
    headers_sha256: String,
}

#[derive(Serialize, Deserialize)]
struct SentPart {
    number: u32,
    etag: String,
    crc64nvme: u64,
    /// Whether the request carried that CRC.
    summed: bool,
}

/// One try at an open upload.
struct Run<'a> {
    call: &'a Arc<Call>,
    journal: &'a Journal,
    upload: Arc<Upload>,
    kept: BTreeMap<u32, SentPart>,
}

enum Ending {
    Stored(Stored),
    /// The upload can never be completed, but a new one might be.
    Lost(&'static str, Error),
    /// Neither this upload nor a new one.
    Refused(Error),
}

/// Gives `None` for a file of one part, which needs no state and is left to the caller.
pub(super) async fn upload(
    call: &Arc<Call>,
    headers: &Headers,
    file: &mut FileSource,
    stated: Option<Checksum>,
    folder: &StateFolder,
) -> Result<Option<Stored>> {
    let stamp = FileStamp::of(file).filter(|stamp| stamp.size > file.part_size);
    let (folder, path, to, needed) = (folder.clone(), Arc::clone(file.path()), call.location.clone(), stamp.is_some());
    let endpoint = call.tenant.sender.endpoint().name();
    let Some(state) = unblock(move || folder.find(&path, &endpoint, &to, needed)).await?? else { return Ok(None) };
    let (mut journal, found) = Journal::claim::<Subject, SentPart>(state).await?;
    let options = Options::of(call, headers, file);
    file.with_checksums |= needed;
    match found {
        Found::Nothing => {}
        // With an empty id, a server could take the abort for a plain DELETE of the object.
        Found::Sound { subject, entries, has_lost_entries } if !subject.upload_id.is_empty() => {
            let integrity = Integrity { checksum: subject.checksums, ..call.tenant.tuning.integrity };
            let (location, id) = (call.location.clone(), subject.upload_id);
            let upload = Arc::new(Upload { location, id, headers: headers.clone(), integrity });
            let reason = if FileStamp::of(file) != Some(subject.file) {
                FILE_CHANGED
            } else if options != subject.options {
                "the options of the upload have changed"
            } else {
                if entries.is_empty() && has_lost_entries {
                    start_over(call, DAMAGED);
                }
                let kept = entries.into_iter().map(|part| (part.number, part)).collect();
                match (Run { call, journal: &journal, upload: Arc::clone(&upload), kept }).send(file, stated).await? {
                    Ending::Lost(reason, _) => reason,
                    ending => return conclude(call, journal, upload, ending).await.map(Some),
                }
            };
            abort(call, upload).await;
            start_over(call, reason);
            file.rewind();
        }
        _ => start_over(call, DAMAGED),
    }
    let opened = match stamp {
        Some(stamp) => open(call, headers, &mut journal, stamp, options).await.map(Some),
        None => Ok(None),
    };
    let Ok(Some(upload)) = opened else {
        journal.remove().await;
        return opened.map(|_| None);
    };
    let run = Run { call, journal: &journal, upload: Arc::clone(&upload), kept: BTreeMap::new() };
    let ending = run.send(file, stated).await?;
    conclude(call, journal, upload, ending).await.map(Some)
}

/// Until the journal has its id, the upload is aborted as any other is.
async fn open(
    call: &Arc<Call>,
    headers: &Headers,
    journal: &mut Journal,
    file: FileStamp,
    options: Options,
) -> Result<Arc<Upload>> {
    let open = OpenUpload::create(call, headers.clone(), call.tenant.tuning.integrity).await?;
    let upload = Arc::clone(open.upload());
    journal
        .begin(&Subject { upload_id: upload.id.clone(), checksums: upload.integrity.checksum, file, options })
        .await?;
    open.leave_open();
    Ok(upload)
}

async fn conclude(call: &Arc<Call>, journal: Journal, upload: Arc<Upload>, ending: Ending) -> Result<Stored> {
    let outcome = match ending {
        Ending::Stored(stored) => {
            call.trace.update(|report| report.verified = stored.confirmed.map(|checksum| checksum.algorithm()));
            Ok(stored)
        }
        Ending::Lost(_, error) | Ending::Refused(error) => {
            abort(call, upload).await;
            // The caller tries again after a race.
            start_over(call, "the upload met another write of the object");
            Err(error)
        }
    };
    journal.remove().await;
    outcome
}

/// A failure is logged, and holds up nothing.
async fn abort(call: &Call, upload: Arc<Upload>) {
    let _ = OpenUpload::adopt(call, upload).abort().await;
}

fn start_over(call: &Call, reason: &'static str) {
    call.trace.update(|report| (report.restart_reason, report.bytes, report.resumed_bytes) = (Some(reason), 0, 0));
    call.set_progress(0);
}

impl Run<'_> {
    /// After an error, the upload is still good for another run.
    async fn send(self, file: &mut FileSource, stated: Option<Checksum>) -> Result<Ending> {
        let Run { call, upload, .. } = &self;
        let differs = Cell::new(false);
        let parts = match self.send_missing(PartReader::new(call, file, stated), &differs).await {
            Ok(parts) => parts,
            Err(error) if differs.get() => return Ok(Ending::Lost(FILE_CHANGED, error)),
            Err(error) if is_gone(&error) => return Ok(Ending::Lost(UPLOAD_GONE, error)),
            Err(error) => return Err(error),
        };
        let completed = match parts.iter().all(|part| self.kept.contains_key(&part.number)) {
            true => complete_again(call, upload, parts).await,
            false => complete(call, upload, parts).await.map(Some),
        };
        match completed {
            Ok(Some(stored)) => Ok(Ending::Stored(stored)),
            Ok(None) => {
                let reason = "the object of the earlier run has been replaced or removed";
                Ok(Ending::Lost(reason, Error::new(ErrorKind::ObjectChanged, reason)))
            }
            Err(error) if call.in_doubt.load(Relaxed) => Err(error),
            Err(error) if is_gone(&error) => Ok(Ending::Lost(UPLOAD_GONE, error)),
            Err(error) if error.kind() == ErrorKind::ChecksumMismatch => Ok(Ending::Lost(
                "with the parts of the earlier run, the object did not match the file's checksum",
                error,
            )),
            Err(error) if error.kind() == ErrorKind::PreconditionFailed || lost_a_race(&error) => {
                Ok(Ending::Refused(error))
            }
            Err(error) => Err(error),
        }
    }

    /// Sets `differs` if a kept part is not what the file has now, although its stamp is the same.
    async fn send_missing(
        &self,
        mut reader: PartReader<'_, FileSource>,
        differs: &Cell<bool>,
    ) -> Result<Vec<UploadedPart>> {
        let Run { call, journal, upload, kept } = self;
        let (running_max, mut number) = (reader.running_max(call), 0);
        let next = async || {
            let part = reader.next(call, &upload.headers).await?;
            let (crc, is_last) = (part.payload.known_crc().expect("the file is read with checksums"), part.last);
            number += 1;
            match kept.get(&number) {
                Some(sent) if sent.crc64nvme == crc.value() => {}
                Some(_) => {
                    differs.set(true);
                    return Err(Error::new(ErrorKind::ObjectChanged, FILE_CHANGED));
                }
                None => probe::probe_crc(call, &call.capabilities(), &upload.headers, part.payload.len()).await,
            }
            Ok(((part, crc), is_last))
        };
        #[expect(clippy::async_yields_async, reason = "the pipeline awaits the part")]
        let launch = async |number, (Part { payload, held, .. }, crc): (Part, Checksum), permit| {
            if let Some(sent) = kept.get(&number) {
                let (etag, len, checksum) = (sent.etag.clone(), payload.len(), sent.summed.then_some(crc));
                call.trace.update(|report| report.resumed_bytes += len);
                call.add_progress(len);
                return std::future::ready(Ok(UploadedPart { number, etag, len, checksum })).boxed_local();
            }
            let (upload, journal) = (Arc::clone(upload), Journal::clone(journal));
            let spawning = call.spawn_part(false, async move |call, path| {
                let part = send_part(Attempts::of_part(&call, permit, path), upload, number, payload).await?;
                drop(held);
                let (etag, summed) = (part.etag.clone(), part.checksum.is_some());
                journal.record(&SentPart { number, etag, crc64nvme: crc.value(), summed }).await.map(|()| part)
            });
            let task = spawning.await;
            async { task.await? }.boxed_local()
        };
        send_parts(Pipeline::new(&call.tenant.share, call.priority, &call.trace), running_max, next, launch).await
    }
}

fn is_gone(error: &Error) -> bool {
    (error.kind() == ErrorKind::NotFound && error.code() != Some("NoSuchBucket")) || error.code() == Some("InvalidPart")
}

impl FileStamp {
    fn of(file: &FileSource) -> Option<FileStamp> {
        file.len().zip(file.times()).map(|(size, [modified, changed])| FileStamp { size, modified, changed })
    }
}

impl Options {
    fn of(call: &Call, headers: &Headers, file: &FileSource) -> Options {
        let mut lines: Vec<String> = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        lines.sort();
        let headers_sha256 = hex::encode(Sha256::digest(lines.concat()));
        Options { part_size: file.part_size, checksums: call.tenant.tuning.integrity.checksum, headers_sha256 }
    }
}
