//! The limits that follow from the machine: its CPUs and memory as the cgroup allows them, and the descriptor limit.

use crate::{Error, Result};
use objring_runtime::topology::{CpuSet, usable_memory};
use rustix::process::{Resource, getrlimit};
use std::fmt;
use std::ops::RangeInclusive;

const THREADS_MAX: usize = 8;
const OPEN_FILES_MAX: usize = 256;
/// Left to the program around the client.
const SPARE_DESCRIPTORS: usize = 32;
/// The ring and its doorbell, and what a name lookup opens.
const DESCRIPTORS_PER_THREAD: usize = 4;

/// Half of this rank's share of the CPUs.
pub(super) fn threads(ranks: usize) -> usize {
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    let allowed = CpuSet::allowed().map_or(usable, |cpus| cpus.len());
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").ok().and_then(|list| list.parse().ok());
    thread_share(usable, allowed, online.map_or(allowed, |cpus: CpuSet| cpus.len()), ranks)
}

/// A launcher that binds each rank to some of the CPUs has done that much of the dividing already.
fn thread_share(usable: usize, allowed: usize, online: usize, ranks: usize) -> usize {
    let sharers = (ranks * allowed).div_ceil(online).clamp(1, ranks);
    (usable / sharers / 2).clamp(1, THREADS_MAX)
}

/// This rank's share of a quarter of what the process may use.
pub(super) fn memory_limit(ranks: usize) -> u64 {
    (usable_memory("/") / 4 / ranks as u64).max(32 << 20)
}

/// The most sockets and the most files to have open. Unless told otherwise, sockets take at most half the limit.
pub(super) fn descriptors(threads: usize, wanted: usize, connections: Option<usize>) -> (usize, usize) {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let usable = limit.saturating_sub(SPARE_DESCRIPTORS + threads * DESCRIPTORS_PER_THREAD);
    let files = (usable / 4).clamp(1, OPEN_FILES_MAX);
    let sockets = connections.unwrap_or(wanted.min(limit / 2));
    (sockets.min(usable.saturating_sub(files)).max(1), files)
}

pub(super) fn within<T: PartialOrd + fmt::Debug>(name: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!("{name} must be from {:?} to {:?}, not {value:?}", range.start(), range.end())))
}

#[cfg(test)]
mod tests {
    use super::thread_share;

    #[test]
    fn ranks_divide_the_cpus_that_they_share() {
        assert_eq!(thread_share(64, 64, 64, 1), 8);
        assert_eq!(thread_share(64, 64, 64, 8), 4);
        assert_eq!(thread_share(32, 32, 64, 8), 4, "bound to a socket");
        assert_eq!(thread_share(8, 8, 64, 8), 4, "bound to CPUs of its own");
        assert_eq!(thread_share(16, 64, 64, 4), 2, "under a cgroup's quota");
        assert_eq!(thread_share(2, 2, 2, 8), 1);
    }
}
