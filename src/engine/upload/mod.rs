//! Uploads: one PUT for what fits a part, and parallel parts for the rest.

mod copy;
mod gpu;
mod multipart;
mod source;
mod tags;

pub(crate) use copy::{Splitting, copy};
pub(super) use gpu::stage;
pub(super) use multipart::CLEAN_UP_TIMEOUT;
#[cfg(feature = "object_store")]
pub(crate) use multipart::complete;
pub(crate) use multipart::{OpenUpload, put_callers_part};
pub(crate) use source::{Piece, from_file, from_memory, from_stream};

use super::Call;
use super::attempts::Attempts;
use super::probe::{self};
use super::rdma::{self, GpuRoute, Sent};
use crate::endpoint::capabilities::Write;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::PARTS_MAX;
use crate::protocol::s3::put::{self, Integrity, Stored};
use crate::{Error, Result};
use futures_util::{TryStreamExt, stream};
use multipart::{put_part, starting_over};
use source::{MemoryPieces, Pieces};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

async fn upload(call: &Arc<Call>, headers: Headers, pieces: impl Pieces) -> Result<Stored> {
    upload_with(call, headers, call.tenant.tuning.integrity, pieces).await
}

async fn upload_with(
    call: &Arc<Call>,
    headers: Headers,
    integrity: Integrity,
    mut pieces: impl Pieces,
) -> Result<Stored> {
    let first = pieces.next(call).await?;
    match first.last {
        true => put_whole(call, headers, integrity, first).await,
        false => Box::pin(put_in_parts(call, headers, integrity, first, pieces)).await,
    }
}

async fn put_whole(call: &Arc<Call>, mut headers: Headers, mut integrity: Integrity, piece: Piece) -> Result<Stored> {
    if rdma::goes_as_a_part(call, &headers, piece.payload.len()).await? {
        let piece = || Piece { payload: piece.payload.clone(), last: true, room: None };
        let once = async || put_in_parts(call, headers.clone(), integrity, piece(), MemoryPieces::none()).await;
        return Box::pin(starting_over(call, once)).await;
    }
    check_put(call, &mut headers, piece.payload.is_empty()).await?;
    let known = call.capabilities();
    probe::probe_crc(call, &known, &headers).await;
    integrity.checksum &= known.put_checksums.get() != Some(false);
    // The permit comes first, so that the bytes are still in the cache from their checksum when they are sent.
    let attempts = Attempts::new(call, Some(call.permit().await));
    let (request, sent) = put::request(&call.location, headers, piece.payload, integrity);
    send_whole(attempts, request, sent).await
}

/// Fails if the server would store the object under another key, or whatever its conditions say.
async fn check_put(call: &Arc<Call>, headers: &mut Headers, empty: bool) -> Result<()> {
    probe::check_write(call, headers, empty).await?;
    probe::check_conditions(call, Write::Put, headers).await
}

async fn send_whole(mut attempts: Attempts, mut request: Request, sent: Option<Checksum>) -> Result<Stored> {
    let len = request.body.len();
    let stored = match try_rdma(&mut attempts, &mut request, sent.is_some()).await? {
        Sent::Stored(stored) => stored,
        Sent::LeftToTcp => {
            let (fields, sent) = probe::send_with_digest(&mut attempts, request, sent, false).await?;
            Stored::from_fields(&fields, sent)?
        }
        Sent::Spoilt(reason) => Box::pin(replace_spoilt(&mut attempts, &request, sent, &reason)).await?,
    };
    count_sent(&attempts.call, len);
    note_verified(&attempts.call, &stored);
    Ok(stored)
}

async fn replace_spoilt(
    attempts: &mut Attempts,
    request: &Request,
    crc: Option<Checksum>,
    reason: &str,
) -> Result<Stored> {
    let call = Arc::clone(&attempts.call);
    let sending = async {
        let request = rdma::on_host(attempts, request).await?;
        let (fields, sent) = probe::send_with_digest(attempts, request, crc, false).await?;
        Stored::from_fields(&fields, sent)
    };
    let stored = sending.await;
    call.in_doubt.store(stored.is_err(), Relaxed);
    let stored = stored.map_err(|error| error.and(&format!("{reason}, so the object may now be empty or wrong")))?;
    let rdma = call.tenant.rdma().expect("only a client with RDMA gets here");
    rdma.fall_back(&call, &format!("{reason}, so the bytes were stored over TCP")).map(|()| stored)
}

async fn put_in_parts(
    call: &Arc<Call>,
    headers: Headers,
    integrity: Integrity,
    first: Piece,
    pieces: impl Pieces,
) -> Result<Stored> {
    let open = OpenUpload::create(call, headers, integrity).await?;
    let upload = &Arc::clone(open.upload());
    let launches = stream::try_unfold((Some(first), Some(pieces), 1), async move |(first, pieces, number)| {
        let Some(mut pieces) = pieces else { return Ok(None) };
        let piece: Piece = match first {
            Some(first) => first,
            None => pieces.next(call).await?,
        };
        if number > PARTS_MAX {
            return Err(Error::limit(
                "the upload is over the limit of 10,000 parts: give its expected size, or larger parts",
            ));
        }
        probe::probe_crc(call, &call.capabilities(), &upload.headers).await;
        let (upload, rest) = (Arc::clone(upload), (!piece.last).then_some(pieces));
        let task = call.spawn(call.lane_for_part(false).await, move |call, permit| async move {
            let Piece { payload, room: _room, .. } = piece;
            put_part(&call, &upload, number, payload, Some(permit)).await
        });
        Ok(Some((async { task.await? }, (None, rest, number + 1))))
    });
    let parts = launches.try_buffer_unordered(call.engine().window.full_size() + 1).try_collect().await;
    open.conclude(call, parts).await
}

/// If the request is left to TCP, its body is then on the host.
async fn try_rdma(attempts: &mut Attempts, request: &mut Request, summed: bool) -> Result<Sent> {
    loop {
        let sent = match attempts.call.wants_rdma(request.body.len()) {
            true => Box::pin(rdma::write(attempts, request, summed)).await?,
            false => Sent::LeftToTcp,
        };
        if !matches!(sent, Sent::LeftToTcp) || request.body.on_gpu().is_none() {
            return Ok(sent);
        }
        attempts.call.check_staging_is_allowed(&GpuRoute::Tcp)?;
        *request = Box::pin(rdma::on_host(attempts, request)).await?;
    }
}

fn count_sent(call: &Call, len: u64) {
    call.trace.update(|report| report.bytes += len);
    call.engine().counters.bytes_sent.fetch_add(len, Relaxed);
}

fn note_verified(call: &Call, stored: &Stored) {
    call.trace.update(|report| report.verified = stored.confirmed.map(|checksum| checksum.algorithm()));
}
