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

/// By start and then by identity, since adopted mappings may overlap each other and ours.
type Directory = BTreeMap<(usize, usize), Entry>;

struct Entry {
    end: usize,
    /// A child cannot end an adoption that it inherited, and may free the memory.
    adopted_by: Option<Process>,
    mapping: Weak<Mapping>,
}

/// Takes its mapping out of the directory when dropped, so that only transfers under way keep that alive.
pub(super) struct Adoption(Arc<Mapping>);

/// Every live mapping. A mapping that is missing here is only registered more often.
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
    pub(super) fn adopt(start: NonNull<u8>, size: usize, owner: Box<dyn Any + Send + Sync>) -> Adoption {
        Adoption(Mapping::of(Pages { start, size, owner: Some(owner) }))
    }

    fn of(pages: Pages) -> Arc<Mapping> {
        let (end, adopted_by) = (pages.start.addr().get() + pages.size, pages.owner.is_some().then(Process::current));
        let mapping = Arc::new(Mapping { registrations: Attachments::default(), pages: Some(pages) });
        if let Some(mut directory) = directory() {
            directory.insert(mapping.key(), Entry { end, adopted_by, mapping: Arc::downgrade(&mapping) });
        }
        mapping
    }

    /// The mapping that holds all of these bytes, if one does.
    pub(crate) fn around(address: usize, len: usize) -> Option<Arc<Mapping>> {
        let holds = |entry: &&Entry| address + len <= entry.end && !entry.adopted_by.is_some_and(Process::has_forked);
        directory()?.range(..=(address, usize::MAX)).map(|(_, entry)| entry).rfind(holds)?.mapping.upgrade()
    }

    fn key(&self) -> (usize, usize) {
        (self.start().addr().get(), ptr::from_ref(self).addr())
    }

    fn leave_directory(&self) {
        if let Some(mut directory) = directory() {
            directory.remove(&self.key());
        }
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.pages.as_ref().expect("taken only by drop").start
    }

    pub(crate) fn size(&self) -> usize {
        self.pages.as_ref().expect("taken only by drop").size
    }
}

impl Drop for Adoption {
    fn drop(&mut self) {
        self.0.leave_directory();
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.leave_directory();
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Its own pages, so that no other test's mapping is found there.
    fn pages() -> (Arc<Mapping>, usize) {
        let whole = Mapping::new(1 << 16).unwrap();
        let address = whole.start().addr().get();
        (whole, address)
    }

    fn adopt(whole: &Mapping, offset: usize, size: usize) -> Adoption {
        Mapping::adopt(whole.start().map_addr(|start| start.saturating_add(offset)), size, Box::new(()))
    }

    #[test]
    fn an_adoption_hides_no_mapping_that_it_overlaps() {
        let (whole, address) = pages();
        let finds_whole = || Mapping::around(address + 200, 8).is_some_and(|found| Arc::ptr_eq(&found, &whole));
        for offset in [0, 100] {
            let part = adopt(&whole, offset, 8);
            assert!(finds_whole());
            drop(part);
            assert!(finds_whole());
        }
    }

    #[test]
    fn no_new_transfer_keeps_an_adoption_that_has_ended() {
        let (whole, address) = pages();
        let part = adopt(&whole, 100, 8);
        let under_way = Mapping::around(address + 100, 8).unwrap();
        drop(part);
        assert_eq!((under_way.size(), Mapping::around(address + 100, 8).unwrap().size()), (8, whole.size()));
    }
}
