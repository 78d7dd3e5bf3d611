//! An upload carries an MD5, which every server verifies, until the server has refused a wrong CRC.

use super::scratch::{self, SCRATCH_BYTES, Scratch};
use crate::endpoint::capabilities::BucketCapabilities;
use crate::engine::Call;
use crate::engine::request::{Attempts, may_be_about_checksums};
use crate::protocol::http::{Fields, Head};
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, md5};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::payload::Payload;
use crate::{Error, ErrorKind, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use objring_runtime::{sleep, unblock};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const CRC: ChecksumAlgorithm = ChecksumAlgorithm::Crc64Nvme;
/// An MD5 of this much takes about as long as handing it to another thread.
const MD5_ON_THE_RING_MAX_BYTES: u64 = 16 << 10;
/// An MD5 of this much takes about as long as a request to a nearby server.
const WORTH_A_WAIT_BYTES: u64 = 256 << 10;
/// How long after a bucket's first large upload began the others wait to learn whether they need an MD5.
const VERDICT_WAIT: Duration = Duration::from_millis(100);
const VERDICT_POLL: Duration = Duration::from_millis(1);
/// After a probe that settled nothing.
const PROBE_INTERVAL: Duration = Duration::from_secs(30);

/// Sends a PUT or a part over TCP, so that damage on the way is refused. `crc` is ours, if the request has it.
///
/// Gives the reply's fields, and the CRC if the server took it.
pub(crate) async fn send_with_digest(
    attempts: &mut Attempts,
    mut request: Request,
    mut crc: Option<Checksum>,
    is_part: bool,
) -> Result<(Fields, Option<Checksum>)> {
    let known = attempts.call.capabilities();
    let takes_crc = if is_part { &known.multipart_checksums } else { &known.put_checksums };
    let mut refused_crc = false;
    loop {
        let crc_suffices = crc.is_some() && known.verifies_crc.get() == Some(true);
        if !crc_suffices {
            request = Box::pin(with_md5(&attempts.call, request)).await?;
        }
        let fields = |head: Head, _: &[u8]| Ok(head.fields);
        match attempts.commit(&request, fields).await {
            Err(error) if crc.is_some() && takes_crc.get() != Some(true) && may_be_about_checksums(&error) => {
                (request, crc, refused_crc) = (request.without_checksums(), None, true);
            }
            Err(error) => return Err(error),
            // Another kind of server has answered at this address, and nothing shows what it has stored.
            Ok(fields)
                if crc_suffices && fields.get(CRC.header()).is_none() && may_add_md5(&attempts.call, &request) =>
            {
                known.verifies_crc.refute();
                if request.headers.has_write_condition() {
                    attempts.call.in_doubt.store(true, Relaxed);
                    return Err(Error::protocol("the server no longer confirms checksums"));
                }
            }
            Ok(fields) => {
                if crc.is_some() || refused_crc {
                    takes_crc.learn(!refused_crc);
                }
                if crc.is_some() && known.repeats_crc.get().is_none() && fields.get(CRC.header()).is_some() {
                    known.repeats_crc.learn(true);
                }
                return Ok((fields, crc));
            }
        }
    }
}

/// Adds a Content-MD5, unless checksums are off or this is AWS, whose directory buckets refuse one.
async fn with_md5(call: &Call, request: Request) -> Result<Request> {
    if !may_add_md5(call, &request) {
        return Ok(request);
    }
    let md5 = STANDARD.encode(md5_of(&request.body).await?);
    Ok(request.header("content-md5", md5))
}

pub(crate) async fn md5_of(body: &Payload) -> Result<[u8; 16]> {
    if body.len() <= MD5_ON_THE_RING_MAX_BYTES {
        return Ok(md5(body.slices()));
    }
    let body = body.clone();
    Ok(unblock(move || md5(body.slices())).await?)
}

fn may_add_md5(call: &Call, request: &Request) -> bool {
    let is_welcome = !call.is_on_aws() && !call.location.is_directory_bucket();
    call.tenant.tuning.upload_digests && is_welcome && request.headers.get("content-md5").is_none()
}

/// Finds out whether the MD5 can be left off, if it is time to. The caller must hold no permit.
///
/// Only a server that repeats CRCs is asked, and so is nearly sure to refuse the probe and store nothing.
pub(crate) async fn probe_crc(call: &Call, known: &BucketCapabilities, headers: &Headers, len: u64) {
    if known.verifies_crc.get().is_none() && call.may_probe() && !call.location.is_directory_bucket() {
        Box::pin(seek_verdict(call, known, headers, len)).await;
    }
}

async fn seek_verdict(call: &Call, known: &BucketCapabilities, headers: &Headers, len: u64) {
    let (tuning, now) = (&call.tenant.tuning, Instant::now());
    let is_costly = len >= WORTH_A_WAIT_BYTES && tuning.upload_digests && tuning.integrity.checksum;
    // The first goes ahead, since its reply shows whether to probe.
    let first = is_costly.then(|| known.first_large_upload.set(now).err().and(known.first_large_upload.get()));
    let until = first.flatten().map(|began| *began + VERDICT_WAIT);
    loop {
        if is_worth_a_probe(call, known)
            && let Ok(mut probed_at) = known.crc_probed_at.try_lock()
        {
            return probe_if_due(call, known, headers, &mut probed_at).await;
        }
        let has_answered = known.put_checksums.get().or(known.multipart_checksums.get()).is_some();
        let is_settled = known.verifies_crc.get().is_some() || (has_answered && known.repeats_crc.get().is_none());
        if is_settled || until.is_none_or(|until| Instant::now() >= until) {
            return;
        }
        sleep(VERDICT_POLL).await;
    }
}

/// Whether the CRC that a reply has just repeated was compared. It waits for the probe, so no permit may be held.
pub(crate) async fn verifies_crc(call: &Call, known: &BucketCapabilities, headers: &Headers) -> bool {
    known.repeats_crc.learn(true);
    if is_worth_a_probe(call, known) {
        probe_if_due(call, known, headers, &mut *known.crc_probed_at.lock().await).await;
    }
    call.is_on_aws() || known.verifies_crc.get() == Some(true)
}

fn is_worth_a_probe(call: &Call, known: &BucketCapabilities) -> bool {
    known.verifies_crc.get().is_none() && known.repeats_crc.get().is_some() && call.may_probe()
}

async fn probe_if_due(call: &Call, known: &BucketCapabilities, headers: &Headers, probed_at: &mut Option<Instant>) {
    if known.verifies_crc.get().is_some() || probed_at.is_some_and(|time| time.elapsed() < PROBE_INTERVAL) {
        return;
    }
    let probed = scratch::run(call, headers, Box::new(|scratch| Box::pin(refuses_a_wrong_crc(scratch)))).await;
    *probed_at = Some(Instant::now());
    match probed {
        Ok(verifies) => known.verifies_crc.learn(verifies),
        Err(error) => tracing::debug!(%error, "cannot tell whether the server verifies CRCs"),
    }
}

async fn refuses_a_wrong_crc(scratch: &Scratch) -> Result<bool> {
    let wrong = Checksum::crc64nvme(!Checksum::of(CRC, [SCRATCH_BYTES]).value());
    let mut request = scratch.put_request(&scratch.beside("")?, SCRATCH_BYTES).header(CRC.header(), wrong.to_string());
    request.headers.remove("content-md5");
    let mut attempts = Attempts::new(&scratch.call, None);
    // The answer saves only CPU, so no upload waits through retries for it.
    attempts.is_final = |_| true;
    match scratch.write(&mut attempts, &request).await {
        Ok(_) => Ok(false),
        Err(error) if error.kind() == ErrorKind::ChecksumMismatch => Ok(true),
        Err(error) => Err(error),
    }
}
