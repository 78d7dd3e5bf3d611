//! What the tenants of one server share: its connections, its limit on requests, and what they learn of its health.

use crate::Result;
use crate::endpoint::availability::Availability;
use crate::endpoint::{Hedging, Network, NetworkSettings, RetryBudget};
use crate::engine::scheduler::{ConcurrencyLimit, Scheduler, tune};
use crate::protocol::s3::address::Endpoint;
use objring_runtime::{Handle, Task};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// This many are kept while no client uses them, for services that build a client for each request.
const UNUSED_MAX: usize = 64;

pub(crate) struct EndpointState {
    nodes: Vec<Endpoint>,
    /// Each of AWS's is a server of its own.
    region: Option<String>,
    pub(crate) network: Arc<Network>,
    pub(crate) limit: Arc<ConcurrencyLimit>,
    pub(crate) budget: RetryBudget,
    pub(crate) availability: Availability,
    pub(crate) hedging: Hedging,
    /// Requests that have succeeded.
    pub(crate) successes: AtomicU64,
    _tuner: Task<()>,
}

pub(super) struct Endpoints {
    self_tuning: bool,
    /// Oldest first.
    known: Mutex<Vec<Arc<EndpointState>>>,
}

impl Endpoints {
    pub(super) fn new(self_tuning: bool) -> Endpoints {
        Endpoints { self_tuning, known: Mutex::default() }
    }

    pub(super) fn find_or_add(
        &self,
        nodes: &[Endpoint],
        region: &str,
        settings: NetworkSettings,
        scheduler: &Arc<Scheduler>,
        rings: &[Handle],
    ) -> Result<Arc<EndpointState>> {
        let region = nodes[0].is_aws().then(|| region.to_owned());
        let find = |known: &[Arc<EndpointState>], settings: &NetworkSettings| {
            known
                .iter()
                .find(|state| state.nodes == nodes && state.region == region && state.network.settings == *settings)
                .cloned()
        };
        if let Some(state) = find(&self.lock(), &settings) {
            return Ok(state);
        }
        // This reads certificates, for which the ring that keeps house must not wait.
        let network = Arc::new(Network::new(settings)?);
        let mut known = self.lock();
        if let Some(state) = find(&known, &network.settings) {
            return Ok(state);
        }
        let limit = ConcurrencyLimit::new(Arc::clone(scheduler), self.self_tuning);
        let (tuned, all_rings) = (Arc::clone(&limit), rings.to_vec());
        let state = Arc::new(EndpointState {
            nodes: nodes.to_vec(),
            region,
            network,
            limit,
            budget: RetryBudget::new(scheduler.sockets()),
            availability: Availability::default(),
            hedging: Hedging::new(),
            successes: AtomicU64::new(0),
            _tuner: rings[0].spawn(move || tune(tuned, all_rings)),
        });
        let is_unused = |state: &Arc<EndpointState>| Arc::strong_count(state) == 1;
        let surplus = known.iter().filter(|state| is_unused(state)).count().saturating_sub(UNUSED_MAX);
        known.extract_if(.., |state| is_unused(state)).take(surplus).for_each(drop);
        Ok(Arc::clone(known.push_mut(state)))
    }

    pub(super) fn tick(&self) {
        for state in self.lock().iter() {
            state.budget.trickle();
            state.hedging.learn_delay();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<EndpointState>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
