//! The process-wide pool of page-aligned blocks behind [`Buffer`](super::Buffer).
//!
//! The lock is only ever tried: a busy pool is bypassed, so no ring waits on it and a fork cannot wedge it.

use super::Buffer;
use super::mapping::Mapping;
use crate::placement;
use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

const PAGE_BYTES: usize = 4096;
/// Smaller blocks come from the allocator, since a process may hold only about 65,000 mappings.
const MAPPED_FROM_BYTES: usize = 128 << 10;
const POOLED_MAX_BYTES: usize = 16 << 20;
const IDLE_MAX_BYTES: usize = 32 << 20;

static IDLE: Mutex<Idle> = Mutex::new(Idle { by_size: BTreeMap::new(), bytes: 0 });
static IN_USE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Idle {
    /// Each NUMA node has its own blocks.
    by_size: BTreeMap<(Option<u32>, usize), Vec<Allocation>>,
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

/// Swaps a whole pooled buffer from another NUMA node for one from this thread's. Its contents are lost.
pub fn swap_for_local(buffer: Buffer) -> Buffer {
    let Some(node) = placement::node() else { return buffer };
    let remote = buffer.owner.downcast_ref::<Block>().is_some_and(|block| block.1 != Some(node));
    let whole = remote && Arc::strong_count(&buffer.owner) == 1 && buffer.len() <= POOLED_MAX_BYTES;
    if whole { Buffer::for_overwrite(buffer.len()).unwrap_or(buffer) } else { buffer }
}

pub(super) fn take(len: usize, zeroed: bool) -> io::Result<Block> {
    let (size, node) = (footprint(len), placement::node());
    let reused = IDLE.try_lock().ok().and_then(|mut idle| {
        let allocation = idle.by_size.get_mut(&(node, size))?.pop()?;
        idle.bytes -= size;
        Some(allocation)
    });
    if zeroed && let Some(allocation) = &reused {
        // SAFETY: the allocation has `size >= len` bytes, and left the pool just now.
        unsafe { allocation.start().write_bytes(0, len) };
    }
    let allocation = reused.map_or_else(|| Allocation::zeroed(size, node), Ok)?;
    IN_USE_BYTES.fetch_add(size, Ordering::Relaxed);
    Ok(Block(Some(allocation), node))
}

/// An allocation on its way back to the pool of its NUMA node.
pub(super) struct Block(Option<Allocation>, Option<u32>);

impl Block {
    pub(super) fn start(&self) -> NonNull<u8> {
        self.0.as_ref().expect("emptied only by drop").start()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(allocation) = self.0.take() else { return };
        IN_USE_BYTES.fetch_sub(allocation.size(), Ordering::Relaxed);
        if allocation.size() <= POOLED_MAX_BYTES
            && let Ok(mut idle) = IDLE.try_lock()
            && idle.bytes + allocation.size() <= IDLE_MAX_BYTES
        {
            idle.bytes += allocation.size();
            idle.by_size.entry((self.1, allocation.size())).or_default().push(allocation);
        }
    }
}

enum Allocation {
    Small { start: NonNull<u8>, size: usize },
    Mapped(Arc<Mapping>),
}

// SAFETY: plain memory with one owner, tied to no thread.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference reveals only the address.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn zeroed(size: usize, node: Option<u32>) -> io::Result<Allocation> {
        if size >= MAPPED_FROM_BYTES {
            let mapping = Mapping::new(size)?;
            // A larger one is filled in parts, each of which gets the node of the thread that receives it.
            if let Some(node) = node.filter(|_| size <= POOLED_MAX_BYTES) {
                placement::prefer_node(mapping.start(), size, node);
            }
            return Ok(Allocation::Mapped(mapping));
        }
        // SAFETY: `footprint` never gives zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(small_layout(size)) });
        Ok(Allocation::Small { start: start.ok_or(io::ErrorKind::OutOfMemory)?, size })
    }

    fn start(&self) -> NonNull<u8> {
        match self {
            Allocation::Small { start, .. } => *start,
            Allocation::Mapped(mapping) => mapping.start(),
        }
    }

    fn size(&self) -> usize {
        match self {
            Allocation::Small { size, .. } => *size,
            Allocation::Mapped(mapping) => mapping.size(),
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Allocation::Small { start, size } = *self {
            // SAFETY: allocated in `zeroed` with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), small_layout(size)) };
        }
    }
}

fn small_layout(size: usize) -> Layout {
    Layout::from_size_align(size, PAGE_BYTES).expect("a small size and a power of two")
}
