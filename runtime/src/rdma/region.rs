//! Registered memory, and the windows that open a part of it to one peer. Everything here blocks.

use super::context::Context;
use super::sys::*;
use super::{checked, created};
use crate::buffer::mapping::Mapping;
use crate::gpu::Allocation;
use std::any::Any;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const STANDING_ACCESS: u32 = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

static REGISTRATIONS: AtomicU64 = AtomicU64::new(0);

/// How many memory regions this process has registered.
pub fn registrations() -> u64 {
    REGISTRATIONS.load(Ordering::Relaxed)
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
        let attempt = || {
            // SAFETY: as the caller promises.
            let raw = unsafe { (context.verbs.ibv_reg_mr)(context.domain.as_ptr(), address as *mut _, len, access) };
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
        REGISTRATIONS.fetch_add(1, Ordering::Relaxed);
        Region { context, raw: Some(raw), takes_windows: access & IBV_ACCESS_MW_BIND != 0, no_dma_buf: None }
    }

    /// The registration of the pooled block around these bytes, made now if this is its first use.
    pub(super) fn standing(context: &'static Context, address: u64, len: usize) -> Option<Standing> {
        let mapping = Mapping::around(address as usize, len)?;
        let start = mapping.start().as_ptr().expose_provenance() as u64;
        let region = mapping.registrations.get(std::ptr::from_ref(context).addr(), || {
            // SAFETY: a mapping drops its registrations before it is unmapped, and no peer gets a right.
            unsafe { Region::register(context, start, mapping.size(), STANDING_ACCESS) }.ok()
        })?;
        Some(Standing { region, _memory: mapping })
    }

    /// The same for a GPU's allocation. A refusal stands too, since trying costs so much more.
    pub(super) fn standing_on_gpu(context: &'static Context, allocation: &Arc<Allocation>) -> Option<Standing> {
        let made = allocation.registrations.get(std::ptr::from_ref(context).addr(), || {
            let Allocation { start, len, .. } = **allocation;
            // SAFETY: an allocation drops its registrations before it is freed, and no peer gets a right.
            Some(
                unsafe { Region::register_on_gpu(context, allocation, start, len, STANDING_ACCESS) }.ok().map(Arc::new),
            )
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
    }
}

/// A type 2 memory window, which works only through the queue pair that binds it.
pub(super) struct Window {
    context: &'static Context,
    pub(super) raw: NonNull<ibv_mw>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Window {}

impl Window {
    /// `None` if the device has no such windows.
    pub(super) fn allocate(context: &'static Context) -> Option<Window> {
        // SAFETY: the domain is never freed.
        let raw = unsafe { context.header().ops.alloc_mw?(context.domain.as_ptr(), IBV_MW_TYPE_2) };
        Some(Window { context, raw: NonNull::new(raw)? })
    }

    /// The key to bind it under. The low byte is ours to choose, and a random one keeps an old key from fitting.
    pub(super) fn next_key(&self) -> u32 {
        // SAFETY: the window is allocated.
        let key = unsafe { self.raw.as_ref() }.rkey;
        key ^ u32::from(fastrand::u8(1..))
    }

    pub(super) fn release(self) -> io::Result<()> {
        let release = self.context.header().ops.dealloc_mw.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the window is allocated, and this consumes its only pointer.
        checked(unsafe { release(self.raw.as_ptr()) }, "ibv_dealloc_mw")
    }
}
