//! Where a ring thread runs, where its memory comes from, and where its helpers run.

use crate::topology::CpuSet;
use std::cell::{Cell, RefCell};
use std::io;
use std::ptr::NonNull;

const MPOL_PREFERRED: libc::c_long = 1;
const NODES_MAX: usize = 1024;

thread_local! {
    static NODE: Cell<Option<u32>> = const { Cell::new(None) };
    static HELPER_CPUS: RefCell<Option<CpuSet>> = const { RefCell::new(None) };
}

/// The place of one ring thread.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The CPUs that it is pinned to.
    pub cpus: CpuSet,
    /// Those of its helper threads, which would otherwise inherit its own.
    pub helper_cpus: CpuSet,
    /// The NUMA node that its buffers come from.
    pub node: Option<u32>,
}

impl Placement {
    pub(crate) fn apply_to_this_thread(self) -> io::Result<()> {
        self.cpus.pin_this_thread()?;
        HELPER_CPUS.set(Some(self.helper_cpus));
        NODE.set(self.node);
        if let Some(mask) = self.node.and_then(NodeMask::of) {
            // SAFETY: the mask has `NODES_MAX` bits. Containers may refuse the call, and then first touch decides.
            unsafe { libc::syscall(libc::SYS_set_mempolicy, MPOL_PREFERRED, mask.0.as_ptr(), NODES_MAX) };
        }
        Ok(())
    }
}

/// The node that this thread's buffers come from, if it has one.
pub(crate) fn node() -> Option<u32> {
    NODE.get()
}

/// The CPUs for a helper that this thread starts, if it has a placement.
pub(crate) fn helper_cpus() -> Option<CpuSet> {
    HELPER_CPUS.try_with(|cpus| cpus.borrow().clone()).ok().flatten()
}

/// Asks that the untouched pages of a mapping come from `node`, whichever thread touches them first.
pub(crate) fn prefer_node(start: NonNull<u8>, size: usize, node: u32) {
    if let Some(mask) = NodeMask::of(node) {
        // SAFETY: a policy changes no contents, and the mask has `NODES_MAX` bits.
        unsafe { libc::syscall(libc::SYS_mbind, start.as_ptr(), size, MPOL_PREFERRED, mask.0.as_ptr(), NODES_MAX, 0) };
    }
}

struct NodeMask([u64; NODES_MAX / 64]);

impl NodeMask {
    fn of(node: u32) -> Option<NodeMask> {
        let mut words = [0; NODES_MAX / 64];
        *words.get_mut(node as usize / 64)? = 1 << (node % 64);
        Some(NodeMask(words))
    }
}
