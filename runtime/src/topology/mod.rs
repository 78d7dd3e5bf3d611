//! The host's CPUs, NUMA nodes, NICs, RDMA devices and GPUs, and which are near each other, as sysfs shows them.
//!
//! Sysfs lists the interfaces of the network namespace that mounted it, which after a bare `unshare -n` is not ours.

mod binding;
mod cpus;
mod devices;
mod memory;
mod pci;
mod sysfs;

pub use binding::NicBinding;
pub use cpus::CpuSet;
pub use devices::{Gid, Nic, PciGpu, RdmaDevice, RdmaPort};
pub use memory::usable_memory;
pub use pci::{Distance, PciAddress, PciPath};

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use sysfs::entries;

/// One reading of sysfs.
#[derive(Clone, Debug)]
pub struct Topology {
    pci_devices: PathBuf,
    nodes: BTreeMap<u32, CpuSet>,
    nics: Vec<Nic>,
    rdma_devices: Vec<RdmaDevice>,
    gpus: Vec<PciGpu>,
}

impl Topology {
    /// Reads `/sys`. This blocks.
    pub fn of_this_host() -> Topology {
        Topology::read("/sys")
    }

    /// Reads a sysfs tree. Whatever is absent or unreadable is left out, as containers hide parts of it.
    pub fn read(sysfs_root: impl AsRef<Path>) -> Topology {
        let under = |folder: &str| entries(&sysfs_root.as_ref().join(folder));
        let node = |(name, folder): (String, PathBuf)| {
            Some((name.strip_prefix("node")?.parse().ok()?, sysfs::value(folder.join("cpulist"))?))
        };
        let mut gpus: Vec<_> = under("bus/pci/devices").filter_map(|(_, folder)| PciGpu::read(&folder)).collect();
        gpus.sort_by_key(|gpu| gpu.pci.address);
        Topology {
            pci_devices: sysfs_root.as_ref().join("bus/pci/devices"),
            nodes: under("devices/system/node").filter_map(node).collect(),
            nics: under("class/net").filter_map(|(name, folder)| Nic::read(name, &folder)).collect(),
            rdma_devices: under("class/infiniband").map(|(name, folder)| RdmaDevice::read(name, &folder)).collect(),
            gpus,
        }
    }

    /// The NUMA nodes that have CPUs, with those CPUs.
    pub fn nodes(&self) -> impl Iterator<Item = (u32, &CpuSet)> {
        self.nodes.iter().map(|(&node, cpus)| (node, cpus))
    }

    /// The CPUs of a NUMA node, unless it has none.
    pub fn node_cpus(&self, node: u32) -> Option<&CpuSet> {
        self.nodes.get(&node)
    }

    /// Every interface, by name.
    pub fn nics(&self) -> &[Nic] {
        &self.nics
    }

    /// The interface with exactly this name.
    pub fn nic(&self, name: &str) -> Option<&Nic> {
        self.nics.iter().find(|nic| nic.name == name)
    }

    /// Every RDMA device, by name.
    pub fn rdma_devices(&self) -> &[RdmaDevice] {
        &self.rdma_devices
    }

    /// Every NVIDIA and AMD GPU, by PCI address. A vendor's library may number them otherwise.
    pub fn gpus(&self) -> &[PciGpu] {
        &self.gpus
    }

    /// The place of the function at this address, in any vendor's spelling. This reads sysfs.
    pub fn pci_path(&self, pci_address: &str) -> Option<PciPath> {
        PciPath::behind(&self.pci_devices.join(pci_address.parse::<PciAddress>().ok()?.to_string()))
    }

    /// How far a device is from the function at `pci_address`. This reads sysfs.
    pub fn distance(&self, pci_address: &str, device: Option<&PciPath>) -> Distance {
        self.pci_path(pci_address).zip(device).map_or(Distance::Host, |(origin, device)| origin.distance(device))
    }

    /// Of the RDMA devices with an active port, all that tie for nearest. All tie for an unknown address.
    pub fn nearest_rdma_devices(&self, pci_address: &str) -> Vec<&RdmaDevice> {
        let active = self.rdma_devices.iter().filter(|device| device.is_active());
        self.nearest(pci_address, active, |device| device.pci.as_ref())
    }

    /// Of the interfaces that are up, loopback aside, all that tie for nearest. All tie for an unknown address.
    pub fn nearest_nics(&self, pci_address: &str) -> Vec<&Nic> {
        self.nearest(pci_address, self.nics.iter().filter(|nic| nic.is_up && !nic.is_loopback), |nic| nic.pci.as_ref())
    }

    /// Hardware, however far, comes before a virtual device.
    fn nearest<'a, T>(
        &self,
        pci_address: &str,
        devices: impl Iterator<Item = &'a T>,
        pci: impl Fn(&T) -> Option<&PciPath>,
    ) -> Vec<&'a T> {
        let rank = |device| (self.distance(pci_address, pci(device)), pci(device).is_none());
        let ranked: Vec<_> = devices.map(|device| (rank(device), device)).collect();
        let best = ranked.iter().map(|(rank, _)| *rank).min();
        ranked.into_iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, device)| device).collect()
    }
}
