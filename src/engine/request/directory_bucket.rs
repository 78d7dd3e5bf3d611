//! Appending and renaming. Both are PUTs, so a server that does not know them would replace the object.

use super::attempts::{Attempts, create_session};
use super::{session, simple};
use crate::data::CHUNK_MAX_BYTES;
use crate::engine::Call;
use crate::protocol::http::{Head, decimal};
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::express;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::{Headers, is_attribute, is_checksum, is_condition};
use crate::protocol::s3::object::ObjectInfo;
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{self, Integrity, Stored};
use crate::{Error, ErrorKind, Location, Result};
use objring_runtime::unblock;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Appends to the call's location. The offset is a condition, so no repetition can append again.
pub(crate) async fn append(call: Arc<Call>, headers: Headers, offset: u64, body: Payload) -> Result<Stored> {
    require_directory_bucket(&call).await?;
    let len = body.len();
    call.expect_bytes(len);
    let ours =
        (call.tenant.tuning.integrity.checksum && !headers.has_checksum()).then_some(ChecksumAlgorithm::Crc64Nvme);
    let send = async |algorithm| send_append(&call, headers.clone(), offset, body.clone(), algorithm).await;
    let reply = match send(ours).await {
        // The CRC must be of the kind that the object has, and other clients choose other kinds.
        Err(error) if error.code() == Some("InvalidRequest") && ours.is_some() && !call.in_doubt.load(Relaxed) => {
            let found = describe(&call, &headers).await.ok().and_then(|info| info.checksum());
            match found.map(|checksum| checksum.algorithm()).filter(|theirs| Some(*theirs) != ours) {
                None => return Err(error),
                theirs => send(theirs).await?,
            }
        }
        reply => reply?,
    };
    call.in_doubt.store(true, Relaxed);
    let size = match reply.fields.get("x-amz-object-size").and_then(decimal) {
        None if offset > 0 && !call.tenant.capabilities.is_aws => describe(&call, &headers).await?.size(),
        stated => stated,
    };
    if let Some(size) = size.filter(|size| *size < offset.saturating_add(len)) {
        return Err(Error::protocol(format!("the server accepted the append, and the object has only {size} bytes")));
    }
    call.in_doubt.store(false, Relaxed);
    call.trace.update(|report| report.bytes = len);
    call.add_progress(len);
    call.engine().counters.bytes_sent.fetch_add(len, Relaxed);
    // A checksum in the reply may be that of the whole object.
    Stored::from_fields(&reply.fields, None)
}

async fn send_append(
    call: &Arc<Call>,
    mut headers: Headers,
    offset: u64,
    body: Payload,
    algorithm: Option<ChecksumAlgorithm>,
) -> Result<Head> {
    let (location, is_large) = (call.location.clone(), body.len() > CHUNK_MAX_BYTES);
    let integrity = Integrity { checksum: false, ..call.tenant.tuning.integrity };
    let build = move || {
        if let Some(algorithm) = algorithm {
            headers.set(algorithm.header(), Checksum::of(algorithm, body.slices()).to_string());
        }
        express::append(put::request(&location, headers, body, integrity).0, offset)
    };
    let request = if is_large { unblock(build).await? } else { build() };
    Attempts::new(call, None).commit(&request, |head, _| Ok(head)).await
}

async fn describe(call: &Arc<Call>, given: &Headers) -> Result<ObjectInfo> {
    let mut headers = given.filtered(|name| !is_attribute(name) && !is_condition(name) && !is_checksum(name));
    headers.ask_for_checksum();
    simple::head(call, &ObjectRef { location: call.location.clone(), version: None, headers }).await
}

/// Renames `source` to the call's location.
pub(crate) async fn rename(call: Arc<Call>, source: Location, headers: Headers) -> Result<()> {
    require_directory_bucket(&call).await?;
    let request = express::rename(&source, &call.location, headers, fastrand::u128(..));
    Attempts::new(&call, None).commit(&request, |_, _| Ok(())).await
}

/// Off AWS the name proves nothing, so the server must also grant a session, whether or not that is then used.
async fn require_directory_bucket(call: &Call) -> Result<()> {
    if !call.location.is_directory_bucket() {
        let message = "only a directory bucket can do this, and its name ends in --x-s3";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let (tenant, at) = (&call.tenant, &call.location);
    if tenant.capabilities.is_aws
        || session::is_ready(tenant, at, &tenant.sender.sessions.of(at.bucket()), create_session)
    {
        return Ok(());
    }
    session::wait(call, at, create_session).await
}
