//! Joins the parts of an upload into its object.

use super::tags;
use crate::endpoint::capabilities::Write;
use crate::engine::connection::Failure;
use crate::engine::request::{self, Attempts, lost_a_race};
use crate::engine::{Call, probe};
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::get::same_etag;
use crate::protocol::s3::multipart::{self, Upload, UploadedPart};
use crate::protocol::s3::put::Stored;
use crate::{ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Runs a whole multipart `upload`, and again if its completion loses a race, which spoils the parts for good.
pub(crate) async fn starting_over(call: &Arc<Call>, mut upload: impl AsyncFnMut() -> Result<Stored>) -> Result<Stored> {
    let mut rounds = Attempts::new(call, None);
    loop {
        match upload().await {
            Err(error) if lost_a_race(&error) && !call.in_doubt.load(Relaxed) => {
                rounds.recover(Failure::unanswered(error)).await?;
                call.trace.update(|report| report.bytes = 0);
                call.set_progress(0);
            }
            outcome => return outcome.inspect(|_| rounds.progressed()),
        }
    }
}

pub(crate) async fn complete(call: &Arc<Call>, upload: &Upload, parts: Vec<UploadedPart>) -> Result<Stored> {
    complete_once(call, upload, parts, false).await
}

/// For an upload that an earlier run may have completed. Gives `None` if it did, and that object is no more.
pub(crate) async fn complete_again(
    call: &Arc<Call>,
    upload: &Upload,
    parts: Vec<UploadedPart>,
) -> Result<Option<Stored>> {
    let stored = complete_once(call, upload, parts, true).await?;
    // A server may repeat its first answer, whatever has become of the object since.
    let is_gone = match request::head(call, &upload.object()).await {
        Ok(info) => info.etag().zip(stored.etag.as_deref()).is_some_and(|(now, ours)| !same_etag(now, ours)),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    Ok((!is_gone).then_some(stored))
}

async fn complete_once(
    call: &Arc<Call>,
    upload: &Upload,
    mut parts: Vec<UploadedPart>,
    tried_before: bool,
) -> Result<Stored> {
    parts.sort_by_key(UploadedPart::number);
    let stored = join(call, upload, &parts, tried_before).await?;
    // Any other error would tell a conditional writer that nothing was written.
    let restored = tags::restore(call, upload, &stored).await;
    call.in_doubt.store(restored.is_err() && upload.headers.has_write_condition(), Relaxed);
    restored.map(|()| stored)
}

async fn join(call: &Arc<Call>, upload: &Upload, parts: &[UploadedPart], tried_before: bool) -> Result<Stored> {
    let (mut request, sent) = upload.complete(parts);
    probe::check_conditions(call, Write::Completion, &mut request.headers).await?;
    let mut attempts = Attempts::new(call, None);
    // The parts of an upload that has lost a race are spoilt.
    attempts.is_final = lost_a_race;
    match attempts.commit(&request, |head, body| multipart::parse_completed(&head.fields, body, sent)).await {
        // Ceph leaves it out.
        Ok(stored) if stored.etag.is_none() => {
            let found = find_completed(call, upload, parts, sent).await;
            Ok(Stored { etag: found.and_then(|found| found.etag), ..stored })
        }
        // An earlier attempt may have completed it, or used up its parts.
        Err(error)
            if (error.kind() == ErrorKind::NotFound || error.code() == Some("InvalidPart"))
                && (attempts.maybe_applied || tried_before)
                && !request.headers.has_write_condition() =>
        {
            call.in_doubt.store(attempts.maybe_applied, Relaxed);
            let found = find_completed(call, upload, parts, sent).await;
            call.in_doubt.store(attempts.maybe_applied && found.is_none(), Relaxed);
            found.ok_or(error)
        }
        outcome => outcome,
    }
}

/// Describes the object, if its checksum or its ETag shows that it holds these parts and not another writer's.
async fn find_completed(
    call: &Arc<Call>,
    upload: &Upload,
    parts: &[UploadedPart],
    sent: Option<Checksum>,
) -> Option<Stored> {
    let mut source = upload.object();
    source.headers.ask_for_checksum();
    let info = request::head(call, &source).await.ok()?;
    let len: u64 = parts.iter().map(|part| part.len).sum();
    let same_checksum = sent.is_some() && info.checksum() == sent && info.size() == Some(len);
    let same_etag = multipart::etag_of(parts).zip(info.etag()).is_some_and(|(ours, theirs)| same_etag(&ours, theirs));
    Stored::from_fields(&info.fields, sent).ok().filter(|_| same_checksum || same_etag)
}
