//! What is known of a bucket's RDMA. A probe runs when something is not known, and a "no" is asked again in time.

use super::Rdma;
use super::probe::{Negative, probe_by_listing, probe_by_part, probe_by_reading, run_probe, scratch_beside};
use crate::Result;
use crate::rdma::dialect::Dialect;
use crate::s3::get::Source;
use crate::transfer::attempts::Attempts;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a "no" stands. Each one in a row doubles that.
const REST_FIRST: Duration = Duration::from_secs(10);
const REST_MAX: Duration = Duration::from_secs(15 * 60);
const FAILURES_IN_A_ROW_MAX: u32 = 3;

/// A dialect that works, or why none does.
pub(super) type Finding = std::result::Result<Dialect, Arc<str>>;

#[derive(Default)]
pub(in crate::transfer) struct Knowledge {
    state: Mutex<State>,
    /// One probe runs at a time, and the others take its result.
    probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Whether the endpoint speaks a dialect at all, and whether it takes parts in it.
    endpoint: Remembered,
    parts: Remembered,
    /// What a writer learnt by reading, after the server took no part.
    listed: Remembered,
    /// A reason to stay away that arose after the probes.
    trouble: Remembered,
    failures_in_a_row: u32,
    /// A reason to stage a GPU's bytes, although the NIC can reach them.
    direct_uploads: Remembered,
    /// Why single PUTs are off for good: one of them has spoilt an object.
    spoilt: Option<Arc<str>>,
}

impl State {
    fn recall(&mut self, slot: fn(&mut State) -> &mut Remembered) -> Option<Finding> {
        self.trouble.get().or_else(|| slot(self).get())
    }
}

#[derive(Default)]
struct Remembered {
    finding: Option<(Finding, Option<Instant>)>,
    rests: u32,
}

impl Remembered {
    fn get(&self) -> Option<Finding> {
        let current = self.finding.as_ref().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until));
        current.map(|(finding, _)| finding.clone())
    }

    fn set(&mut self, finding: Finding) {
        let rest = finding.is_err().then(|| REST_FIRST.saturating_mul(2u32.saturating_pow(self.rests)).min(REST_MAX));
        self.rests = if rest.is_some() { self.rests.saturating_add(1) } else { 0 };
        self.finding = Some((finding, rest.map(|rest| Instant::now() + rest)));
    }
}

impl Knowledge {
    /// Why RDMA is known not to work, if it is.
    pub(super) fn objection(&self) -> Option<Arc<str>> {
        self.lock().recall(|state| &mut state.endpoint)?.err()
    }

    pub(super) fn reads_work(&self) -> bool {
        matches!(self.lock().recall(|state| &mut state.endpoint), Some(Ok(_)))
    }

    /// The endpoint has broken its word, as when one address fronts a mix of servers.
    pub(super) fn distrust(&self, reason: &str) {
        let mut state = self.lock();
        if state.trouble.get().is_none() {
            tracing::warn!(reason, "RDMA rests for this bucket");
            state.trouble.set(Err(format!("RDMA rests since {reason}").into()));
        }
    }

    /// A write has shown that `dialect` works. Parts may work only in a lesser one than reads do, so theirs stands.
    pub(super) fn proved(&self, dialect: Dialect) {
        let endpoint = &mut self.lock().endpoint;
        if !matches!(endpoint.get(), Some(Ok(_))) {
            endpoint.set(Ok(dialect));
        }
    }

    pub(super) fn rest_direct_uploads(&self, reason: &str) {
        let direct = &mut self.lock().direct_uploads;
        if direct.get().is_none() {
            direct.set(Err(reason.into()));
        }
    }

    pub(super) fn objection_to_direct_uploads(&self) -> Option<Arc<str>> {
        self.lock().direct_uploads.get()?.err()
    }

    pub(super) fn forbid_single_puts(&self, reason: &str) {
        self.lock().spoilt = Some(format!("single RDMA PUTs are off since {reason}").into());
    }

    pub(super) fn objection_to_single_puts(&self) -> Option<Arc<str>> {
        self.lock().spoilt.clone()
    }

    pub(super) fn failed(&self, reason: &str) {
        let mut state = self.lock();
        state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        if state.failures_in_a_row >= FAILURES_IN_A_ROW_MAX && state.trouble.get().is_none() {
            state.trouble.set(Err(format!("RDMA keeps failing: {reason}").into()));
        }
    }

    pub(super) fn succeeded(&self) {
        let mut state = self.lock();
        state.failures_in_a_row = 0;
        if state.trouble.get().is_none() {
            state.trouble.rests = 0;
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Rdma {
    /// The dialect for reading. `source` is an object that is known to have a first byte, and the error is
    /// for one that has changed since.
    pub(super) async fn dialect_for_reads(&self, attempts: &mut Attempts, source: &Source) -> Result<Finding> {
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
        // The probe needs a lane of its own.
        attempts.leave_lane();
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
