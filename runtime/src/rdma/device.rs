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
    /// Device names with commas between them, each with an optional `:port`. The first active one is used.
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
    /// Opens the libraries and the device. This blocks, so call it at start-up.
    pub fn open(settings: &DeviceSettings) -> io::Result<Device> {
        let (context, number) = match settings.hint.as_deref() {
            Some(hint) => choose_by_hint(hint)?,
            None => choose_first_active()?,
        };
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

fn choose_first_active() -> io::Result<(&'static Context, u8)> {
    let devices = context::list()?;
    let mut refusal = None;
    for device in &devices {
        match active_port(device, None) {
            Ok(found) => return Ok(found),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    Err(refusal.unwrap_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no RDMA device")))
}

fn choose_by_hint(hint: &str) -> io::Result<(&'static Context, u8)> {
    let unmatched =
        |reason: &str| io::Error::new(io::ErrorKind::NotFound, format!("no RDMA device matches '{hint}': {reason}"));
    let devices = context::list().map_err(|error| unmatched(&error.to_string()))?;
    let mut refusal = None;
    for wanted in hint.split(',').map(str::trim) {
        let numbered = wanted.split_once(':').and_then(|(name, port)| Some((name, Some(port.parse().ok()?))));
        let (name, port) = numbered.unwrap_or((wanted, None));
        match devices
            .iter()
            .find(|device| device.name.eq_ignore_ascii_case(name))
            .map(|device| active_port(device, port))
        {
            Some(Ok(found)) => return Ok(found),
            Some(Err(error)) => refusal = refusal.or(Some(error)),
            None => {}
        }
    }
    let names: Vec<&str> = devices.iter().map(|device| &*device.name).collect();
    let listed =
        if names.is_empty() { "there is none".to_owned() } else { format!("the devices are {}", names.join(", ")) };
    Err(unmatched(&refusal.map_or(listed.clone(), |refusal| format!("{refusal}; {listed}"))))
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
