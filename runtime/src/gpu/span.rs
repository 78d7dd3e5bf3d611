//! A run of device memory, and what keeps it allocated. The CPU never reads or writes it.

use super::api::DmaBuf;
use super::session::Session;
use super::{Gpu, GpuError};
use crate::buffer::attachments::Attachments;
use crate::inbox::completion::Sender;
use crate::{Loan, lock};
use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub(crate) struct Span {
    pub(crate) allocation: Arc<Allocation>,
    pub(crate) address: u64,
    pub(crate) len: usize,
    pub(super) loan: Option<Arc<Lent>>,
}

pub(crate) struct Allocation {
    pub(crate) gpu: Gpu,
    pub(crate) start: u64,
    pub(crate) len: usize,
    pub(crate) registrations: Attachments,
    copies_are_synchronous: AtomicBool,
    /// The caller's. Without one, the memory is ours to free.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

/// Tells a lender when the last span of its loan is gone.
pub(super) struct Lent {
    sender: Mutex<Option<Sender<()>>>,
    /// The loan that the lender had itself, which cannot end before this one.
    outer: Option<Arc<Lent>>,
}

impl Span {
    pub(super) fn whole(allocation: Allocation) -> Span {
        Span { address: allocation.start, len: allocation.len, allocation: Arc::new(allocation), loan: None }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Span {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is not within {} bytes", self.len);
        Span { address: self.address + range.start as u64, len: range.len(), ..self.clone() }
    }

    /// Tells whoever lent this that a device may touch it for a long time yet, so that they stop waiting.
    pub(crate) fn give_up(&self) {
        for lent in std::iter::successors(self.loan.as_ref(), |lent| lent.outer.as_ref()) {
            let sender = lock(&lent.sender).take();
            drop(sender);
        }
    }

    pub(super) fn lend(&self) -> (Span, Loan<()>) {
        let (sender, returned) = Loan::new();
        let lent = Lent { sender: Mutex::new(Some(sender)), outer: self.loan.clone() };
        (Span { loan: Some(Arc::new(lent)), ..self.clone() }, returned)
    }
}

impl Allocation {
    pub(super) fn make(gpu: Gpu, session: &Session, len: usize) -> Result<Allocation, GpuError> {
        // Neither vendor gives an address for no bytes.
        let start = session.call(|api| api.allocate(len.max(1)))?;
        Ok(Allocation::new(gpu, start, len, None))
    }

    pub(super) fn foreign(gpu: Gpu, start: u64, len: usize, owner: Box<dyn Any + Send + Sync>) -> Allocation {
        Allocation::new(gpu, start, len, Some(owner))
    }

    fn new(gpu: Gpu, start: u64, len: usize, owner: Option<Box<dyn Any + Send + Sync>>) -> Allocation {
        Allocation {
            gpu,
            start,
            len,
            registrations: Attachments::default(),
            copies_are_synchronous: false.into(),
            owner,
        }
    }

    /// GPUDirect RDMA requires this before a NIC is given the memory. It blocks.
    pub(crate) fn make_copies_synchronous(&self) -> Result<(), GpuError> {
        if !self.copies_are_synchronous.load(Ordering::Acquire) {
            // SAFETY: the memory is mapped for as long as the allocation is.
            self.gpu.session().call(|api| unsafe { api.make_copies_synchronous(self.start) })?;
            self.copies_are_synchronous.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// A dma-buf that holds these bytes of the allocation. It blocks.
    pub(crate) fn export(&self, address: u64, len: usize) -> Result<DmaBuf, GpuError> {
        // SAFETY: the bytes are mapped for as long as the allocation is, and exporting them changes nothing.
        let exported = self.gpu.session().call(|api| unsafe { api.export(address, len) }.transpose())?;
        let too_old = || GpuError::new(format!("this {} library cannot export a dma-buf", self.gpu.vendor()));
        exported.ok_or_else(too_old)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let (registrations, owner, start) = (std::mem::take(&mut self.registrations), self.owner.take(), self.start);
        self.gpu.0.allocator.post(move |session| {
            drop(registrations);
            if owner.is_none() {
                // SAFETY: we allocated it, and its last span and registration are gone.
                let _ = session.enter(|api| unsafe { api.free(start) });
            }
        });
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let sender = lock(&self.sender).take();
        sender.into_iter().for_each(|sender| sender.send(()));
    }
}
