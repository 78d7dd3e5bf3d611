//! A count of what one loop is waiting for.

use super::Operation;
use crate::executor::Local;

/// The entries in a ring's table of operations, by kind.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Outstanding {
    /// Operations on sockets and files, and polls of other descriptors.
    pub io: usize,
    /// Grants of memory to an RDMA NIC.
    pub leases: usize,
    /// Work requests that wait for a verbs completion.
    pub verbs: usize,
    /// Registrations of GPU memory with a NIC.
    pub gpu_registrations: usize,
    /// Copies to or from a GPU.
    pub gpu_copies: usize,
}

/// Counts what this thread's ring has under way. It takes time in proportion to that.
///
/// # Panics
/// If this is not a ring thread.
pub fn outstanding() -> Outstanding {
    let mut counts = Outstanding::default();
    for operation in Local::current().reactor.borrow().table.operations() {
        *match operation {
            Operation::Lease { .. } => &mut counts.leases,
            Operation::Work { .. } => &mut counts.verbs,
            Operation::Registration => &mut counts.gpu_registrations,
            Operation::Stream(_) => &mut counts.gpu_copies,
            _ => &mut counts.io,
        } += 1;
    }
    counts
}
