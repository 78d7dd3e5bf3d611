//! What is known of an endpoint's RDMA, and for how long. A probe runs when something is not known.

use super::Rdma;
use super::probe::{Negative, probe_by_listing, probe_by_part, probe_by_reading, run_probe, scratch_beside};
use crate::Result;
use crate::rdma::dialect::Dialect;
use crate::s3::get::Source;
use crate::transfer::attempts::Attempts;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long RDMA rests after a probe that settled nothing, or after failures in a row.
const REST: Duration = Duration::from_secs(60);
const FAILURES_IN_A_ROW_MAX: u32 = 3;

/// A dialect that works, or why none does.
pub(super) type Finding = std::result::Result<Dialect, Arc<str>>;

#[derive(Default)]
pub(super) struct Knowledge {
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
    /// Dialects in which a scratch part was not confirmed, and why. That they can read proves nothing for a PUT.
    unfit_for_writes: Vec<(Dialect, Arc<str>)>,
}

impl State {
    fn recall(&mut self, slot: fn(&mut State) -> &mut Remembered) -> Option<Finding> {
        self.trouble.get().or_else(|| slot(self).get())
    }
}

#[derive(Default)]
struct Remembered(Option<(Finding, Option<Instant>)>);

impl Remembered {
    fn get(&self) -> Option<Finding> {
        self.0
            .as_ref()
            .filter(|(_, until)| until.is_none_or(|until| Instant::now() < until))
            .map(|(finding, _)| finding.clone())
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
        tracing::warn!(reason, "RDMA is switched off for this endpoint");
        self.lock().trouble = Remembered(Some((Err(format!("RDMA is off since {reason}").into()), None)));
    }

    /// Notes how the latest scratch part in `dialect` went: with what fault, if the server mishandled it.
    pub(super) fn judge_writes(&self, dialect: Dialect, fault: Option<&str>) {
        let unfit = &mut self.lock().unfit_for_writes;
        unfit.retain(|(known, _)| *known != dialect);
        unfit.extend(
            fault.map(|fault| (dialect, format!("the endpoint speaks no RDMA for writes ({dialect}: {fault})").into())),
        );
    }

    fn fit_for_writes(&self, dialect: Dialect) -> Finding {
        let state = self.lock();
        let unfit = state.unfit_for_writes.iter().find(|(known, _)| *known == dialect);
        unfit.map_or(Ok(dialect), |(_, reason)| Err(Arc::clone(reason)))
    }

    pub(super) fn failed(&self, reason: &str) {
        let mut state = self.lock();
        state.failures_in_a_row += 1;
        if state.failures_in_a_row >= FAILURES_IN_A_ROW_MAX && state.trouble.get().is_none() {
            state.trouble =
                Remembered(Some((Err(format!("RDMA keeps failing: {reason}").into()), Some(Instant::now() + REST))));
        }
    }

    pub(super) fn succeeded(&self) {
        self.lock().failures_in_a_row = 0;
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

    /// The dialect for a part, or for a whole object. Some servers take only the second.
    pub(super) async fn dialect_for_writes(&self, attempts: &mut Attempts, part: bool) -> Result<Finding> {
        let (call, known) = (Arc::clone(&attempts.call), self.knowledge.lock().recall(|state| &mut state.endpoint));
        if let Some(Err(reason)) = known {
            return Ok(Err(reason));
        }
        // Even after a good read: a server may ignore tokens only on writes, and the part is what shows it.
        let by_part = run_probe(&call, scratch_beside(&call.location), probe_by_part);
        let mut finding = self.find(attempts, |state| &mut state.parts, by_part).await?;
        if let Some(known) = known.filter(|_| !part) {
            finding = known;
        } else if finding.is_err() && !part {
            let by_listing = run_probe(&call, call.location.clone(), probe_by_listing);
            finding = self.find(attempts, |state| &mut state.listed, by_listing).await?.or(finding);
        }
        // Failing here says too little about reads, which have a probe of their own.
        Ok(finding.and_then(|dialect| {
            let mut state = self.knowledge.lock();
            // Parts may work only in a lesser dialect than reads do.
            if !matches!(state.endpoint.get(), Some(Ok(_))) {
                state.endpoint = Remembered(Some((Ok(dialect), None)));
            }
            drop(state);
            self.knowledge.fit_for_writes(dialect)
        }))
    }

    /// What is remembered in `slot`, or else the result of `probe`.
    async fn find(
        &self,
        attempts: &mut Attempts,
        slot: fn(&mut State) -> &mut Remembered,
        probe: impl Future<Output = Result<Dialect, Negative>>,
    ) -> Result<Finding> {
        let remembered = || self.knowledge.lock().recall(slot);
        if let Some(finding) = remembered() {
            return Ok(finding);
        }
        // The probe needs a lane of its own.
        attempts.leave_lane();
        let _probing = self.knowledge.probing.lock().await;
        if let Some(finding) = remembered() {
            return Ok(finding);
        }
        let (finding, until) = match Box::pin(probe).await {
            Ok(dialect) => (Ok(dialect), None),
            Err(Negative::ObjectChanged(error)) => return Err(error),
            Err(Negative::Settled(reason)) => (Err(reason.into()), None),
            // With nothing to fall back on, each call may as well ask again.
            Err(Negative::Unsettled(reason)) => {
                (Err(reason.into()), Some(Instant::now() + if self.demanded { Duration::ZERO } else { REST }))
            }
        };
        tracing::debug!(?finding, "probed for RDMA");
        *slot(&mut self.knowledge.lock()) = Remembered(Some((finding.clone(), until)));
        Ok(finding)
    }
}
