//! What is known of a bucket's RDMA. A "no" is asked again in time.

use crate::protocol::rdma::dialect::Dialect;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a "no" stands. Each one in a row doubles that.
const REST_FIRST: Duration = Duration::from_secs(10);
const REST_MAX: Duration = Duration::from_secs(15 * 60);
const FAILURES_IN_A_ROW_MAX: u32 = 3;

/// A dialect that works, or why none does.
pub(crate) type Finding = std::result::Result<Dialect, Arc<str>>;

#[derive(Default)]
pub(crate) struct RdmaCapabilities {
    state: Mutex<State>,
    /// One probe runs at a time, and the others take its result.
    pub(crate) probing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Whether the endpoint speaks a dialect at all, and whether it takes parts in it.
    pub(crate) endpoint: Remembered,
    pub(crate) parts: Remembered,
    /// What a writer learnt by reading, after the server took no part.
    pub(crate) listed: Remembered,
    /// A reason to stay away that arose after the probes.
    trouble: Remembered,
    failures_in_a_row: u32,
    /// A reason to stage a GPU's bytes, although the NIC can reach them.
    direct_uploads: Remembered,
    /// Why single PUTs are off for good: one of them has spoilt an object.
    spoilt: Option<Arc<str>>,
}

impl State {
    pub(crate) fn recall(&mut self, slot: fn(&mut State) -> &mut Remembered) -> Option<Finding> {
        self.trouble.get().or_else(|| slot(self).get())
    }
}

#[derive(Default)]
pub(crate) struct Remembered {
    finding: Option<(Finding, Option<Instant>)>,
    rests: u32,
}

impl Remembered {
    pub(crate) fn get(&self) -> Option<Finding> {
        let current = self.finding.as_ref().filter(|(_, until)| until.is_none_or(|until| Instant::now() < until));
        current.map(|(finding, _)| finding.clone())
    }

    pub(crate) fn set(&mut self, finding: Finding) {
        let rest = finding.is_err().then(|| REST_FIRST.saturating_mul(2u32.saturating_pow(self.rests)).min(REST_MAX));
        self.rests = if rest.is_some() { self.rests.saturating_add(1) } else { 0 };
        self.finding = Some((finding, rest.map(|rest| Instant::now() + rest)));
    }
}

impl RdmaCapabilities {
    /// Why RDMA is known not to work, if it is.
    pub(crate) fn objection(&self) -> Option<Arc<str>> {
        self.lock().recall(|state| &mut state.endpoint)?.err()
    }

    pub(crate) fn reads_work(&self) -> bool {
        matches!(self.lock().recall(|state| &mut state.endpoint), Some(Ok(_)))
    }

    /// The endpoint has broken its word, as when one address fronts a mix of servers.
    pub(crate) fn distrust(&self, reason: &str) {
        let mut state = self.lock();
        if state.trouble.get().is_none() {
            tracing::warn!(reason, "RDMA rests for this bucket");
            state.trouble.set(Err(format!("RDMA rests since {reason}").into()));
        }
    }

    /// A write has shown that `dialect` works. Parts may work only in a lesser one than reads do, so theirs stands.
    pub(crate) fn proved(&self, dialect: Dialect) {
        let endpoint = &mut self.lock().endpoint;
        if !matches!(endpoint.get(), Some(Ok(_))) {
            endpoint.set(Ok(dialect));
        }
    }

    pub(crate) fn rest_direct_uploads(&self, reason: &str) {
        let direct = &mut self.lock().direct_uploads;
        if direct.get().is_none() {
            direct.set(Err(reason.into()));
        }
    }

    pub(crate) fn objection_to_direct_uploads(&self) -> Option<Arc<str>> {
        self.lock().direct_uploads.get()?.err()
    }

    pub(crate) fn forbid_single_puts(&self, reason: &str) {
        self.lock().spoilt = Some(format!("single RDMA PUTs are off since {reason}").into());
    }

    pub(crate) fn objection_to_single_puts(&self) -> Option<Arc<str>> {
        self.lock().spoilt.clone()
    }

    pub(crate) fn failed(&self, reason: &str) {
        let mut state = self.lock();
        state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        if state.failures_in_a_row >= FAILURES_IN_A_ROW_MAX && state.trouble.get().is_none() {
            state.trouble.set(Err(format!("RDMA keeps failing: {reason}").into()));
        }
    }

    pub(crate) fn succeeded(&self) {
        let mut state = self.lock();
        state.failures_in_a_row = 0;
        if state.trouble.get().is_none() {
            state.trouble.rests = 0;
        }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
