//! The RDMA ports and GIDs that the kernel lists, and a trial of each port that a client may take.

use super::finding::{Finding, Need, listed};
use super::nics::{self, place};
use crate::options::{Globals, TransportName};
use objring_runtime::rdma::{Device, DeviceSettings, Lease, Memory};
use objring_runtime::topology::{Gid, RdmaDevice, RdmaPort, Topology};
use objring_runtime::{Buffer, Driver, Ring};
use std::io;

const PORT: &str = "rdma-port";
const CHECK: &str = "rdma";
const GIDS_LISTED_MAX: usize = 8;
const TRIAL_BYTES: usize = 4096;

/// Whether other commands would fail for want of a device.
pub fn is_demanded(globals: &Globals) -> bool {
    let is_named = hint(globals).is_some() || globals.rdma_gid_index.is_some();
    globals.transport == TransportName::Rdma || (globals.transport == TransportName::Auto && is_named)
}

fn hint(globals: &Globals) -> Option<String> {
    let variable = || std::env::var("HIPOBJ_NIC_HINT").ok().filter(|hint| !hint.trim().is_empty());
    globals.rdma_device.clone().or_else(variable)
}

pub fn check(globals: &Globals, topology: &Topology) -> Vec<Finding> {
    let devices = topology.rdma_devices();
    let mut findings: Vec<Finding> =
        devices.iter().flat_map(|device| device.ports.iter().map(move |port| judge_port(device, port))).collect();
    let settings = DeviceSettings { hint: hint(globals), gid_index: globals.rdma_gid_index, ..Default::default() };
    match Device::open_all(&settings) {
        Ok(opened) if settings.hint.is_some() => findings.extend(opened.iter().map(try_out)),
        Ok(opened) => findings.extend(on_named_nics(opened, globals, topology).iter().map(try_out)),
        Err(error) => findings.push(Finding::lack(CHECK, Need::Rdma, &error, remedy(&error, &settings, devices))),
    }
    findings
}

/// A client keeps to the devices of the NICs that are named, if those have any.
fn on_named_nics(devices: Vec<Device>, globals: &Globals, topology: &Topology) -> Vec<Device> {
    let named = nics::named(globals).unwrap_or_default();
    let indexes: Vec<u32> = named.iter().filter_map(|binding| topology.nic(&binding.name)?.index).collect();
    let (chosen, others): (Vec<_>, _) =
        devices.into_iter().partition(|device| indexes.contains(&device.interface_index()));
    if chosen.is_empty() { others } else { chosen }
}

fn judge_port(device: &RdmaDevice, port: &RdmaPort) -> Finding {
    let RdmaPort { number, state, link_layer, gids } = port;
    let (place, shown) = (place(device.pci.as_ref()), listed(gids.iter().take(GIDS_LISTED_MAX).map(describe)));
    let more = if gids.len() > GIDS_LISTED_MAX { ", and more" } else { "" };
    let detail = format!("{}:{number}: {state}, {link_layer}, {place}; GIDs: {shown}{more}", device.name);
    let routable = |gid: &Gid| gid.kind == "RoCE v2" && !gid.address.is_unicast_link_local();
    if state == "INIT" {
        Finding::warn(PORT, detail, "start a subnet manager, such as opensm, on the fabric")
    } else if !port.is_active() {
        Finding::warn(PORT, detail, "bring its interface up, and check its cable")
    } else if link_layer == "Ethernet" && !gids.iter().any(routable) {
        let remedy =
            format!("give {} an IP address in this network namespace", device.netdev().unwrap_or("its interface"));
        Finding::warn(PORT, format!("{detail}; none is a routable RoCE v2 address"), remedy)
    } else {
        Finding::ok(PORT, detail)
    }
}

fn describe(gid: &Gid) -> String {
    let netdev = gid.netdev.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    format!("{}={} ({}{netdev})", gid.index, gid.address.to_canonical(), gid.kind)
}

fn remedy(error: &io::Error, settings: &DeviceSettings, listed_by_kernel: &[RdmaDevice]) -> &'static str {
    match error.kind() {
        io::ErrorKind::Unsupported => "install rdma-core 32 or later: libibverbs1 and ibverbs-providers on Debian",
        io::ErrorKind::NetworkDown => "bring a port up, or name an active one with --rdma-device",
        _ if settings.hint.is_some() || settings.gid_index.is_some() => {
            "name an active port and a GID that it has, in --rdma-device or HIPOBJ_NIC_HINT, and --rdma-gid-index"
        }
        _ if listed_by_kernel.is_empty() => "load the NIC's RDMA driver, such as mlx5_ib; without one, TCP is used",
        _ => {
            "the kernel lists a device: load ib_uverbs, install ibverbs-providers, and give a container \
            /dev/infiniband and an address on that device"
        }
    }
}

/// Registers a page and makes both kinds of queue pair. Nothing is sent.
fn try_out(device: &Device) -> Finding {
    let trial = async {
        let lease = Lease::new(device, Memory::Writable(Buffer::new(TRIAL_BYTES)));
        lease.register().await?;
        let kinds = (lease.open_queue_pair().await, lease.dc_target().await);
        lease.end().await.map(|_| kinds)
    };
    let gid = std::net::Ipv6Addr::from(device.gid()).to_canonical();
    let name = format!("{}:{} with GID {gid}", device.name(), device.port());
    match Ring::new(Driver::Epoll).and_then(|ring| ring.block_on(trial)) {
        Ok((Ok(_), Ok(_))) => Finding::ok(CHECK, format!("{name} does RC and DC")),
        Ok((Ok(_), Err(cause))) => Finding::ok(CHECK, format!("{name} does RC, and no DC: {cause}")),
        Ok((Err(cause), _)) => {
            let remedy = "name another device with --rdma-device. EFA has no RC, and gets TCP";
            Finding::lack(CHECK, Need::Rdma, format!("{name} makes no RC queue pair: {cause}"), remedy)
        }
        Err(cause) => {
            let remedy = "raise `ulimit -l`, and look for the driver's complaint in the kernel's log";
            Finding::lack(CHECK, Need::Rdma, format!("{name} registers no memory: {cause}"), remedy)
        }
    }
}
