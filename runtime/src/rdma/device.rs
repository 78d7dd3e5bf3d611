//! Choosing the device, its port and its GID.

use super::context::{self, Context, Listed};
use super::dc_target::DcTarget;
use super::library::{Mlx5, RdmaCm};
use super::lock;
use super::sys::*;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

const PORTS_MAX: u8 = 8;
const HOP_LIMIT: u8 = 64;

/// What can be set about the RDMA side.
#[derive(Clone, Debug)]
pub struct DeviceSettings {
    /// Device names with commas between them, each with an optional `:port`.
    pub hint: Option<String>,
    /// The GID to send from. By default it is chosen by its type.
    pub gid_index: Option<u8>,
    /// The traffic class of RoCE packets.
    pub traffic_class: u8,
    /// The service level.
    pub service_level: u8,
    /// The key that a DC initiator must know.
    pub dc_key: u64,
}

impl Default for DeviceSettings {
    fn default() -> DeviceSettings {
        DeviceSettings { hint: None, gid_index: None, traffic_class: 0, service_level: 0, dc_key: 0xffee_ddcc }
    }
}

/// One port of an RDMA device, and the address to use on it.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Port>);

pub(super) struct Port {
    pub(super) context: &'static Context,
    pub(super) number: u8,
    pub(super) attributes: ibv_port_attr,
    pub(super) gid: ibv_gid_entry,
    pub(super) settings: DeviceSettings,
    dc_target: Mutex<Option<Arc<DcTarget>>>,
}

impl Device {
    /// Opens the libraries and the first active device that the settings allow. This blocks, so call it at start-up.
    pub fn open(settings: &DeviceSettings) -> io::Result<Device> {
        let (context, number) = active_ports(settings, 1)?[0];
        Device::at(context, number, settings)
    }

    /// Opens every active device that the settings allow, and at least one. This blocks.
    pub fn open_all(settings: &DeviceSettings) -> io::Result<Vec<Device>> {
        let ports = active_ports(settings, usize::MAX)?.into_iter().enumerate();
        let opened = ports.map(|(index, (context, number))| (index, Device::at(context, number, settings)));
        // A further device that nobody named is no reason to fail.
        let needed = opened.filter(|(index, device)| *index == 0 || settings.hint.is_some() || device.is_ok());
        needed.map(|(_, device)| device).collect()
    }

    fn at(context: &'static Context, number: u8, settings: &DeviceSettings) -> io::Result<Device> {
        let attributes = context.port(number)?;
        let gid = match settings.gid_index {
            Some(index) => context.gid(number, index),
            None => (0..attributes.gid_tbl_len.min(256))
                .filter_map(|index| context.gid(number, index as u8))
                .min_by_key(rank),
        };
        let gid = gid.ok_or_else(|| {
            let index = settings.gid_index.map(|index| format!(" at index {index}")).unwrap_or_default();
            io::Error::new(io::ErrorKind::NotFound, format!("port {number} of {} has no GID{index}", context.name))
        })?;
        // Each keeps its own reason, should it be missing.
        let _ = (RdmaCm::get(), Mlx5::get());
        Ok(Device(Arc::new(Port {
            context,
            number,
            attributes,
            gid,
            settings: settings.clone(),
            dc_target: Mutex::default(),
        })))
    }

    /// The device's name, such as `mlx5_0`.
    pub fn name(&self) -> &str {
        &self.0.context.name
    }

    /// The port's number.
    pub fn port(&self) -> u8 {
        self.0.number
    }

    /// The GID, which under RoCE v2 is an IP address.
    pub fn gid(&self) -> [u8; 16] {
        self.0.gid.gid.raw
    }

    /// The LID. It is zero on Ethernet.
    pub fn lid(&self) -> u16 {
        self.0.attributes.lid
    }

    /// The index of the network interface that has its GID. It is zero on InfiniBand.
    pub fn interface_index(&self) -> u32 {
        self.0.gid.ndev_ifindex
    }

    /// Whether the port is active now. This asks the device.
    pub fn is_active(&self) -> bool {
        self.0.context.port_is_active(self.0.number)
    }

    /// The most bytes that one read or write moves.
    pub fn message_max_bytes(&self) -> u64 {
        self.0.attributes.max_msg_sz.clamp(4096, 1 << 30).into()
    }
}

