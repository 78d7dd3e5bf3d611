//! The limits that follow from the machine: its CPUs and memory as the cgroup allows them, and the descriptor limit.

use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, System};

const THREADS_MAX: usize = 8;
const OPEN_FILES_MAX: usize = 256;
/// Left to the program around the client.
const SPARE_DESCRIPTORS: usize = 32;
/// The ring and its doorbell, and what a name lookup opens.
const DESCRIPTORS_PER_THREAD: usize = 4;

pub(super) fn threads() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) / 2).clamp(1, THREADS_MAX)
}

/// A quarter of what the process may use.
pub(super) fn memory_limit() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    // Without /proc there is no total, and asking for the cgroup's would panic.
    let total = match system.total_memory() {
        0 => 4 << 30,
        total => system.cgroup_limits().map_or(total, |limits| limits.total_memory),
    };
    (total / 4).max(32 << 20)
}

/// The most sockets and the most files to have open. Unless told otherwise, sockets take at most half the limit.
pub(super) fn descriptors(threads: usize, concurrency: usize, connections: Option<usize>) -> (usize, usize) {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let usable = limit.saturating_sub(SPARE_DESCRIPTORS + threads * DESCRIPTORS_PER_THREAD);
    let files = (usable / 4).clamp(1, OPEN_FILES_MAX);
    let sockets = connections.unwrap_or(concurrency.min(limit / 2));
    (sockets.min(usable.saturating_sub(files)).max(1), files)
}
