//! All that a NIC has been given for one lease, and the one place where it is taken back. Everything here blocks.
//!
//! The memory is released last, and only if every way to it has been closed. Otherwise it is leaked.

use super::address::Address;
use super::connection_manager::Manager;
use super::dc_target::DcTarget;
use super::device::Port;
use super::queue_pair::QueuePair;
use super::region::{Ordering, Region, Standing, Window};
use super::sys::*;
use super::{Remote, lock};
use crate::gpu::{Gpu, GpuBuffer, GpuBytes, Span};
use crate::{Buffer, Process};
use bytes::Bytes;
use rustix::process::{Resource, getrlimit};
use std::io;
use std::sync::{Arc, Mutex};

/// The bytes of a lease, and so the one direction in which a peer can be let at them.
#[derive(Debug)]
pub enum Memory {
    /// A destination: a peer may write it, and never read it.
    Writable(Buffer),
    /// A source: a peer may read it, and never write it.
    Readable(Bytes),
    /// A destination on a GPU.
    GpuWritable(GpuBuffer),
    /// A source on a GPU.
    GpuReadable(GpuBytes),
}

impl Memory {
    /// The GPU that holds it, unless it is the host's.
    pub fn gpu(&self) -> Option<&Gpu> {
        self.on_gpu().map(|span| &span.allocation.gpu)
    }

    fn on_gpu(&self) -> Option<&Span> {
        match self {
            Memory::GpuWritable(GpuBuffer(span)) | Memory::GpuReadable(GpuBytes(span)) => Some(span),
            Memory::Writable(_) | Memory::Readable(_) => None,
        }
    }

    pub(super) fn is_writable(&self) -> bool {
        matches!(self, Memory::Writable(_) | Memory::GpuWritable(_))
    }
}

pub(super) struct LeaseResources {
    pub(super) port: Arc<Port>,
    /// `None` once revoked.
    memory: Option<Memory>,
    pub(super) address: u64,
    pub(super) len: usize,
    /// The one right that a peer may be given.
    pub(super) remote_access: u32,
    /// Fixed once it is chosen, so that a token and its queue pair agree.
    source: Option<Address>,
    standing: Option<Standing>,
    /// Registered for this lease alone: with no remote rights, and with them.
    private: Option<Region>,
    exposed: Option<Region>,
    pub(super) window: Option<Window>,
    pub(super) queue_pair: Option<QueuePair>,
    pub(super) manager: Option<Manager>,
    pub(super) dc_target: Option<Arc<DcTarget>>,
    pub(super) on_loss: Option<Box<dyn FnOnce() + Send>>,
}

impl LeaseResources {
    pub(super) fn new(port: Arc<Port>, memory: Memory) -> LeaseResources {
        let (address, len) = match &memory {
            Memory::Writable(buffer) => (buffer.address().expose_provenance() as u64, buffer.len()),
            Memory::Readable(bytes) => (bytes.as_ptr().expose_provenance() as u64, bytes.len()),
            Memory::GpuWritable(GpuBuffer(span)) | Memory::GpuReadable(GpuBytes(span)) => (span.address, span.len),
        };
        let remote_access = if memory.is_writable() { IBV_ACCESS_REMOTE_WRITE } else { IBV_ACCESS_REMOTE_READ };
        LeaseResources {
            port,
            memory: Some(memory),
            address,
            len,
            remote_access,
            source: None,
            standing: None,
            private: None,
            exposed: None,
            window: None,
            queue_pair: None,
            manager: None,
            dc_target: None,
            on_loss: None,
        }
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.memory.is_none()
    }

    pub(super) fn is_writable(&self) -> bool {
        self.remote_access == IBV_ACCESS_REMOTE_WRITE
    }

    /// The address that this lease sends from.
    pub(super) fn source(&mut self) -> io::Result<Address> {
        self.source.map_or_else(|| self.choose_source(None), Ok)
    }

    pub(super) fn choose_source(&mut self, peer: Option<[u8; 16]>) -> io::Result<Address> {
        Ok(*self.source.insert(self.port.address(peer)?))
    }

    /// The ordering for a transfer whose end brings no completion here. A reply could overtake relaxed writes.
    pub(super) fn ordering_without_completion(&self) -> Ordering {
        if self.is_writable() { Ordering::Strict } else { Ordering::Relaxed }
    }

    fn find_standing(&self, ordering: Ordering, host_bytes_max: u64) -> Option<Standing> {
        match self.memory.as_ref().and_then(Memory::on_gpu) {
            Some(span) => Region::standing_on_gpu(self.port.context, &span.allocation, ordering),
            None => Region::standing(self.port.context, self.address, self.len, ordering, host_bytes_max),
        }
    }

    /// Registers the memory for our own requests and for a peer's window, with no remote rights.
    pub(super) fn register(&mut self) -> io::Result<&Region> {
        if self.registered().is_none() {
            // A block too large to lock as a whole still works a slice at a time.
            self.standing = self.find_standing(Ordering::Relaxed, u64::MAX);
            if self.standing.is_none() {
                self.register_privately()?;
            }
        }
        Ok(self.registered().expect("it was just made"))
    }

    pub(super) fn registered(&self) -> Option<&Region> {
        self.private.as_ref().or(self.standing.as_ref().map(|standing| &*standing.region))
    }

    fn register_privately(&mut self) -> io::Result<()> {
        let register = |access| self.own_region(access | Ordering::Relaxed.access());
        self.private = Some(register(IBV_ACCESS_MW_BIND).or_else(|_| register(0))?);
        Ok(())
    }

