//! The process-wide pool of page-aligned blocks behind [`Buffer`](super::Buffer).
//!
//! The lock is only ever tried: a busy pool is bypassed, so no ring waits on it and a fork cannot wedge it.

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const PAGE_BYTES: usize = 4096;
/// Smaller blocks come from the allocator, since a process may hold only about 65,000 mappings.
const MAPPED_FROM_BYTES: usize = 128 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const POOLED_MAX_BYTES: usize = 16 << 20;
const IDLE_MAX_BYTES: usize = 32 << 20;

static IDLE: Mutex<Idle> = Mutex::new(Idle { by_size: BTreeMap::new(), bytes: 0 });
static IN_USE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Idle {
    by_size: BTreeMap<usize, Vec<Allocation>>,
    bytes: usize,
}

/// The bytes held by live buffers.
pub fn bytes_in_use() -> usize {
    IN_USE_BYTES.load(Ordering::Relaxed)
}

/// Gives every idle block back to the system.
pub fn release_idle() {
    let Ok(mut idle) = IDLE.try_lock() else { return };
    idle.bytes = 0;
    let blocks = std::mem::take(&mut idle.by_size);
    drop(idle);
    drop(blocks);
}

/// The memory that a buffer of `len` bytes takes. Pooled sizes go up in steps of at most an eighth.
pub fn footprint(len: usize) -> usize {
    let step = if len <= POOLED_MAX_BYTES { len.next_power_of_two() / 16 } else { 0 };
    len.max(1).checked_next_multiple_of(step.max(PAGE_BYTES)).unwrap_or(usize::MAX)
}

pub(super) fn take(len: usize, zeroed: bool) -> io::Result<Block> {
    let size = footprint(len);
    let reused = IDLE.try_lock().ok().and_then(|mut idle| {
        let allocation = idle.by_size.get_mut(&size)?.pop()?;
        idle.bytes -= size;
        Some(allocation)
    });
    if zeroed && let Some(allocation) = &reused {
        // SAFETY: the allocation has `size >= len` bytes, and left the pool just now.
        unsafe { allocation.start.write_bytes(0, len) };
    }
    let allocation = reused.map_or_else(|| Allocation::zeroed(size), Ok)?;
    IN_USE_BYTES.fetch_add(size, Ordering::Relaxed);
    Ok(Block(Some(allocation)))
}

/// An allocation on its way back to the pool.
pub(super) struct Block(Option<Allocation>);

impl Block {
    pub(super) fn start(&self) -> NonNull<u8> {
        self.0.as_ref().expect("emptied only by drop").start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(allocation) = self.0.take() else { return };
        IN_USE_BYTES.fetch_sub(allocation.size, Ordering::Relaxed);
        if allocation.size <= POOLED_MAX_BYTES
            && let Ok(mut idle) = IDLE.try_lock()
            && idle.bytes + allocation.size <= IDLE_MAX_BYTES
        {
            idle.bytes += allocation.size;
            idle.by_size.entry(allocation.size).or_default().push(allocation);
        }
    }
}

struct Allocation {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: plain memory with one owner, tied to no thread.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference reveals only the address.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn zeroed(size: usize) -> io::Result<Allocation> {
        let start = if size < MAPPED_FROM_BYTES {
            // SAFETY: `footprint` never gives zero.
            unsafe { alloc::alloc_zeroed(small_layout(size)) }
        } else {
            let access = ProtFlags::READ | ProtFlags::WRITE;
            // SAFETY: the kernel picks the address, so nothing existing is replaced.
            let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), size, access, MapFlags::PRIVATE) }?;
            if size >= HUGE_PAGE_BYTES {
                // SAFETY: advice on our own mapping, which changes no contents. It saves most page faults.
                let _ = unsafe { mm::madvise(start, size, Advice::LinuxHugepage) };
            }
            start.cast()
        };
        Ok(Allocation { start: NonNull::new(start).ok_or(io::ErrorKind::OutOfMemory)?, size })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.size < MAPPED_FROM_BYTES {
            // SAFETY: allocated in `zeroed` with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), small_layout(self.size)) };
        } else {
            // SAFETY: mapped in `zeroed` with this size, and no buffer refers to it any more.
            let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.size) };
        }
    }
}

fn small_layout(size: usize) -> Layout {
    Layout::from_size_align(size, PAGE_BYTES).expect("a small size and a power of two")
}
