//! A large block, mapped on its own or adopted from the caller. It can be found by address, and carries its
//! registrations with devices.

use super::attachments::Attachments;
use crate::executor::Local;
use crate::{Process, unblock};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

const HUGE_PAGE_BYTES: usize = 2 << 20;

type Directory = BTreeMap<usize, Weak<Mapping>>;

/// Every live mapping, by its start. A mapping that is missing here is only registered more often.
static DIRECTORY: Mutex<Directory> = Mutex::new(BTreeMap::new());

pub(crate) struct Mapping {
    pub(crate) registrations: Attachments,
    /// Taken only by drop.
    pages: Option<Pages>,
}

struct Pages {
    start: NonNull<u8>,
    size: usize,
    /// The caller's. Without one, the pages are ours to unmap.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

// SAFETY: plain memory, tied to no thread.
unsafe impl Send for Pages {}
// SAFETY: a shared reference reveals only the address.
unsafe impl Sync for Pages {}

impl Mapping {
    pub(super) fn new(size: usize) -> io::Result<Arc<Mapping>> {
        // SAFETY: the kernel picks the address, so nothing existing is replaced.
        let start = unsafe {
            mm::mmap_anonymous(ptr::null_mut(), size, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
        }?;
        if size >= HUGE_PAGE_BYTES {
            // SAFETY: advice on our own mapping, which changes no contents. It saves most page faults.
            let _ = unsafe { mm::madvise(start, size, Advice::LinuxHugepage) };
        }
        Ok(Mapping::of(Pages {
            start: NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?,
            size,
            owner: None,
        }))
    }

    /// Memory that stays in place until `owner` is dropped.
    pub(super) fn adopt(start: NonNull<u8>, size: usize, owner: Box<dyn Any + Send + Sync>) -> Arc<Mapping> {
        Mapping::of(Pages { start, size, owner: Some(owner) })
    }

    fn of(pages: Pages) -> Arc<Mapping> {
        let mapping = Arc::new(Mapping { registrations: Attachments::default(), pages: Some(pages) });
        if let Some(mut directory) = directory() {
            directory.insert(mapping.start().addr().get(), Arc::downgrade(&mapping));
        }
        mapping
    }

    /// The mapping that holds all of these bytes, if one does.
    pub(crate) fn around(address: usize, len: usize) -> Option<Arc<Mapping>> {
        let nearest = directory()?.range(..=address).next_back()?.1.upgrade()?;
        (address + len <= nearest.start().addr().get() + nearest.size()).then_some(nearest)
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.pages.as_ref().expect("taken only by drop").start
    }

    pub(crate) fn size(&self) -> usize {
        self.pages.as_ref().expect("taken only by drop").size
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(mut directory) = directory() {
            directory.remove(&self.start().addr().get());
        }
        // In this order: a registration ends before its pages go.
        let remains = (std::mem::take(&mut self.registrations), self.pages.take());
        if !remains.0.is_empty() && Local::try_current().is_some() {
            unblock(move || drop(remains)).detach();
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: mapped with this size, and no buffer refers to it any more.
            let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.size) };
        }
    }
}

fn directory() -> Option<MutexGuard<'static, Directory>> {
    if Process::current().is_a_fork() { DIRECTORY.try_lock().ok() } else { DIRECTORY.lock().ok() }
}
