//! Whether a server's word for an RDMA transfer is borne out, by whatever else its dialect and its kind give.

use crate::Result;
use crate::engine::connection::{Miss, Receipt};
use crate::engine::probe::{for_reads, md5_of, verifies_crc};
use crate::engine::request::Attempts;
use crate::engine::{Call, request};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::rdma::reply;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::get::{Identity, ObjectRef, same_etag};
use crate::protocol::s3::object::ObjectInfo;
use crate::protocol::s3::put::Stored;
use crate::protocol::s3::{Request, parts};
use std::sync::Arc;

pub(super) fn botched(reason: &str) -> Miss {
    Miss::Botched(reason.to_owned())
}

/// Fails unless the reply counted the bytes. A wrong count never becomes a receipt.
pub(super) fn count(dialect: Dialect, receipt: &Receipt) -> Result<(), Miss> {
    let optional = matches!(dialect, Dialect::Dc | Dialect::V1);
    match receipt.fields.as_ref().is_some_and(|fields| optional && reply::count(fields).is_none()) {
        true => Err(botched("the server did not say how many bytes it moved")),
        false => Ok(()),
    }
}

/// Confirms a PUT or a part by the best evidence there is: its CRC, an ETag that is its MD5, or its size.
///
/// This gives up the permit.
pub(super) async fn write(
    attempts: &mut Attempts,
    dialect: Dialect,
    request: &Request,
    receipt: Receipt,
) -> Result<Result<Stored, Miss>> {
    let (call, algorithm) = (Arc::clone(&attempts.call), ChecksumAlgorithm::Crc64Nvme);
    let (known, counted) = (call.capabilities(), count(dialect, &receipt));
    let sent = request.headers.get(algorithm.header()).and_then(|text| Checksum::parse(algorithm, text));
    // Under these two kinds of encryption an ETag only looks like an MD5.
    let method = receipt.fields.as_ref().and_then(|fields| fields.get("x-amz-server-side-encryption"));
    let encrypted = method.is_some_and(|method| method.starts_with("aws:kms"))
        || request.headers.get("x-amz-server-side-encryption-customer-key").is_some();
    let stored = Stored { etag: receipt.etag, version_id: receipt.version_id, confirmed: None };
    let is_part = request.parameter("uploadId").is_some();
    if is_part && stored.etag.is_none() {
        return Ok(Err(botched("the server gave no ETag for a part")));
    }
    let wanted = sent.is_some() || call.tenant.tuning.upload_digests;
    // What follows may need a permit, or staging.
    attempts.release_permit();
    let (mut checksum, mut etag) = (receipt.checksum, stored.etag.clone());
    if wanted && checksum.is_none() && etag.is_none() {
        let info = describe(&call, request).await.ok();
        checksum = info.as_ref().and_then(ObjectInfo::checksum).filter(|found| found.algorithm() == algorithm);
        etag = info.as_ref().and_then(ObjectInfo::etag).map(str::to_owned);
    }
    let ours = || sent.or_else(|| request.body.crc64nvme());
    if let Some((reported, ours)) = checksum.filter(|_| wanted).and_then(|reported| Some((reported, ours()?))) {
        if reported != ours {
            return Ok(Err(botched("the server stored bytes with another checksum")));
        }
        // A server that is not told the CRC cannot merely be repeating it.
        let told = sent.is_some() && dialect != Dialect::RcV2;
        if !told || verifies_crc(&call, &known, &request.headers).await {
            return Ok(Ok(Stored { etag, confirmed: sent, ..stored }));
        }
    }
    let md5 = etag.as_deref().and_then(|etag| hex::FromHex::from_hex(etag.trim_matches('"')).ok());
    if let Some(reported) = md5.filter(|_: &[u8; 16]| wanted && !encrypted) {
        let ours = match request.body.on_gpu() {
            Some(bytes) => {
                let staged = call.stage(bytes).await?;
                // Nothing else has compared a CRC that the caller stated.
                request
                    .body
                    .crc64nvme()
                    .zip(staged.crc64nvme())
                    .map_or(Ok(()), |(ours, real)| ours.verify_stated(real))?;
                md5_of(&staged).await?
            }
            None => md5_of(&request.body).await?,
        };
        return Ok(if ours == reported {
            Ok(Stored { etag, ..stored })
        } else {
            Err(botched("the ETag is not the MD5 of the bytes"))
        });
    }
    // A NIC that is set up wrongly for a GPU reads zeros, of the right length.
    if wanted && request.body.on_gpu().is_some() {
        return Ok(Err(Miss::Declined("the server gives no checksum of what it read from the GPU".to_owned())));
    }
    if counted.is_ok() {
        return Ok(Ok(stored));
    }
    Ok(match size_and_etag(&call, request, is_part).await {
        Ok(Some((size, etag)))
            if size == request.body.len() && stored.etag.as_deref().is_some_and(|ours| same_etag(ours, &etag)) =>
        {
            Ok(stored)
        }
        Ok(_) => Err(botched("the server did not count the bytes, and does not list them all")),
        Err(error) => Err(botched(&format!("the server did not count the bytes, and will not list them: {error}"))),
    })
}

async fn size_and_etag(call: &Arc<Call>, written: &Request, is_part: bool) -> Result<Option<(u64, String)>> {
    if is_part {
        let listing = parts::request(written, for_reads(&written.headers));
        return Attempts::new(call, None).exchange(&listing, |_, body| parts::parse(written, body)).await;
    }
    let info = describe(call, written).await?;
    Ok(info.size().zip(info.etag().map(str::to_owned)))
}

async fn describe(call: &Arc<Call>, written: &Request) -> Result<ObjectInfo> {
    let mut object =
        ObjectRef { location: written.location.clone(), version: None, headers: for_reads(&written.headers) };
    object.headers.ask_for_checksum();
    request::head(call, &object).await
}

/// For a read whose reply had no ETag: the version was the object's before it, so it was during it if it still is.
///
/// The inner error is for an object that was written again with the same bytes, and perhaps with others between.
pub(super) async fn version(
    attempts: &mut Attempts,
    pinned: &ObjectRef,
    identity: &Identity,
) -> Result<Result<(), Miss>> {
    attempts.release_permit();
    let info = request::head(&attempts.call, pinned).await.map_err(|error| identity.explain_refusal(error))?;
    identity.check_parts(info.etag(), info.size())?;
    let now = Identity::of(&info);
    Ok(
        match info.header("last-modified") == identity.last_modified.as_deref() && now.version_id == identity.version_id
        {
            true => Ok(()),
            false => Err(Miss::Declined("the object was written during a transfer that gave no ETag".to_owned())),
        },
    )
}
