//! Where a device sits in the PCI tree, and how far apart two devices are.

use super::sysfs;
use std::cmp::Reverse;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, io};

/// A PCI function's address. It is written as sysfs does: `0000:1b:00.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

/// Takes either letter case, and a domain of up to eight digits or none.
impl FromStr for PciAddress {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<PciAddress> {
        let parse = || {
            let (rest, function) = text.trim().split_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            let byte = |digits| u8::from_str_radix(digits, 16).ok();
            let domain = u32::from_str_radix(domain, 16).ok()?;
            Some(PciAddress { domain, bus: byte(bus)?, device: byte(device)?, function: byte(function)? })
        };
        parse().ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, format!("'{text}' is not a PCI address")))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// The way from a root complex down to one PCI function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PciPath {
    root_complex: String,
    /// The root port first.
    bridges: Vec<PciAddress>,
    /// The function's own address.
    pub address: PciAddress,
    /// Its NUMA node, if the firmware states one.
    pub numa_node: Option<u32>,
}

impl PciPath {
    /// The PCI function that a link in sysfs leads to or through. A virtual device has none.
    pub(super) fn behind(link: &Path) -> Option<PciPath> {
        let target = link.canonicalize().ok()?;
        let name = |folder: &Path| Some(folder.file_name()?.to_str()?.to_owned());
        let address = |folder: &Path| name(folder)?.parse::<PciAddress>().ok();
        let function = target.ancestors().find(|folder| address(folder).is_some())?;
        let mut bridges: Vec<_> = function.ancestors().skip(1).map_while(address).collect();
        bridges.reverse();
        Some(PciPath {
            root_complex: name(function.ancestors().nth(bridges.len() + 1)?)?,
            bridges,
            address: address(function)?,
            numa_node: sysfs::value(function.join("numa_node")),
        })
    }

    pub(super) fn distance(&self, other: &PciPath) -> Distance {
        let shared = self.bridges.iter().zip(&other.bridges).take_while(|(ours, theirs)| ours == theirs).count();
        if shared > 0 {
            Distance::Switch(Reverse(shared))
        } else if self.root_complex == other.root_complex {
            Distance::RootComplex
        } else if self.numa_node.is_some() && self.numa_node == other.numa_node {
            Distance::NumaNode
        } else {
            Distance::Host
        }
    }
}

/// The least that two devices share. Nearer sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// A PCIe switch, under this many shared bridges. Their traffic need not reach the processor.
    Switch(Reverse<usize>),
    /// A root complex.
    RootComplex,
    /// A NUMA node.
    NumaNode,
    /// Only the host, or sysfs does not say.
    Host,
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Distance::Switch(_) => "same PCIe switch",
            Distance::RootComplex => "same root complex",
            Distance::NumaNode => "same NUMA node",
            Distance::Host => "same host",
        })
    }
}
