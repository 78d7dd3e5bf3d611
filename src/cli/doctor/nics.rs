//! The network interfaces, with their MTU and NUMA node.

use super::finding::Finding;
use crate::options::Globals;
use objring_runtime::topology::{CpuSet, Nic, NicBinding, PciPath, Topology};

const CHECK: &str = "nic";
/// A host of containers has one for each of them.
const VIRTUAL_LISTED_MAX: usize = 8;
/// From this speed on, small frames cost a noticeable share of the CPU.
const FAST_MBPS: u32 = 25_000;
const STANDARD_MTU: u32 = 1500;

/// Where `--nic` names one that is not there, the check of the settings says so, and all are listed.
pub fn check(globals: &Globals, topology: &Topology, allowed: &CpuSet) -> Vec<Finding> {
    let judge_named = |binding: &NicBinding| {
        let nic = topology.nic(&binding.name)?;
        let finding = judge(nic, topology, binding.cpus.as_ref().unwrap_or(allowed));
        Some(if nic.is_up { finding } else { finding.failing() })
    };
    named(globals)
        .and_then(|named| named.iter().map(judge_named).collect())
        .unwrap_or_else(|| check_all(topology, allowed))
}

pub fn named(globals: &Globals) -> Option<Vec<NicBinding>> {
    NicBinding::parse_list(globals.nic.as_deref()?).ok()
}

fn check_all(topology: &Topology, allowed: &CpuSet) -> Vec<Finding> {
    let (hardware, virtuals): (Vec<&Nic>, Vec<&Nic>) = topology
        .nics()
        .iter()
        .filter(|nic| nic.pci.is_some() || (nic.is_up && !nic.is_loopback))
        .partition(|nic| nic.pci.is_some());
    let shown = hardware.iter().chain(virtuals.iter().take(VIRTUAL_LISTED_MAX));
    let mut findings: Vec<Finding> = shown.map(|nic| judge(nic, topology, allowed)).collect();
    if let Some(more @ 1..) = virtuals.len().checked_sub(VIRTUAL_LISTED_MAX) {
        findings.push(Finding::ok(CHECK, format!("{more} more virtual interfaces are up")));
    }
    if !hardware.iter().chain(&virtuals).any(|nic| nic.is_up) {
        let remedy = "bring one up, or give the container a network and /sys";
        findings.push(Finding::warn(CHECK, "no interface but loopback is up", remedy));
    }
    findings
}

fn judge(nic: &Nic, topology: &Topology, allowed: &CpuSet) -> Finding {
    let Nic { name, mtu, .. } = nic;
    let speed = nic.speed_mbps.map(|speed| format!("{} Gbit/s, ", f64::from(speed) / 1000.0)).unwrap_or_default();
    let detail = format!("{name}: {speed}MTU {mtu}, {}", place(nic.pci.as_ref()));
    let local_cpus = nic.numa_node().and_then(|node| topology.node_cpus(node));
    if !nic.is_up {
        let remedy = format!("if it is to carry data, run `ip link set {name} up` and check its cable");
        Finding::warn(CHECK, format!("{detail}; it is down"), remedy)
    } else if let Some(cpus) = local_cpus.filter(|cpus| cpus.intersection(allowed).is_empty()) {
        let remedy = format!("give it some of CPUs {cpus}, or name a nearer interface with --nic");
        Finding::warn(CHECK, format!("{detail}; its threads have no CPU on that node"), remedy)
    } else if nic.pci.is_some() && nic.speed_mbps >= Some(FAST_MBPS) && *mtu <= STANDARD_MTU {
        let remedy = format!("if the switches and the store allow it, run `ip link set {name} mtu 9000`");
        Finding::warn(CHECK, format!("{detail}; the MTU is small for that speed"), remedy)
    } else {
        Finding::ok(CHECK, detail)
    }
}

pub fn place(pci: Option<&PciPath>) -> String {
    match pci {
        Some(PciPath { address, numa_node: Some(node), .. }) => format!("NUMA node {node}, PCI {address}"),
        Some(PciPath { address, .. }) => format!("no NUMA node, PCI {address}"),
        None => "virtual".to_owned(),
    }
}
