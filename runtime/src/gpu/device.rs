//! One open GPU.

use super::api::NOT_READY;
use super::library::Library;
use super::session::{Session, Worker};
use super::span::{Allocation, Span};
use super::staging::Staging;
use super::{DeviceInfo, GpuBuffer, GpuBuilder, GpuError, GpuVendor, exit};
use crate::{Driver, Process, RingThread, TaskError, timeout};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io};

/// However short the copy timeout is: a healthy driver can take long over gigabytes.
const CALL_TIMEOUT_MIN: Duration = Duration::from_secs(2);

/// An AMD or NVIDIA GPU, with its streams and its pinned staging memory. Clones share them.
///
/// It is closed once the last clone and the last of its buffers are gone.
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<Opened>);

pub(super) struct Opened {
    info: DeviceInfo,
    pub(super) settings: GpuBuilder,
    pub(super) library: &'static Library,
    /// Only the workers keep it, so that it never ends on a ring thread.
    session: Weak<Session>,
    pub(super) copier: Worker,
    /// Apart from the copier, since a free waits for all the work on the device.
    pub(super) allocator: Worker,
    /// Runs the copies that are awaited outside any transfer.
    pub(super) ring: RingThread,
    pub(super) staging: Staging,
    pub(super) next_stream: AtomicUsize,
    pub(super) process: Process,
}

impl Gpu {
    /// Opens the GPU with this number, with the default settings. See [`GpuBuilder::open`].
    pub fn open(index: usize) -> Result<Gpu, GpuError> {
        Gpu::builder().open(index)
    }

    /// Starts from the default settings.
    pub fn builder() -> GpuBuilder {
        GpuBuilder::default()
    }

    pub(super) fn start(mut session: Session, index: usize, settings: &GpuBuilder) -> Result<Gpu, GpuError> {
        let (library, info) = (session.library, session.library.describe(index)?);
        let staging = Staging::new(session.equip(settings.staging_bytes)?, settings.staging_bytes);
        library.exit_handler.call_once(exit::install_handler);
        let session = Arc::new(session);
        let no_thread = |cause: io::Error| GpuError::new(format!("cannot start a thread for the GPU: {cause}"));
        let worker = |job: &str| Worker::start(format!("objring-{job}{index}"), session.clone()).map_err(no_thread);
        Ok(Gpu(Arc::new(Opened {
            info,
            settings: settings.clone(),
            library,
            session: Arc::downgrade(&session),
            copier: worker("copy")?,
            allocator: worker("alloc")?,
            ring: RingThread::start(&format!("objring-gpu{index}"), Driver::Epoll).map_err(no_thread)?,
            staging,
            next_stream: AtomicUsize::new(0),
            process: Process::current(),
        })))
    }

    /// Allocates `len` bytes of device memory, aligned to 256 and not cleared. Any executor can await it.
    pub fn alloc(&self, len: usize) -> impl Future<Output = Result<GpuBuffer, GpuError>> + Send + use<> {
        let gpu = self.clone();
        async move {
            let (own, watching) = (gpu.clone(), gpu.clone());
            let making = gpu.0.allocator.run(move |session| Allocation::make(own, session, len).map(Span::whole));
            let watched = gpu.0.ring.handle().spawn(async move || watching.unless_stuck("an allocation", making).await);
            watched.await???.map(GpuBuffer)
        }
    }

    /// Awaits, on a ring thread, a call that may be waiting for the device.
    #[doc(hidden)]
    pub async fn unless_stuck<T>(&self, what: &str, call: impl Future<Output = T>) -> Result<T, GpuError> {
        let limit = self.0.settings.copy_timeout.max(CALL_TIMEOUT_MIN);
        let stuck = || format!("{what} on GPU {} is stuck after {limit:?}", self.index());
        timeout(limit, call).await.map_err(|_| self.0.library.error(&stuck(), NOT_READY))
    }

    /// Its number in the vendor's library.
    pub fn index(&self) -> usize {
        self.0.info.index
    }

    /// Whose library drives it.
    pub fn vendor(&self) -> GpuVendor {
        self.0.library.vendor
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        &self.0.info.name
    }

    /// Its place on PCI, such as `0000:3b:00.0`.
    pub fn pci_address(&self) -> &str {
        &self.0.info.pci_address
    }

    /// The bytes of pinned staging memory that it has.
    pub fn staging_size(&self) -> usize {
        self.0.settings.staging_bytes
    }

    /// The most of its staging memory that has been in use at once.
    #[doc(hidden)]
    pub fn staging_peak(&self) -> usize {
        self.0.staging.peak()
    }

    /// For a helper thread. The workers last as long as this GPU does.
    pub(super) fn session(&self) -> Arc<Session> {
        self.0.session.upgrade().expect("the workers hold it")
    }

    pub(super) fn check_process(&self) -> Result<(), GpuError> {
        if self.0.process.has_forked() { Err(TaskError::Forked.into()) } else { Ok(()) }
    }
}

impl Opened {
    pub(super) fn is(&self, library: &Library, index: usize, settings: &GpuBuilder) -> bool {
        let limits = |settings: &GpuBuilder| (settings.staging_bytes, settings.copy_timeout);
        std::ptr::eq(self.library, library) && (self.info.index, limits(&self.settings)) == (index, limits(settings))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GPU {} ({})", self.vendor(), self.index(), self.name())
    }
}
