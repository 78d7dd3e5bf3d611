//! The paths of a client: each of its NICs to each of its endpoints.
//!
//! A failure cannot tell which end is at fault, and some NICs reach only some endpoints. So it is the pair that is
//! weighed and set aside. A client with none of these settings has no `Paths`, and none of their cost.

use super::{Balancer, Fit, LinkStats, RateLimit};
use crate::protocol::s3::address::Endpoint;
use objring_runtime::{Handle, Interface, Placement, SocketOptions, sleep};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub(crate) const NICS_MAX: usize = 32;
/// A program may start before its links are up, as in a new pod.
const FIRST_LINK_PATIENCE: Duration = Duration::from_secs(3);
const FIRST_LINK_LOOK_PERIOD: Duration = Duration::from_millis(25);

/// An interface for data, and the place of its ring threads.
pub(crate) struct Nic {
    pub(crate) interface: Interface,
    pub(crate) placement: Placement,
}

pub(crate) struct Paths {
    nics: Arc<[Nic]>,
    /// They belong to the NICs in turn.
    rings: Vec<Handle>,
    endpoints: Vec<String>,
    /// The paths of the first NIC, then those of the second, and so on.
    pub(super) balancer: Arc<Balancer>,
    rate_limit: Option<Arc<RateLimit>>,
    chunk_size: usize,
    /// No link has been seen up yet, nor waited for in vain.
    starting: AtomicBool,
}

impl Paths {
    pub(crate) fn new(
        nics: Arc<[Nic]>,
        rings: Vec<Handle>,
        endpoints: &[Endpoint],
        rate_limit: Option<Arc<RateLimit>>,
        chunk_size: Option<usize>,
    ) -> Option<Arc<Paths>> {
        if nics.is_empty() && endpoints.len() == 1 && rate_limit.is_none() && chunk_size.is_none() {
            return None;
        }
        let endpoints: Vec<String> = endpoints.iter().map(Endpoint::name).collect();
        let name = |path: usize| match (nics.get(path / endpoints.len()), &endpoints[path % endpoints.len()]) {
            (Some(nic), endpoint) => format!("{} to {endpoint}", nic.interface.name()),
            (None, endpoint) => endpoint.clone(),
        };
        let balancer = Balancer::new((0..nics.len().max(1) * endpoints.len()).map(name));
        let quantum = rate_limit.as_ref().map_or(usize::MAX, |rate_limit| rate_limit.quantum());
        let chunk_size = chunk_size.unwrap_or(usize::MAX).min(quantum);
        let starting = AtomicBool::new(!nics.is_empty());
        Some(Arc::new(Paths { nics, rings, endpoints, balancer, rate_limit, chunk_size, starting }))
    }

    pub(super) fn is_starting(&self) -> bool {
        self.starting.load(Relaxed)
    }

    pub(super) async fn await_first_link(&self) {
        let deadline = Instant::now() + FIRST_LINK_PATIENCE;
        let any_link = || self.nics.iter().any(|nic| nic.interface.is_running());
        while self.starting.load(Relaxed) && Instant::now() < deadline && !any_link() {
            sleep(FIRST_LINK_LOOK_PERIOD).await;
        }
        self.starting.store(false, Relaxed);
    }

    pub(super) fn nic_of_this_thread(&self) -> Option<usize> {
        let current = Handle::current()?;
        self.rings.iter().position(|ring| *ring == current)?.checked_rem(self.nics.len())
    }

    /// The NIC and the endpoint of a path.
    pub(super) fn ends(&self, path: usize) -> (usize, usize) {
        (path / self.endpoints.len(), path % self.endpoints.len())
    }

    pub(super) fn interface(&self, nic: usize) -> Option<&Interface> {
        self.nics.get(nic).map(|nic| &nic.interface)
    }

    pub(super) fn socket_options(&self, nic: usize) -> SocketOptions<'_> {
        let buffer_bytes = self.rate_limit.as_ref().map(|rate_limit| rate_limit.window());
        SocketOptions { interface: self.interface(nic), buffer_bytes }
    }

    pub(super) fn chunk_size(&self) -> usize {
        self.chunk_size
    }

    pub(super) fn has_sound_path(&self) -> bool {
        self.balancer.has_sound(|_| Fit::Good)
    }

    pub(super) fn has_several_nics(&self) -> bool {
        self.nics.len() > 1
    }

    pub(super) fn has_several_endpoints(&self) -> bool {
        self.endpoints.len() > 1
    }

    pub(crate) fn rate_limit(&self) -> Option<&Arc<RateLimit>> {
        self.rate_limit.as_ref()
    }

    /// The counters of each NIC, and of each endpoint if there are several.
    pub(crate) fn stats(&self) -> (Vec<LinkStats>, Vec<LinkStats>) {
        let (paths, count) = (self.balancer.stats(), self.endpoints.len());
        let nics = self.nics.iter().zip(paths.chunks(count)).map(|(nic, paths)| LinkStats {
            cpus: nic.placement.cpus.to_string(),
            ..LinkStats::sum(nic.interface.name(), paths.iter())
        });
        let endpoints = self.endpoints.iter().enumerate().filter(|_| self.has_several_endpoints());
        let endpoints = endpoints.map(|(index, name)| LinkStats::sum(name, paths[index..].iter().step_by(count)));
        (nics.collect(), endpoints.collect())
    }
}
