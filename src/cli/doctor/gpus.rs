//! The GPUs, and the NIC nearest to each.

use super::finding::{Finding, Need, listed};
use super::nics::place;
use objring::{Gpu, GpuError};
use objring_runtime::gpu::{self, DeviceInfo};
use objring_runtime::topology::{Distance, PciPath, Topology};
use objring_runtime::{Driver, Ring};

const CHECK: &str = "gpu";
const TRIAL_BYTES: usize = 4096;

/// Making a context takes time and device memory, so GPUs are opened only `with_trial`.
pub fn check(topology: &Topology, with_trial: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for survey in gpu::survey() {
        if let gpu::Finding::Loaded { devices: Ok(devices), .. } = survey.finding {
            let named = |device: &DeviceInfo| format!("{} {}: {}", survey.vendor, device.index, device.name);
            findings.extend(devices.iter().map(|device| judge(&named(device), &device.pci_address, topology)));
        }
    }
    match Gpu::builder().count() {
        Ok(count) if with_trial => findings.extend((0..count).filter_map(try_out)),
        Ok(_) => {}
        Err(error) => findings.push(none_usable(&error, topology)),
    }
    findings
}

fn judge(name: &str, address: &str, topology: &Topology) -> Finding {
    let own = topology.pci_path(address);
    let nics = topology.nearest_nics(address).into_iter().map(|nic| (&nic.name, nic.pci.as_ref()));
    let devices = topology.nearest_rdma_devices(address).into_iter().map(|device| (&device.name, device.pci.as_ref()));
    let (nics, devices): (Vec<_>, Vec<_>) = (nics.collect(), devices.collect());
    let describe = |nearest: &[(&String, Option<&PciPath>)]| match nearest.first() {
        Some(&(_, pci)) => {
            format!("{} ({})", listed(nearest.iter().map(|(name, _)| name)), topology.distance(address, pci))
        }
        None => "none".to_owned(),
    };
    let place = if own.is_some() { place(own.as_ref()) } else { format!("PCI {address}") };
    let detail =
        format!("{name}, {place}; nearest NIC: {}; nearest RDMA device: {}", describe(&nics), describe(&devices));

    let carrier = devices.first().or(nics.first()).and_then(|&(_, pci)| pci);
    let nodes_are_known = [own.as_ref(), carrier].iter().all(|pci| pci.is_some_and(|pci| pci.numa_node.is_some()));
    if nodes_are_known && topology.distance(address, carrier) == Distance::Host {
        let remedy = "bring up a NIC on this GPU's NUMA node, or place the work on another GPU";
        return Finding::warn(CHECK, format!("{detail}; its bytes cross between NUMA nodes"), remedy);
    }
    Finding::ok(CHECK, detail)
}

fn try_out(index: usize) -> Option<Finding> {
    let trial = || -> Result<(), objring::BoxError> {
        let gpu = Gpu::open(index)?;
        Ring::new(Driver::Epoll)?.block_on(gpu.alloc(TRIAL_BYTES))?;
        Ok(())
    };
    let remedy = "see with nvidia-smi or rocm-smi whether it is full, held by another process, or in need of a reset";
    trial().err().map(|error| Finding::lack(CHECK, Need::Gpu, format!("GPU {index} gives no memory: {error}"), remedy))
}

fn none_usable(error: &GpuError, topology: &Topology) -> Finding {
    if topology.gpus().is_empty() {
        let remedy = "the PCI bus shows none either: use host memory, or a node with a GPU";
        return Finding::lack(CHECK, Need::Gpu, error, remedy);
    }
    let on_bus = listed(topology.gpus().iter().map(|gpu| format!("{} {}", gpu.vendor, gpu.pci.address)));
    let remedy = "install the vendor's driver and library, give the job or container its GPUs, and check \
        CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES";
    Finding::lack(CHECK, Need::Gpu, format!("{error}; the PCI bus has {on_bus}"), remedy)
}
