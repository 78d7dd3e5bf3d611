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
const IDLE_BYTES: usize = 32 << 20;
/// More stay idle only while that adds nothing to the process's peak, since fresh pages cost as much as a receive.
const IDLE_MAX_BYTES: usize = 128 << 20;
/// Up to this size, whole pages would waste much of a buffer that is kept, and gain nothing in a receive.
const COMPACT_MAX_BYTES: usize = 16 << 10;
/// The allocator is asked to give memory back once this much of what we took from it is free.
const TRIM_FROM_BYTES: usize = 8 << 20;

static IDLE: Mutex<Idle> = Mutex::new(Idle { by_size: BTreeMap::new(), bytes: 0 });
static IN_USE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// The most in use at a miss, since the pool was last emptied.
static PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);
/// What our blocks take of the allocator's heap, and the most since it was last trimmed.
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
static HEAP_PEAK_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Idle {
    /// Each NUMA node has its own blocks.
    by_size: BTreeMap<(Option<u32>, usize), Vec<Allocation>>,
    bytes: usize,
}

impl Idle {
    /// A block of this size, or else the surplus ones that must go to make room for a new one.
    fn take(&mut self, node: Option<u32>, size: usize) -> (Option<Allocation>, Vec<Allocation>) {
        if let Some(allocation) = self.by_size.get_mut(&(node, size)).and_then(Vec::pop) {
            self.bytes -= size;
            return (Some(allocation), Vec::new());
        }
        let (kept, mut evicted) = (self.bytes.saturating_sub(size).max(IDLE_BYTES), Vec::new());
        while self.bytes > kept
            && let Some(allocation) = self.by_size.values_mut().find_map(Vec::pop)
        {
            self.bytes -= allocation.size();
            evicted.push(allocation);
        }
        (None, evicted)
    }
}

/// The bytes held by live buffers.
pub fn bytes_in_use() -> usize {
    IN_USE_BYTES.load(Ordering::Relaxed)
}

/// Gives every idle block back to the system.
pub fn release_idle() {
    let Ok(mut idle) = IDLE.try_lock() else { return };
    idle.bytes = 0;
    PEAK_BYTES.store(0, Ordering::Relaxed);
    let blocks = std::mem::take(&mut idle.by_size);
    drop(idle);
    drop(blocks);
}

/// Whether so many small buffers have been freed that [`trim_heap`] is worth its time.
pub fn heap_has_shrunk() -> bool {
    HEAP_PEAK_BYTES.load(Ordering::Relaxed) >= HEAP_BYTES.load(Ordering::Relaxed) + TRIM_FROM_BYTES
}

/// Has the allocator give its free pages back: glibc keeps all that lie below one live block. It blocks.
pub fn trim_heap() {
    HEAP_PEAK_BYTES.store(HEAP_BYTES.load(Ordering::Relaxed), Ordering::Relaxed);
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and touches only free memory.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// As [`Buffer::for_overwrite`], for bytes that may be kept for long: a small one takes only its length.
pub fn compact(len: usize) -> io::Result<Buffer> {
    if len > COMPACT_MAX_BYTES {
        return Buffer::for_overwrite(len);
    }
    let allocation = Allocation::on_the_heap(len.max(1), 1)?;
    IN_USE_BYTES.fetch_add(allocation.size(), Ordering::Relaxed);
    Ok(Buffer { start: allocation.start(), len, owner: Arc::new(Block(Some(allocation), placement::node())) })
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
    let (reused, evicted) = IDLE.try_lock().map_or((None, Vec::new()), |mut idle| idle.take(node, size));
    drop(evicted);
    if reused.is_none() {
        PEAK_BYTES.fetch_max(bytes_in_use().saturating_add(size), Ordering::Relaxed);
    }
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
        let in_use = IN_USE_BYTES.fetch_sub(allocation.size(), Ordering::Relaxed) - allocation.size();
        let room = PEAK_BYTES.load(Ordering::Relaxed).saturating_sub(in_use).clamp(IDLE_BYTES, IDLE_MAX_BYTES);
        if allocation.size() <= POOLED_MAX_BYTES
            && !matches!(allocation, Allocation::Small { align: 1, .. })
            && let Ok(mut idle) = IDLE.try_lock()
            && idle.bytes + allocation.size() <= room
        {
            idle.bytes += allocation.size();
            idle.by_size.entry((self.1, allocation.size())).or_default().push(allocation);
        }
    }
}

enum Allocation {
    Small { start: NonNull<u8>, size: u32, align: u16 },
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
        Allocation::on_the_heap(size, PAGE_BYTES as u16)
    }

    fn on_the_heap(size: usize, align: u16) -> io::Result<Allocation> {
        // SAFETY: neither `footprint` nor `compact` gives a size of zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(small_layout(size, align)) });
        let start = start.ok_or(io::ErrorKind::OutOfMemory)?;
        HEAP_PEAK_BYTES.fetch_max(HEAP_BYTES.fetch_add(size, Ordering::Relaxed) + size, Ordering::Relaxed);
        Ok(Allocation::Small { start, size: size as u32, align })
    }

    fn start(&self) -> NonNull<u8> {
        match self {
            Allocation::Small { start, .. } => *start,
            Allocation::Mapped(mapping) => mapping.start(),
        }
    }

    fn size(&self) -> usize {
        match self {
            Allocation::Small { size, .. } => *size as usize,
            Allocation::Mapped(mapping) => mapping.size(),
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Allocation::Small { start, size, align } = *self {
            HEAP_BYTES.fetch_sub(size as usize, Ordering::Relaxed);
            // SAFETY: allocated in `on_the_heap` with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), small_layout(size as usize, align)) };
        }
    }
}

fn small_layout(size: usize, align: u16) -> Layout {
    Layout::from_size_align(size, align.into()).expect("a small size and a power of two")
}
