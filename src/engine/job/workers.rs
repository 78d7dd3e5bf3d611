//! The ring threads and the scheduler, which several clients can share.

use super::activity::Activity;
use super::counters::Counters;
use super::endpoint::{EndpointState, Endpoints};
use crate::endpoint::{NetworkSettings, Nic, RateLimit};
use crate::engine::connection::Pool;
use crate::engine::scheduler::Scheduler;
use crate::protocol::s3::address::Endpoint;
use crate::{Error, ErrorKind, Result};
use objring_runtime::{Driver, Handle, Process, RingThread, pool, sleep, unblock};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Semaphore;

const HOUSEKEEPING_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct EngineSettings {
    pub(crate) threads: usize,
    pub(crate) driver: Driver,
    pub(crate) concurrency: usize,
    pub(crate) connections: usize,
    pub(crate) self_tuning: bool,
    pub(crate) open_files: usize,
    pub(crate) memory_limit: u64,
    pub(crate) nics: Arc<[Nic]>,
    pub(crate) rate_limit: Option<Arc<RateLimit>>,
}

pub(crate) struct Engine {
    /// They belong to the NICs in turn, and there is at least one for each.
    pub(crate) rings: Vec<RingThread>,
    next_ring: AtomicUsize,
    pub(crate) nics: Arc<[Nic]>,
    next_ring_of_nic: Vec<AtomicUsize>,
    pub(crate) rate_limit: Option<Arc<RateLimit>>,
    pub(crate) process: Process,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) open_files: Semaphore,
    pub(super) open_files_max: usize,
    endpoints: Endpoints,
    pub(crate) pool: Arc<Pool>,
    pub(crate) counters: Counters,
    pub(crate) activity: Arc<Activity>,
}

impl Engine {
    pub(crate) fn start(settings: &EngineSettings) -> Result<Arc<Engine>> {
        let start_ring = |index: usize| {
            let placement = index.checked_rem(settings.nics.len()).map(|nic| settings.nics[nic].placement.clone());
            RingThread::start_at(&format!("objring-{index}"), settings.driver, placement)
        };
        let rings: Vec<RingThread> = (0..settings.threads)
            .map(start_ring)
            .collect::<std::io::Result<_>>()
            .map_err(|cause| Error::caused(ErrorKind::Io, "cannot start a ring thread", cause))?;
        if let Some(reason) = rings[0].handle().driver().fallback_reason() {
            tracing::info!(reason, "using epoll");
        }
        let width = settings.concurrency.min(settings.connections);
        let engine = Arc::new(Engine {
            rings,
            next_ring: AtomicUsize::new(0),
            nics: Arc::clone(&settings.nics),
            next_ring_of_nic: settings.nics.iter().map(|_| AtomicUsize::new(0)).collect(),
            rate_limit: settings.rate_limit.clone(),
            process: Process::current(),
            scheduler: Scheduler::new(width, settings.memory_limit),
            open_files: Semaphore::new(settings.open_files),
            open_files_max: settings.open_files,
            endpoints: Endpoints::new(settings.self_tuning),
            pool: Arc::new(Pool::new(settings.connections)),
            counters: Counters::default(),
            activity: Activity::new(None),
        });
        let weak = Arc::downgrade(&engine);
        engine.rings[0].handle().spawn(move || keep_house(weak)).detach();
        Ok(engine)
    }

    /// What all clients of these nodes share, if they reach them in the same way.
    pub(crate) fn endpoint(
        &self,
        nodes: &[Endpoint],
        region: &str,
        network: NetworkSettings,
    ) -> Result<Arc<EndpointState>> {
        self.endpoints.find_or_add(nodes, region, network, &self.scheduler, &self.handles())
    }

    pub(crate) fn handles(&self) -> Vec<Handle> {
        self.rings.iter().map(|ring| ring.handle().clone()).collect()
    }

    /// The ring for a new call: the caller's own if it is on a live one of ours.
    pub(crate) fn nearest_ring(&self) -> &Handle {
        let current = Handle::current();
        let own = current.and_then(|current| self.rings.iter().map(RingThread::handle).find(|ring| **ring == current));
        own.filter(|ring| !ring.is_stopped()).unwrap_or_else(|| self.next_ring())
    }

    /// The next ring of `nic`, if it has a live one, and otherwise the next of all.
    pub(crate) fn next_ring_of(&self, nic: Option<usize>) -> &Handle {
        let own = nic.and_then(|nic| {
            let turn = self.next_ring_of_nic.get(nic)?.fetch_add(1, Ordering::Relaxed);
            let mut rings = self.rings[nic..].iter().step_by(self.nics.len());
            rings.nth(turn % rings.len()).map(RingThread::handle)
        });
        own.filter(|ring| !ring.is_stopped()).unwrap_or_else(|| self.next_ring())
    }

    /// The next live ring in turn. If none is left, whatever is spawned on the result fails at once.
    pub(crate) fn next_ring(&self) -> &Handle {
        let first = self.next_ring.fetch_add(1, Ordering::Relaxed) % self.rings.len();
        let mut in_turn = self.rings[first..].iter().chain(&self.rings).map(RingThread::handle);
        in_turn.find(|ring| !ring.is_stopped()).unwrap_or(self.rings[0].handle())
    }
}

async fn keep_house(engine: Weak<Engine>) {
    let mut calls_seen = 0;
    loop {
        sleep(HOUSEKEEPING_PERIOD).await;
        let Some(engine) = engine.upgrade() else { return };
        engine.pool.close_expired();
        engine.scheduler.tick();
        engine.endpoints.tick();
        let calls = engine.counters.calls.load(Ordering::Relaxed);
        if std::mem::replace(&mut calls_seen, calls) == calls && engine.activity.count() == 0 {
            pool::release_idle();
            if pool::heap_has_shrunk() {
                unblock(pool::trim_heap).detach();
            }
        }
    }
}