impl Port {
    /// The way to a peer. Ethernet always routes by GID, and InfiniBand by LID.
    pub(super) fn route(&self, gid: [u8; 16], lid: u16) -> ibv_ah_attr {
        let DeviceSettings { traffic_class, service_level, .. } = self.settings;
        let (dgid, sgid_index) = (ibv_gid { raw: gid }, self.gid.gid_index as u8);
        let grh = ibv_global_route { dgid, flow_label: 0, sgid_index, hop_limit: HOP_LIMIT, traffic_class };
        ibv_ah_attr { grh, dlid: lid, sl: service_level, is_global: 1, port_num: self.number, ..Default::default() }
    }

    /// The port's IP address, with port 0.
    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        if u32::from(self.attributes.link_layer) != IBV_LINK_LAYER_ETHERNET {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "an InfiniBand GID gives no IP address to connect by",
            ));
        }
        let ip = Ipv6Addr::from(self.gid.gid.raw);
        Ok(match ip.to_ipv4_mapped() {
            Some(ip) => (ip, 0).into(),
            None => {
                SocketAddrV6::new(ip, 0, 0, if ip.is_unicast_link_local() { self.gid.ndev_ifindex } else { 0 }).into()
            }
        })
    }

    /// The port's DC target, which is made at its first use and again if it has failed. This blocks.
    pub(super) fn dc_target(&self) -> io::Result<Arc<DcTarget>> {
        let mut slot = lock(&self.dc_target);
        match slot.as_ref().filter(|target| !target.has_failed()) {
            Some(target) => Ok(Arc::clone(target)),
            None => Ok(Arc::clone(slot.insert(Arc::new(DcTarget::create(self)?)))),
        }
    }
}

type Found = Vec<(&'static Context, u8)>;

/// From one to `most` ports.
fn active_ports(settings: &DeviceSettings, most: usize) -> io::Result<Found> {
    if let Some(hint) = &settings.hint {
        return choose_by_hint(hint, most);
    }
    collect_active(context::list()?.iter().map(|device| (device, None)), most).map_err(|refusal| {
        refusal.unwrap_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no RDMA device"))
    })
}

fn choose_by_hint(hint: &str, most: usize) -> io::Result<Found> {
    let unmatched =
        |reason: &str| io::Error::new(io::ErrorKind::NotFound, format!("no RDMA device matches '{hint}': {reason}"));
    let devices = context::list().map_err(|error| unmatched(&error.to_string()))?;
    let named = hint.split(',').map(str::trim).filter_map(|wanted| {
        let numbered = wanted.split_once(':').and_then(|(name, port)| Some((name, Some(port.parse().ok()?))));
        let (name, port) = numbered.unwrap_or((wanted, None));
        Some((devices.iter().find(|device| device.name.eq_ignore_ascii_case(name))?, port))
    });
    collect_active(named, most).map_err(|refusal| {
        let names: Vec<&str> = devices.iter().map(|device| &*device.name).collect();
        let listed =
            if names.is_empty() { "there is none".to_owned() } else { format!("the devices are {}", names.join(", ")) };
        unmatched(&refusal.map_or(listed.clone(), |refusal| format!("{refusal}; {listed}")))
    })
}

/// If none is active, the error is the first refusal.
fn collect_active<'a>(
    wanted: impl Iterator<Item = (&'a Listed, Option<u8>)>,
    most: usize,
) -> Result<Found, Option<io::Error>> {
    let (mut found, mut refusal) = (Found::new(), None);
    for (device, port) in wanted {
        match active_port(device, port) {
            Ok((context, port)) if found.iter().any(|known| (&known.0.name, known.1) == (&context.name, port)) => {}
            Ok(active) => found.push(active),
            Err(error) => refusal = refusal.or(Some(error)),
        }
        if found.len() == most {
            break;
        }
    }
    if found.is_empty() { Err(refusal) } else { Ok(found) }
}

fn active_port(device: &Listed, wanted: Option<u8>) -> io::Result<(&'static Context, u8)> {
    let context = Context::open(device)?;
    let port = wanted.map_or(1..=PORTS_MAX, |port| port..=port).find(|&port| context.port_is_active(port));
    let port = port.ok_or_else(|| {
        io::Error::new(io::ErrorKind::NetworkDown, format!("{} has no such active port", device.name))
    })?;
    Ok((context, port))
}

/// RoCE v2 before v1, and within each IPv4, then global, then link-local. Indexes differ from host to host.
fn rank(entry: &ibv_gid_entry) -> (bool, bool, bool) {
    let ip = Ipv6Addr::from(entry.gid.raw);
    (entry.gid_type != IBV_GID_TYPE_ROCE_V2, ip.is_unicast_link_local(), ip.to_ipv4_mapped().is_none())
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.name(), self.port(), Ipv6Addr::from(self.gid()))
    }
}
