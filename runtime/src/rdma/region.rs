//! Registered memory, and the windows that open a part of it to a peer. Everything here blocks.

use super::context::Context;
use super::fork::Inheritance;
use super::sys::*;
use super::{checked, created};
use crate::buffer::mapping::Mapping;
use crate::gpu::Allocation;
use std::any::Any;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const STANDING_ACCESS: u32 = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

static REGISTRATIONS: AtomicU64 = AtomicU64::new(0);
/// The host memory that standing registrations keep locked.
static STANDING_BYTES: AtomicU64 = AtomicU64::new(0);

/// How many memory regions this process has registered.
pub fn registrations() -> u64 {
    REGISTRATIONS.load(Relaxed)
}

/// Whether the NIC's accesses to memory may overtake each other on PCIe, which some hosts need for the full rate.
#[derive(Clone, Copy)]
pub(super) enum Ordering {
    Strict,
    /// Only a completion on this host then shows that written bytes are in place.
    Relaxed,
}

impl Ordering {
    pub(super) fn access(self) -> u32 {
        match self {
            Ordering::Strict => 0,
            Ordering::Relaxed => IBV_ACCESS_RELAXED_ORDERING,
        }
    }

    /// Memory has a standing registration for each device and ordering that it is used with.
    fn key(self, context: &Context) -> usize {
        std::ptr::from_ref(context).addr() + self as usize
    }
}

/// A memory region. Whoever holds one keeps its memory alive for longer.
pub(super) struct Region {
    context: &'static Context,
    /// `None` once it is deregistered.
    raw: Option<NonNull<ibv_mr>>,
    /// Pages that are mapped read-only cannot be registered for windows.
    pub(super) takes_windows: bool,
    /// Why GPU memory was not registered as a dma-buf, if it was not.
    pub(super) no_dma_buf: Option<String>,
    /// Its share of [`STANDING_BYTES`].
    standing_bytes: u64,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Region {}
// SAFETY: as above; a shared reference only reads the keys.
unsafe impl Sync for Region {}

/// The registration of a pooled block or a GPU's allocation, which has no remote rights and lasts as long as that.
pub(super) struct Standing {
    pub(super) region: Arc<Region>,
    _memory: Arc<dyn Any + Send + Sync>,
}

impl Region {
    /// # Safety
    /// The memory must stay allocated until the region is released, and be the caller's to write if `access` lets
    /// a peer write it.
    pub(super) unsafe fn register(
        context: &'static Context,
        address: u64,
        len: usize,
        access: u32,
    ) -> io::Result<Region> {
        let call = format!("registering {len} bytes");
        let (domain, start) = (context.domain.as_ptr(), address as *mut _);
        let attempt = || {
            // SAFETY: as the caller promises.
            let raw = unsafe {
                match context.verbs.ibv_reg_mr_iova2 {
                    // It leaves relaxed ordering out where the kernel does not know it.
                    Some(register) => register(domain, start, len, address, access),
                    None => (context.verbs.ibv_reg_mr)(domain, start, len, access & !IBV_ACCESS_RELAXED_ORDERING),
                }
            };
            created(raw, &call)
        };
        let raw = match attempt() {
            // Idle blocks keep their registrations, which count against the limit on locked memory.
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => {
                crate::pool::release_idle();
                attempt()?
            }
            other => other?,
        };
        Ok(Region::new(context, raw, access))
    }

    /// Registers a GPU's memory as a dma-buf, or else as a plain region, which needs the vendor's peer-memory module.
    ///
    /// # Safety
    /// As for [`Region::register`], and the bytes must be within `allocation`.
    pub(super) unsafe fn register_on_gpu(
        context: &'static Context,
        allocation: &Allocation,
        address: u64,
        len: usize,
        access: u32,
    ) -> io::Result<Region> {
        allocation.make_copies_synchronous().map_err(io::Error::other)?;
        let as_dma_buf = || {
            // The kernel refuses a dma-buf that asks for windows.
            let access = access & !IBV_ACCESS_MW_BIND;
            let exported = allocation.export(address, len).map_err(io::Error::other)?;
            let too_old = || io::Error::other("this libibverbs cannot register a dma-buf");
            let (register, fd) =
                (context.verbs.ibv_reg_dmabuf_mr.ok_or_else(too_old)?, exported.descriptor.as_raw_fd());
            // SAFETY: as the caller promises. The region keeps the dma-buf, so its descriptor can be closed.
            let raw = unsafe { register(context.domain.as_ptr(), exported.offset, len, address, fd, access) };
            created(raw, "registering a dma-buf").map(|raw| Region::new(context, raw, access))
        };
        let refusal = match as_dma_buf() {
            Ok(region) => return Ok(region),
            Err(refusal) => refusal,
        };
        // SAFETY: as the caller promises.
        let mut region = unsafe { Region::register(context, address, len, access) }
            .map_err(|error| io::Error::new(error.kind(), format!("{refusal}; as a plain region, {error}")))?;
        region.no_dma_buf = Some(refusal.to_string());
        Ok(region)
    }

