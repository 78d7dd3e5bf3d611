//! What this process may use: descriptors, locked memory and CPUs.

use super::finding::{Finding, Need, listed};
use crate::options::Globals;
use indicatif::BinaryBytes;
use objring_runtime::topology::{CpuSet, Topology};
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

const DEFAULT_CONCURRENCY: usize = 1024;
const DEFAULT_PART_BYTES: u64 = 8 << 20;
const RDMA_TRANSFERS_MAX: usize = 128;

const RAISE_MEMLOCK: &str = "set `ulimit -l unlimited`: memlock in limits.conf, LimitMEMLOCK=infinity for slurmd or \
    containerd, `docker run --ulimit memlock=-1`, or IPC_LOCK for a container that runs as root";

/// The program has raised its soft limit to the hard one by now.
pub fn descriptors(globals: &Globals) -> Finding {
    let by_thread = globals.sockets_per_thread.zip(globals.threads).map(|(each, threads)| each.saturating_mul(threads));
    let sockets = globals.connections.or(by_thread).or(globals.concurrency);
    let sockets = sockets.map_or(DEFAULT_CONCURRENCY, usize::from) as u64;
    // A client leaves half of them to files and to the program around it.
    let wanted = sockets.saturating_mul(2);
    match getrlimit(Resource::Nofile).current {
        Some(limit) if limit < wanted => Finding::warn(
            "descriptors",
            format!("{limit} may be open, too few for {sockets} sockets"),
            format!("raise `ulimit -Hn` to {wanted} or more, or lower --connections"),
        ),
        Some(limit) => Finding::ok("descriptors", format!("{limit} may be open")),
        None => Finding::ok("descriptors", "no limit"),
    }
}

pub fn locked_memory(globals: &Globals) -> Finding {
    let transfers = globals.concurrency.map_or(DEFAULT_CONCURRENCY, usize::from).min(RDMA_TRANSFERS_MAX);
    let wanted = globals.part_size.unwrap_or(DEFAULT_PART_BYTES).saturating_mul(transfers as u64);
    match getrlimit(Resource::Memlock).current {
        None => Finding::ok("memlock", "no limit"),
        Some(_) if may_lock_any_amount() => Finding::ok("memlock", "no limit, by CAP_IPC_LOCK"),
        Some(limit) if limit >= wanted => Finding::ok("memlock", format!("{} may be locked", BinaryBytes(limit))),
        Some(limit) => {
            let (limit, wanted) = (BinaryBytes(limit), BinaryBytes(wanted));
            let detail = format!("{limit} may be locked, and RDMA locks {wanted} for {transfers} parts under way");
            Finding::lack("memlock", Need::Rdma, detail, RAISE_MEMLOCK)
        }
    }
}

/// The capability counts only in the first user namespace, so not in a rootless container.
fn may_lock_any_amount() -> bool {
    let is_nested = std::fs::read_to_string("/proc/self/uid_map")
        .is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]));
    !is_nested && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK))
}

pub fn cpus(globals: &Globals, topology: &Topology, allowed: &CpuSet) -> Finding {
    let usable = std::thread::available_parallelism().map_or(allowed.len(), usize::from);
    let quota = if usable < allowed.len() { format!(", with a cgroup quota of {usable}") } else { String::new() };
    let nodes = listed(topology.nodes().map(|(node, cpus)| format!("{node} ({cpus})")));
    let detail = format!("{} allowed ({allowed}){quota}; NUMA nodes: {nodes}", allowed.len());
    let remedy =
        "give it more: `mpirun --bind-to none`, `srun --cpus-per-task`, or a higher CPU limit for the container";
    match globals.threads.map(usize::from) {
        Some(threads) if threads > usable => {
            Finding::warn("cpus", format!("{detail}; too few for {threads} ring threads"), remedy)
        }
        _ if usable == 1 && topology.nodes().map(|(_, cpus)| cpus.len()).sum::<usize>() > 1 => {
            Finding::warn("cpus", format!("{detail}; the process is held to one CPU"), remedy)
        }
        _ => Finding::ok("cpus", detail),
    }
}
