//! Registered memory, and the windows that open a part of it to one peer. Everything here blocks.

use super::context::Context;
use super::sys::*;
use super::{checked, created};
use crate::buffer::mapping::Mapping;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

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
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Region {}
// SAFETY: as above; a shared reference only reads the keys.
unsafe impl Sync for Region {}

/// A pooled block's registration, which has no remote rights and lasts as long as the block.
pub(super) struct Standing {
    pub(super) region: Arc<Region>,
    _mapping: Arc<Mapping>,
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
        REGISTRATIONS.fetch_add(1, Ordering::Relaxed);
        Ok(Region { context, raw: Some(raw), takes_windows: access & IBV_ACCESS_MW_BIND != 0 })
    }

    /// The registration of the pooled block around these bytes, made now if this is its first use.
    pub(super) fn standing(context: &'static Context, address: u64, len: usize) -> Option<Standing> {
        let mapping = Mapping::around(address as usize, len)?;
        let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
        let region = mapping.attachment(std::ptr::from_ref(context).addr(), |start, size| {
            // SAFETY: a mapping drops its attachments before it is unmapped, and no peer gets a right.
            unsafe { Region::register(context, start as u64, size, access) }.ok()
        })?;
        Some(Standing { region, _mapping: mapping })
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
