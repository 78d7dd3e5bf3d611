//! Reading by RDMA. The bytes land before the reply comes, so the reply is checked before anyone may see them.

use super::Target;
use super::confirm::{self, botched};
use super::fallback::is_local;
use crate::Result;
use crate::engine::connection::{Miss, Receipt};
use crate::engine::job::Rdma;
use crate::engine::request::Attempts;
use crate::protocol::http::{ByteRange, ContentRange};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::get::{Identity, ObjectRef};
use std::ops::Range;
use std::sync::Arc;

/// Fills the front of `buffer` with `bytes` of the object, and returns how many. The rest are left to TCP.
pub(crate) async fn read<T: Target>(
    attempts: &mut Attempts,
    source: &ObjectRef,
    identity: &Identity,
    bytes: Range<u64>,
    mut buffer: T,
) -> Result<(T, u64)> {
    let call = Arc::clone(&attempts.call);
    let rdma = call.tenant.rdma().expect("only a client with RDMA gets here");
    let mut position = bytes.start;
    while position < bytes.end {
        let piece = buffer.split_at(position - bytes.start);
        let pinned = source.pinned(identity);
        let (piece, moved) = rdma.read_piece(attempts, &pinned, identity, position..bytes.end, piece).await?;
        buffer.rejoin(piece);
        let moved = match moved {
            Err(error) if identity.goes_on_by_id(&pinned, &error) => continue,
            moved => moved?,
        };
        if moved == 0 {
            break;
        }
        position += moved;
    }
    Ok((buffer, position - bytes.start))
}

impl Rdma {
    /// Reads as much of `wanted` as one transfer takes, or nothing. The buffer comes back after a refusal too.
    async fn read_piece<T: Target>(
        &self,
        attempts: &mut Attempts,
        source: &ObjectRef,
        identity: &Identity,
        wanted: Range<u64>,
        mut buffer: T,
    ) -> Result<(T, Result<u64>)> {
        let refused = |error| identity.explain_refusal(error);
        let dialect = match self.dialect_for_reads(attempts, source).await {
            Ok(Ok(dialect)) => dialect,
            Ok(Err(reason)) => return Ok((buffer, self.fall_back(&attempts.call, &reason).map(|()| 0))),
            Err(error) => return Ok((buffer, Err(refused(error)))),
        };
        let len = (wanted.end - wanted.start).min(dialect.transfer_max_bytes());
        let bytes = wanted.start..wanted.start + len;
        let whole = bytes.start == 0 && Some(bytes.end) == identity.size;
        let request = source.get((!whole).then_some(ByteRange::Bounded { start: bytes.start, end: bytes.end }));
        if let Some(reason) = dialect.cannot_carry(&request, bytes.start, len) {
            return Ok((buffer, self.fall_back(&attempts.call, &reason).map(|()| 0)));
        }
        // The server is let at these bytes and no others.
        let beyond = buffer.split_at(len);
        let moved = loop {
            let canary = fastrand::u128(..).to_ne_bytes();
            buffer.plant(&canary).await?;
            let (memory, outcome) =
                attempts.send_by_rdma(&self.sender, dialect, &request, bytes.clone(), buffer.into_memory()).await?;
            buffer = T::from_memory(memory);
            let miss = match outcome.and_then(|receipt| check(dialect, &receipt, &bytes).map(|size| (receipt, size))) {
                Ok(_) if buffer.still_holds(&canary).await? => {
                    botched("the server confirmed bytes that it never wrote")
                }
                Ok((Receipt { etag: None, .. }, _)) => match confirm::version(attempts, source, identity).await {
                    Ok(Err(miss)) => miss,
                    pinned => break pinned.map(|_| len),
                },
                Ok((receipt, size)) => break identity.check_parts(receipt.etag.as_deref(), size).map(|()| len),
                Err(Miss::Failed(failure))
                    if T::IS_ON_A_GPU && is_local(&failure) && attempts.call.tenant.tuning.gpu_staging =>
                {
                    break Ok(0);
                }
                Err(miss) => miss,
            };
            match self.after_miss(attempts, dialect, miss).await {
                Ok(true) => {}
                outcome => break outcome.map(|_| 0).map_err(refused),
            }
        };
        if let Ok(moved @ 1..) = moved {
            self.moved(attempts, dialect, moved);
        }
        buffer.rejoin(beyond);
        Ok((buffer, moved))
    }
}

/// Checks that the receipt is for `bytes`, and returns the object's size if it gives one.
fn check(dialect: Dialect, receipt: &Receipt, bytes: &Range<u64>) -> Result<Option<u64>, Miss> {
    confirm::count(dialect, receipt)?;
    let Some(fields) = &receipt.fields else { return Ok(None) };
    match fields.get("content-range").map(ContentRange::parse) {
        Some(Ok(range)) if range.bytes == *bytes => Ok(Some(range.size)),
        // A server that ignores the range, and stops at the end of the memory, is right only about the start.
        None if bytes.start == 0 => Ok(None),
        _ => Err(botched("the server wrote another range than was asked for")),
    }
}
