//! All that one client is: an identity and settings, with a share of threads that may serve other clients too.

use super::activity::{Active, Activity};
use super::endpoint::EndpointState;
use super::workers::Engine;
use crate::endpoint::capabilities::Capabilities;
use crate::engine::connection::{RdmaSender, Sender};
use crate::engine::scheduler::{Priority, Share};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::put::Integrity;
use crate::{Error, Result};
use objring_runtime::{TaskError, timeout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use tokio::sync::Semaphore;

/// Calls are let in well beyond the requests, so that those never run dry, and a few long calls shut no others out.
const ADMITTED_MIN: usize = 1024;
const PARTS_HELD_MAX: usize = 32;

pub(crate) struct Tenant {
    pub(crate) sender: Arc<Sender>,
    pub(crate) rdma: RdmaState,
    pub(crate) tuning: Tuning,
    pub(crate) endpoint: Arc<EndpointState>,
    pub(crate) share: Arc<Share>,
    /// They are not the endpoint's, since what a probe can show depends on the rights of whoever makes it.
    pub(crate) capabilities: Capabilities,
    /// The most requests that it can have under way.
    pub(crate) requests_max: usize,
    /// For each priority. Calls wait here before they take any socket, file or buffer.
    admission: [Arc<Semaphore>; 3],
    pub(super) open_files: Semaphore,
    activity: Arc<Activity>,
    closed: AtomicBool,
    pub(crate) engine: Arc<Engine>,
}

pub(crate) struct TenantSettings {
    pub(crate) tuning: Tuning,
    pub(crate) weight: u32,
    pub(crate) requests_max: Option<usize>,
}

pub(crate) struct Tuning {
    pub(crate) part_size: u64,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) retry_for: Option<Duration>,
    pub(crate) stall_timeout: Duration,
    pub(crate) call_timeout: Option<Duration>,
    pub(crate) integrity: Integrity,
    /// Whether an upload that no CRC guards gets an MD5.
    pub(crate) upload_digests: bool,
    pub(crate) verify_downloads: bool,
    pub(crate) hedging: bool,
    pub(crate) gpu_staging: bool,
    pub(crate) probe_server: bool,
    pub(crate) direct_io: bool,
}

/// Whether a client has RDMA at all.
pub(crate) enum RdmaState {
    /// TCP was chosen.
    Unwanted,
    Unavailable(Arc<str>),
    Ready(Box<Rdma>),
}

pub(crate) struct Rdma {
    pub(crate) sender: RdmaSender,
    /// The dialects to try, in order.
    pub(crate) dialects: Vec<Dialect>,
    /// Fail, and do not fall back.
    pub(crate) demanded: bool,
    pub(crate) min_bytes: u64,
    /// The caller vouches that every server behind the endpoint knows tokens.
    pub(crate) single_puts: bool,
    /// Whether the last object of unknown size was worth RDMA, as a guess for the next.
    pub(crate) objects_are_large: AtomicBool,
}

impl Rdma {
    pub(crate) fn new(
        sender: RdmaSender,
        dialects: Vec<Dialect>,
        demanded: bool,
        min_bytes: u64,
        single_puts: bool,
    ) -> Rdma {
        let min_bytes = if demanded { 1 } else { min_bytes.max(1) };
        Rdma { sender, dialects, demanded, min_bytes, single_puts, objects_are_large: AtomicBool::new(demanded) }
    }
}

impl Tenant {
    pub(crate) fn new(
        engine: Arc<Engine>,
        endpoint: Arc<EndpointState>,
        sender: Arc<Sender>,
        rdma: RdmaState,
        settings: TenantSettings,
    ) -> Tenant {
        let own_limit = settings.requests_max.unwrap_or(usize::MAX);
        let requests_max = own_limit.min(engine.scheduler.sockets());
        Tenant {
            capabilities: Capabilities::new(sender.endpoint().is_aws()),
            share: Share::new(Arc::clone(&endpoint.limit), settings.weight, own_limit),
            admission: [(); 3].map(|()| Arc::new(Semaphore::new(ADMITTED_MIN.max(2 * requests_max)))),
            activity: Activity::new(Some(Arc::clone(&engine.activity))),
            open_files: Semaphore::new(engine.open_files_max - engine.open_files_max / 4),
            closed: AtomicBool::new(false),
            tuning: settings.tuning,
            requests_max,
            sender,
            rdma,
            endpoint,
            engine,
        }
    }

    pub(crate) fn check_process(&self) -> Result<()> {
        if self.engine.process.has_forked() { Err(TaskError::Forked.into()) } else { Ok(()) }
    }

    /// Gives the memory limit, unless `len` bytes are over it.
    pub(crate) fn check_memory(&self, len: u64) -> Result<u64> {
        match self.engine.scheduler.memory_limit() {
            limit if len <= limit => Ok(limit),
            limit => {
                Err(Error::limit(format!("this call needs {len} bytes at once, over the memory limit of {limit}")))
            }
        }
    }

    pub(crate) fn rdma(&self) -> Option<&Rdma> {
        match &self.rdma {
            RdmaState::Ready(rdma) => Some(rdma),
            _ => None,
        }
    }

    /// How many parts one stream or file may have in memory.
    pub(crate) fn parts_held_max(&self) -> usize {
        PARTS_HELD_MAX.min(self.requests_max + 1)
    }

    /// Keeps the client from counting as idle.
    pub(crate) fn active(&self) -> Active {
        self.activity.begin()
    }

    /// Whoever asks on a ring is polled again when that changes.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Cancels every call, and returns whether all cleaning up was done within `patience`.
    pub(crate) async fn close(&self, patience: Duration) -> bool {
        self.closed.store(true, SeqCst);
        self.engine.rings.iter().for_each(|ring| ring.handle().wake_all());
        let activity = Arc::clone(&self.activity);
        let waiting = self.engine.nearest_ring().spawn(async move || timeout(patience, activity.idle()).await.is_ok());
        waiting.await.unwrap_or(true)
    }

    pub(super) fn admission(&self, priority: Priority) -> Arc<Semaphore> {
        Arc::clone(&self.admission[priority as usize])
    }
}
