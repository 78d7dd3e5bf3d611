//! What sysfs says of one NIC, RDMA device or GPU.

use super::pci::PciPath;
use super::sysfs::{entries, hexadecimal, text, value};
use std::net::Ipv6Addr;
use std::path::Path;

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;
const DISPLAY_CLASS: u32 = 0x03;
/// AMD's MI300 and later.
const ACCELERATOR_CLASS: u32 = 0x12;

/// A network interface.
#[derive(Clone, Debug)]
pub struct Nic {
    /// Its name, such as `eth1`.
    pub name: String,
    /// Its number in its network namespace.
    pub index: Option<u32>,
    /// Its MTU in bytes.
    pub mtu: u32,
    /// Whether it is switched on and has a link.
    pub is_up: bool,
    /// Whether it is the loopback interface.
    pub is_loopback: bool,
    /// The link's speed in Mbit/s, if the driver states one.
    pub speed_mbps: Option<u32>,
    /// Its place on PCI. A virtual interface has none.
    pub pci: Option<PciPath>,
}

impl Nic {
    pub(super) fn read(name: String, folder: &Path) -> Option<Nic> {
        let flags = hexadecimal(folder.join("flags")).unwrap_or_default() as i32;
        // Loopback and some virtual drivers never report a link, and stay "unknown" while they work.
        let has_link = match text(folder.join("operstate"))?.as_str() {
            "up" | "unknown" => true,
            // The state can be a second behind the carrier.
            "down" | "lowerlayerdown" => value(folder.join("carrier")) == Some(1),
            _ => false,
        };
        Some(Nic {
            name,
            index: value(folder.join("ifindex")),
            mtu: value(folder.join("mtu"))?,
            is_up: has_link && flags & libc::IFF_UP != 0,
            is_loopback: flags & libc::IFF_LOOPBACK != 0,
            speed_mbps: value(folder.join("speed")).filter(|&speed| speed != 0 && speed != u32::MAX),
            pci: PciPath::behind(folder),
        })
    }

    /// Its NUMA node, if it has one.
    pub fn numa_node(&self) -> Option<u32> {
        self.pci.as_ref()?.numa_node
    }
}

/// An RDMA device.
#[derive(Clone, Debug)]
pub struct RdmaDevice {
    /// Its name, such as `mlx5_0`.
    pub name: String,
    /// Its ports, in order.
    pub ports: Vec<RdmaPort>,
    /// Its place on PCI. Soft-RoCE has none.
    pub pci: Option<PciPath>,
}

/// One port of an RDMA device.
#[derive(Clone, Debug)]
pub struct RdmaPort {
    /// Its number, from 1.
    pub number: u8,
    /// Its state, such as `ACTIVE`, `INIT` or `DOWN`.
    pub state: String,
    /// `Ethernet` or `InfiniBand`.
    pub link_layer: String,
    /// The entries of its GID table that are in use.
    pub gids: Vec<Gid>,
}

/// One address of an RDMA port.
#[derive(Clone, Debug)]
pub struct Gid {
    /// Its index in the port's table.
    pub index: u16,
    /// The GID, which under RoCE v2 is an IP address.
    pub address: Ipv6Addr,
    /// `RoCE v2` or `IB/RoCE v1`.
    pub kind: String,
    /// The interface whose address it is.
    pub netdev: Option<String>,
}

impl RdmaDevice {
    pub(super) fn read(name: String, folder: &Path) -> RdmaDevice {
        let ports = entries(&folder.join("ports")).filter_map(|(number, folder)| RdmaPort::read(&number, &folder));
        RdmaDevice { name, ports: ports.collect(), pci: PciPath::behind(folder) }
    }

    /// Whether any port is active.
    pub fn is_active(&self) -> bool {
        self.ports.iter().any(RdmaPort::is_active)
    }

    /// The first interface that one of its GIDs belongs to. InfiniBand has none.
    pub fn netdev(&self) -> Option<&str> {
        self.ports.iter().flat_map(|port| &port.gids).find_map(|gid| gid.netdev.as_deref())
    }
}

impl RdmaPort {
    fn read(number: &str, folder: &Path) -> Option<RdmaPort> {
        let gid = |(index, file): (String, _)| {
            Some(Gid {
                // An unused InfiniBand entry keeps the subnet's prefix.
                address: value(file).filter(|address: &Ipv6Addr| address.to_bits() as u64 != 0)?,
                kind: text(folder.join("gid_attrs/types").join(&index)).unwrap_or_default(),
                netdev: text(folder.join("gid_attrs/ndevs").join(&index)),
                index: index.parse().ok()?,
            })
        };
        Some(RdmaPort {
            number: number.parse().ok()?,
            state: text(folder.join("state"))?.rsplit(' ').next()?.to_owned(),
            link_layer: text(folder.join("link_layer")).unwrap_or_default(),
            gids: entries(&folder.join("gids")).filter_map(gid).collect(),
        })
    }

    /// Whether it can carry traffic.
    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }
}

/// A GPU on the PCI bus, whether or not a driver or a library serves it.
#[derive(Clone, Debug)]
pub struct PciGpu {
    /// `NVIDIA` or `AMD`.
    pub vendor: &'static str,
    /// Its place on PCI.
    pub pci: PciPath,
}

impl PciGpu {
    pub(super) fn read(folder: &Path) -> Option<PciGpu> {
        let vendor = match (hexadecimal(folder.join("vendor"))?, hexadecimal(folder.join("class"))? >> 16) {
            (NVIDIA, DISPLAY_CLASS) => "NVIDIA",
            (AMD, DISPLAY_CLASS | ACCELERATOR_CLASS) => "AMD",
            _ => return None,
        };
        Some(PciGpu { vendor, pci: PciPath::behind(folder)? })
    }
}
