//! All that a NIC has been given for one lease, and the one place where it is taken back. Everything here blocks.
//!
//! The memory is released last, and only if every way to it has been closed. Otherwise it is leaked.

use super::connection_manager::Manager;
use super::dc_target::DcTarget;
use super::device::Port;
use super::queue_pair::QueuePair;
use super::region::{Region, Standing, Window};
use super::sys::*;
use super::{Remote, lock};
use crate::gpu::{Gpu, GpuBuffer, GpuBytes, Span};
use crate::{Buffer, Process};
use bytes::Bytes;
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

pub(super) struct Holdings {
    pub(super) port: Arc<Port>,
    /// `None` once revoked.
    memory: Option<Memory>,
    pub(super) address: u64,
    pub(super) len: usize,
    /// The one right that a peer may be given.
    pub(super) remote_access: u32,
    standing: Option<Standing>,
    /// Registered for this lease alone: with no remote rights, and with them.
    private: Option<Region>,
    exposed: Option<Region>,
    pub(super) window: Option<Window>,
    pub(super) queue_pair: Option<QueuePair>,
    pub(super) manager: Option<Manager>,
    pub(super) dc_target: Option<Arc<DcTarget>>,
}

impl Holdings {
    pub(super) fn new(port: Arc<Port>, memory: Memory) -> Holdings {
        let (address, len) = match &memory {
            Memory::Writable(buffer) => (buffer.address().expose_provenance() as u64, buffer.len()),
            Memory::Readable(bytes) => (bytes.as_ptr().expose_provenance() as u64, bytes.len()),
            Memory::GpuWritable(GpuBuffer(span)) | Memory::GpuReadable(GpuBytes(span)) => (span.address, span.len),
        };
        let remote_access = if memory.is_writable() { IBV_ACCESS_REMOTE_WRITE } else { IBV_ACCESS_REMOTE_READ };
        Holdings {
            port,
            memory: Some(memory),
            address,
            len,
            remote_access,
            standing: None,
            private: None,
            exposed: None,
            window: None,
            queue_pair: None,
            manager: None,
            dc_target: None,
        }
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.memory.is_none()
    }

    pub(super) fn is_writable(&self) -> bool {
        self.remote_access == IBV_ACCESS_REMOTE_WRITE
    }

    /// Registers the memory for our own requests and for a window, with no remote rights.
    pub(super) fn register(&mut self) -> io::Result<&Region> {
        if self.registered().is_none() {
            // A block too large to lock as a whole still works a slice at a time.
            self.standing = match self.memory.as_ref().and_then(Memory::on_gpu) {
                Some(span) => Region::standing_on_gpu(self.port.context, &span.allocation),
                None => Region::standing(self.port.context, self.address, self.len),
            };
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
        self.private = Some(self.own_region(IBV_ACCESS_MW_BIND).or_else(|_| self.own_region(0))?);
        Ok(())
    }

    /// Makes a window, if these bytes can have one, and says how a peer will name them once it is bound.
    pub(super) fn prepare_window(&mut self) -> io::Result<Option<Remote>> {
        let context = self.port.context;
        if self.register()?.len() > self.len && !context.enforces_window_bounds {
            self.register_privately()?;
        }
        if self.window.is_none() && self.register()?.takes_windows {
            self.window = Window::allocate(context);
        }
        Ok(self.window.as_ref().map(|window| Remote {
            address: self.address,
            len: self.len as u64,
            key: window.next_key(),
        }))
    }

    /// Opens exactly these bytes, in one direction, through a region of their own.
    pub(super) fn expose(&mut self) -> io::Result<Remote> {
        let region = match self.exposed.take() {
            Some(region) => region,
            None => self.own_region(self.remote_access)?,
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
        Err(io::Error::new(
            failure.kind(),
            format!("the NIC's access could not be revoked, so the memory is lost: {failure}"),
        ))
    }
}

/// A lease's entry in the table of operations. However that entry goes, the lease is revoked first.
pub(crate) struct Revoker {
    holdings: Arc<Mutex<Holdings>>,
    process: Process,
}

impl Revoker {
    pub(super) fn new(holdings: Arc<Mutex<Holdings>>) -> Revoker {
        Revoker { holdings, process: Process::current() }
    }
}

impl Drop for Revoker {
    fn drop(&mut self) {
        if self.process.has_forked() {
            // The queue pair and the connection are the parent's, and no NIC reaches the child's copy of the memory.
            return std::mem::forget(Arc::clone(&self.holdings));
        }
        // A helper thread has normally done it. This is for a ring that stops, and a lease that was forgotten.
        let memory = lock(&self.holdings).revoke();
        drop(memory);
    }
}
