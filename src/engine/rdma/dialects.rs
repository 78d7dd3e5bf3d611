//! Chooses the dialect for a transfer, and probes where that is not known.

use super::probe::{Negative, probe_by_listing, probe_by_part, probe_by_reading, run_probe, scratch_beside};
use crate::Result;
use crate::endpoint::rdma::{Finding, Remembered, State};
use crate::engine::job::Rdma;
use crate::engine::request::Attempts;
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::get::ObjectRef;
use std::sync::Arc;

impl Rdma {
    /// The dialect for reading. `source` is an object that is known to have a first byte, and the error is
    /// for one that has changed since.
    pub(super) async fn dialect_for_reads(&self, attempts: &mut Attempts, source: &ObjectRef) -> Result<Finding> {
        let (call, source) = (Arc::clone(&attempts.call), source.clone());
        self.find(
            attempts,
            |state| &mut state.endpoint,
            run_probe(&call, call.location.clone(), |call| probe_by_reading(call, source)),
        )
        .await
    }

    pub(super) async fn dialect_for_parts(&self, attempts: &mut Attempts) -> Result<Finding> {
        let (call, known) = (Arc::clone(&attempts.call), &attempts.call.capabilities().rdma);
        if let Some(reason) = known.objection().filter(|_| !self.demanded) {
            return Ok(Err(reason));
        }
        // Even after a good read: a server may ignore tokens only on writes, and the part is what shows it.
        let by_part = run_probe(&call, scratch_beside(&call.location), probe_by_part);
        Ok(self.find(attempts, |state| &mut state.parts, by_part).await?.inspect(|&dialect| known.proved(dialect)))
    }

    /// The dialect for a whole object in one PUT, which replaces the old one before anything can be checked.
    ///
    /// Unless the caller vouches for the fleet, that is only rc-v2, which no other server takes for an empty PUT.
    pub(super) async fn dialect_for_single_puts(&self, attempts: &mut Attempts) -> Result<Finding> {
        let (call, known) = (Arc::clone(&attempts.call), &attempts.call.capabilities().rdma);
        if let Some(reason) = known.objection_to_single_puts() {
            return Ok(Err(reason));
        }
        let for_parts = self.dialect_for_parts(attempts).await?;
        let mut finding = for_parts.clone();
        if finding.is_err() && (self.single_puts || self.dialects.contains(&Dialect::RcV2)) {
            // Some servers take whole objects and no parts.
            let read = known.lock().recall(|state| &mut state.endpoint);
            let by_listing = run_probe(&call, call.location.clone(), probe_by_listing);
            finding = match read {
                Some(finding) => finding,
                None => self.find(attempts, |state| &mut state.listed, by_listing).await?,
            };
        }
        Ok(match (finding.inspect(|&dialect| known.proved(dialect)), known.objection_to_single_puts()) {
            (Ok(dialect), None) if self.single_puts || dialect == Dialect::RcV2 => Ok(dialect),
            (Ok(_), None) => {
                let cause = for_parts.err().unwrap_or_else(|| "this write cannot go as a part".into());
                Err(format!("{cause}, and single RDMA PUTs are not allowed").into())
            }
            (Err(reason), _) | (_, Some(reason)) => Err(for_parts.err().unwrap_or(reason)),
        })
    }

    /// What is remembered in `slot`, or else the result of `probe`.
    async fn find(
        &self,
        attempts: &mut Attempts,
        slot: fn(&mut State) -> &mut Remembered,
        probe: impl Future<Output = Result<Dialect, Negative>>,
    ) -> Result<Finding> {
        let known = &attempts.call.capabilities().rdma;
        // With nothing to fall back on, a rest would only fail calls that might work.
        let remembered = || match self.demanded {
            true => slot(&mut known.lock()).get(),
            false => known.lock().recall(slot),
        };
        if let Some(finding) = remembered() {
            return Ok(finding);
        }
        // The probe needs a permit of its own.
        attempts.release_permit();
        let _probing = known.probing.lock().await;
        if let Some(finding) = remembered() {
            return Ok(finding);
        }
        let finding = match Box::pin(probe).await {
            Ok(dialect) => Ok(dialect),
            Err(Negative::ObjectChanged(error)) => return Err(error),
            Err(Negative::Unsettled(reason)) if self.demanded => return Ok(Err(reason.into())),
            Err(Negative::Settled(reason) | Negative::Unsettled(reason)) => Err(reason.into()),
        };
        tracing::debug!(?finding, "probed for RDMA");
        slot(&mut known.lock()).set(finding.clone());
        Ok(finding)
    }
}