    /// Makes a window, if these bytes can have one, and says how a peer will name them once it is bound.
    pub(super) fn prepare_window(&mut self) -> io::Result<Option<Remote>> {
        let context = self.port.context;
        if self.register()?.len() > self.len && !context.enforces_window_bounds {
            self.register_privately()?;
        }
        if self.window.is_none() && self.register()?.takes_windows {
            self.window = Window::allocate(context, IBV_MW_TYPE_2);
        }
        Ok(self.window.as_ref().map(|window| Remote {
            address: self.address,
            len: self.len as u64,
            key: window.next_key(),
        }))
    }

    /// Opens exactly these bytes, in one direction, through a window on their standing registration, if that can be.
    pub(super) fn expose_by_window(&mut self) -> Option<Remote> {
        let (context, own) = (self.port.context, self.source().ok()?);
        let has_windows = |standing: &Standing| standing.region.takes_windows;
        if self.memory.as_ref()?.gpu().is_some() {
            // It has this registration already, and a second would be no better.
            self.find_standing(Ordering::Relaxed, 0).filter(has_windows)?;
        }
        if self.window.is_some() || self.registered().is_some() {
            return None;
        }
        // A block stays locked while its caller keeps it, which must leave room for regions of single transfers.
        let spare = getrlimit(Resource::Memlock).current.map_or(u64::MAX, |limit| limit / 2);
        let standing = self.find_standing(self.ordering_without_completion(), spare).filter(has_windows);
        let standing =
            standing.filter(|standing| context.enforces_window_bounds || standing.region.len() == self.len)?;
        let window = self.window.insert(Window::allocate(context, IBV_MW_TYPE_1)?);
        let (mr, address, len) = (self.standing.insert(standing).region.raw(), self.address, self.len as u64);
        let to = ibv_mw_bind_info { mr, addr: address, length: len, mw_access_flags: self.remote_access };
        // SAFETY: the window covers only the lease's memory, and `revoke` releases it first.
        unsafe { self.port.bind(own, window, to) }.map(|key| Remote { address, len, key })
    }

    /// Opens exactly these bytes, in one direction, through a region of their own.
    pub(super) fn expose(&mut self, ordering: Ordering) -> io::Result<Remote> {
        let region = match self.exposed.take() {
            Some(region) => region,
            None => self.own_region(self.remote_access | ordering.access())?,
        };
        Ok(Remote { address: self.address, len: self.len as u64, key: self.exposed.insert(region).keys().1 })
    }

    fn own_region(&self, access: u32) -> io::Result<Region> {
        let local = if self.is_writable() { IBV_ACCESS_LOCAL_WRITE } else { 0 };
        let (context, access) = (self.port.context, access | local);
        // SAFETY: `revoke` releases the region before the memory, and only a buffer that we own is ever writable.
        unsafe {
            match self.memory.as_ref().and_then(Memory::on_gpu) {
                Some(span) => Region::register_on_gpu(context, &span.allocation, self.address, self.len, access),
                None => Region::register(context, self.address, self.len, access),
            }
        }
    }

    pub(super) fn queue_pair(&self) -> io::Result<&QueuePair> {
        self.queue_pair
            .as_ref()
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, "the lease has no queue pair"))
    }

    /// Closes every way to the memory, and returns it. It gives an error the second time.
    pub(super) fn revoke(&mut self) -> io::Result<Memory> {
        let memory = self.memory.take().ok_or_else(|| io::Error::other("the lease has ended"))?;
        if let (Some(_), Some(queue_pair)) = (&self.window, &self.queue_pair) {
            // A bound window must go before its queue pair, and a bind still in the queue must not outlive the window.
            queue_pair.halt();
        }
        let steps = [
            self.window.take().map(Window::release),
            self.queue_pair.take().map(QueuePair::destroy),
            self.exposed.take().map(|mut region| region.release()),
            self.private.take().map(|mut region| region.release()),
        ];
        (self.manager, self.dc_target) = (None, None);
        let standing = self.standing.take();
        let Some(failure) = steps.into_iter().flatten().find_map(Result::err) else { return Ok(memory) };
        std::mem::forget(standing);
        memory.on_gpu().into_iter().for_each(Span::give_up);
        match memory {
            Memory::Writable(buffer) => buffer.forfeit(),
            other => std::mem::forget(other),
        }
        self.on_loss.take().into_iter().for_each(|tell| tell());
        Err(io::Error::new(
            failure.kind(),
            format!("the NIC's access could not be revoked, so the memory is lost: {failure}"),
        ))
    }
}

/// A lease's entry in the table of operations. However that entry goes, the lease is revoked first.
pub(crate) struct Revoker {
    resources: Arc<Mutex<LeaseResources>>,
    process: Process,
}

impl Revoker {
    pub(super) fn new(resources: Arc<Mutex<LeaseResources>>) -> Revoker {
        Revoker { resources, process: Process::current() }
    }
}

impl Drop for Revoker {
    fn drop(&mut self) {
        if self.process.has_forked() {
            // The queue pair and the connection are the parent's, and no NIC reaches the child's copy of the memory.
            return std::mem::forget(Arc::clone(&self.resources));
        }
        // A helper thread has normally done it. This is for a ring that stops, and a lease that was forgotten.
        let memory = lock(&self.resources).revoke();
        drop(memory);
    }
}
