//! Choosing the device and its port.

use super::address::{Address, Addresses};
use super::binder::Binder;
use super::context::{self, Context, Listed};
use super::dc_target::DcTarget;
use super::library::{Mlx5, RdmaCm};
use super::region::Window;
use super::sys::*;
use super::{lock, route};
use std::net::{Ipv6Addr, SocketAddr};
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
    pub(super) settings: DeviceSettings,
    message_max_bytes: u32,
    /// The GID on the route to the server, if that is known.
    route: Option<[u8; 16]>,
    addresses: Mutex<Addresses>,
    /// Each with the address that it was made for.
    dc_target: Mutex<Option<(Address, Arc<DcTarget>)>>,
    /// A binder that has failed is not made again for that address.
    binder: Mutex<Option<(Address, Option<Binder>)>>,
}

impl Device {
    /// Opens the libraries and the first active device that the settings allow. This blocks, so call it at start-up.
    pub fn open(settings: &DeviceSettings) -> io::Result<Device> {
        let (context, number) = active_ports(settings, 1)?[0];
        Device::at(context, number, settings, None)
    }

    /// Opens every active device that the settings allow, and at least one. This blocks.
    pub fn open_all(settings: &DeviceSettings) -> io::Result<Vec<Device>> {
        Device::open_towards(settings, || None)
    }

    /// As [`Device::open_all`]. Unless devices are named, the port on the route to `server` comes first.
    ///
    /// `server` is called only if there is a device.
    pub fn open_towards(
        settings: &DeviceSettings,
        server: impl FnOnce() -> Option<SocketAddr>,
    ) -> io::Result<Vec<Device>> {
        let mut ports = active_ports(settings, usize::MAX)?;
        let route = server().and_then(route::gid_towards);
        if let Some(route) = route.filter(|_| settings.hint.is_none()) {
            put_first(&mut ports, route);
        }
        let opened = ports.into_iter().map(|(context, number)| Device::at(context, number, settings, route));
        // A further device that nobody named is no reason to fail.
        let needed =
            opened.enumerate().filter(|(index, device)| *index == 0 || settings.hint.is_some() || device.is_ok());
        needed.map(|(_, device)| device).collect()
    }

    fn at(
        context: &'static Context,
        number: u8,
        settings: &DeviceSettings,
        route: Option<[u8; 16]>,
    ) -> io::Result<Device> {
        let addresses = Addresses::read(context, number, settings.gid_index, route)?;
        // Each keeps its own reason, should it be missing.
        let _ = (RdmaCm::get(), Mlx5::get());
        Ok(Device(Arc::new(Port {
            context,
            number,
            settings: settings.clone(),
            message_max_bytes: context.port(number)?.max_msg_sz,
            route,
            addresses: Mutex::new(addresses),
            dc_target: Mutex::default(),
            binder: Mutex::default(),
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

    /// The best GID when the port was last read. A transfer asks [`Lease::address`](super::Lease::address).
    pub fn gid(&self) -> [u8; 16] {
        self.last_address().gid
    }

    /// The LID. It is zero on Ethernet.
    pub fn lid(&self) -> u16 {
        self.last_address().lid
    }

    /// The index of the network interface that has its GID. It is zero on InfiniBand.
    pub fn interface_index(&self) -> u32 {
        self.last_address().interface_index
    }

    /// Whether the port is active now. This asks the device.
    pub fn is_active(&self) -> bool {
        self.0.context.port_is_active(self.0.number)
    }

    /// The most bytes that one read or write moves.
    pub fn message_max_bytes(&self) -> u64 {
        self.0.message_max_bytes.clamp(4096, 1 << 30).into()
    }

    fn last_address(&self) -> Address {
        lock(&self.0.addresses).choose(None)
    }
}

impl Port {
    /// The address to send from now, to the GID `peer` if that is known. This blocks.
    pub(super) fn address(&self, peer: Option<[u8; 16]>) -> io::Result<Address> {
        let mut known = lock(&self.addresses);
        // Nobody reads the events of an idle device, so the port itself is asked too.
        if known.changes != self.context.changes() || !known.choose(peer).still_holds(self.context, self.number)? {
            *known = Addresses::read(self.context, self.number, self.settings.gid_index, self.route)?;
        }
        Ok(known.choose(peer))
    }

    /// The way to a peer. Ethernet always routes by GID, and InfiniBand by LID.
    pub(super) fn path(&self, own: Address, gid: [u8; 16], lid: u16) -> ibv_ah_attr {
        let DeviceSettings { traffic_class, service_level, .. } = self.settings;
        let (dgid, sgid_index) = (ibv_gid { raw: gid }, own.gid_index);
        let grh = ibv_global_route { dgid, flow_label: 0, sgid_index, hop_limit: HOP_LIMIT, traffic_class };
        ibv_ah_attr { grh, dlid: lid, sl: service_level, is_global: 1, port_num: self.number, ..Default::default() }
    }

    /// The port's DC target, which is made at its first use, and again if it has failed or moved. This blocks.
    pub(super) fn dc_target(&self, own: Address) -> io::Result<Arc<DcTarget>> {
        let mut slot = lock(&self.dc_target);
        match slot.as_ref().filter(|(made_for, target)| *made_for == own && !target.has_failed()) {
            Some((_, target)) => Ok(Arc::clone(target)),
            None => Ok(Arc::clone(&slot.insert((own, Arc::new(DcTarget::create(self, own)?))).1)),
        }
    }

    /// Binds a type 1 window and returns its key, unless this port cannot. This blocks.
    ///
    /// # Safety
    /// As for [`Binder::bind`].
    pub(super) unsafe fn bind(&self, own: Address, window: &Window, to: ibv_mw_bind_info) -> Option<u32> {
        let mut slot = lock(&self.binder);
        slot.take_if(|(made_for, _)| *made_for != own);
        let (_, binder) = slot.get_or_insert_with(|| (own, Binder::create(self, own).ok()));
        // SAFETY: as the caller promises.
        unsafe { binder.as_mut()?.bind(window, to) }.inspect_err(|_| *binder = None).ok()
    }
}

type Found = Vec<(&'static Context, u8)>;

/// Moves the device that is on the `route` to the front, with the port by which it is.
fn put_first(ports: &mut Found, route: [u8; 16]) {
    let found = ports.iter().enumerate().find_map(|(index, &(context, _))| {
        let is_on_route = |&port: &u8| {
            context.port_is_active(port)
                && Addresses::read(context, port, None, None).is_ok_and(|all| all.any_is_on(route))
        };
        Some((index, (1..=PORTS_MAX).find(is_on_route)?))
    });
    if let Some((index, port)) = found {
        ports[index].1 = port;
        ports[..=index].rotate_right(1);
    }
}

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

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.name(), self.port(), Ipv6Addr::from(self.gid()))
    }
}