    fn new(context: &'static Context, raw: NonNull<ibv_mr>, access: u32) -> Region {
        REGISTRATIONS.fetch_add(1, Relaxed);
        Region {
            context,
            raw: Some(raw),
            takes_windows: access & IBV_ACCESS_MW_BIND != 0,
            no_dma_buf: None,
            standing_bytes: 0,
        }
    }

    /// The registration of the pooled block around these bytes. It is made at its first use, unless all of its kind
    /// would then lock more than `total_max` bytes.
    pub(super) fn standing(
        context: &'static Context,
        address: u64,
        len: usize,
        ordering: Ordering,
        total_max: u64,
    ) -> Option<Standing> {
        if context.inheritance == Inheritance::Nothing {
            return None;
        }
        let mapping = Mapping::around(address as usize, len)?;
        let start = mapping.start().as_ptr().expose_provenance() as u64;
        let region = mapping.registrations.get(ordering.key(context), || {
            let (size, access) = (mapping.size(), STANDING_ACCESS | ordering.access());
            if STANDING_BYTES.load(Relaxed) + size as u64 > total_max {
                return None;
            }
            // SAFETY: a mapping drops its registrations before it is unmapped, and no peer gets a right.
            let mut region = unsafe { Region::register(context, start, size, access) }.ok()?;
            region.standing_bytes = size as u64;
            STANDING_BYTES.fetch_add(region.standing_bytes, Relaxed);
            Some(region)
        })?;
        Some(Standing { region, _memory: mapping })
    }

    /// The same for a GPU's allocation. A refusal stands too, since trying costs so much more.
    pub(super) fn standing_on_gpu(
        context: &'static Context,
        allocation: &Arc<Allocation>,
        ordering: Ordering,
    ) -> Option<Standing> {
        let made = allocation.registrations.get(ordering.key(context), || {
            let Allocation { start, len, .. } = **allocation;
            let access = STANDING_ACCESS | ordering.access();
            // SAFETY: an allocation drops its registrations before it is freed, and no peer gets a right.
            Some(unsafe { Region::register_on_gpu(context, allocation, start, len, access) }.ok().map(Arc::new))
        })?;
        Some(Standing { region: Option::clone(&made)?, _memory: allocation.clone() })
    }

    pub(super) fn raw(&self) -> *mut ibv_mr {
        self.raw.expect("a released region is dropped").as_ptr()
    }

    pub(super) fn len(&self) -> usize {
        // SAFETY: the region is registered.
        unsafe { (*self.raw()).length }
    }

    /// The local key and the remote one.
    pub(super) fn keys(&self) -> (u32, u32) {
        // SAFETY: the region is registered.
        unsafe { ((*self.raw()).lkey, (*self.raw()).rkey) }
    }

    /// When this has succeeded, the NIC no longer touches the memory through this region.
    pub(super) fn release(&mut self) -> io::Result<()> {
        match self.raw.take().filter(|_| !self.context.process.has_forked()) {
            // SAFETY: the region is registered, and this is its only pointer.
            Some(raw) => checked(unsafe { (self.context.verbs.ibv_dereg_mr)(raw.as_ptr()) }, "ibv_dereg_mr"),
            None => Ok(()),
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // A lease releases a region with remote rights itself, and leaks the memory if that fails.
        let _ = self.release();
        STANDING_BYTES.fetch_sub(self.standing_bytes, Relaxed);
    }
}

/// A memory window. One of type 2 works only through the queue pair that binds it, and one of type 1 through any.
pub(super) struct Window {
    context: &'static Context,
    pub(super) raw: NonNull<ibv_mw>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Window {}

impl Window {
    /// `None` if the device has no such windows.
    pub(super) fn allocate(context: &'static Context, kind: u32) -> Option<Window> {
        // SAFETY: the domain is never freed.
        let raw = unsafe { context.header().ops.alloc_mw?(context.domain.as_ptr(), kind) };
        Some(Window { context, raw: NonNull::new(raw)? })
    }

    pub(super) fn key(&self) -> u32 {
        // SAFETY: the window is allocated.
        unsafe { self.raw.as_ref() }.rkey
    }

    /// The key to bind type 2 under. The low byte is ours to choose, and a random one keeps an old key from fitting.
    pub(super) fn next_key(&self) -> u32 {
        self.key() ^ u32::from(fastrand::u8(1..))
    }

    pub(super) fn release(self) -> io::Result<()> {
        let release = self.context.header().ops.dealloc_mw.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the window is allocated, and this consumes its only pointer.
        checked(unsafe { release(self.raw.as_ptr()) }, "ibv_dealloc_mw")
    }
}
