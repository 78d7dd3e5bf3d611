//! The addresses of a port, and which of them to send from. Reading them blocks.

use super::context::Context;
use super::sys::*;
use std::io;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};

/// How a peer reaches a port, at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The GID, which under RoCE v2 is an IP address.
    pub gid: [u8; 16],
    /// The LID. It is zero on Ethernet.
    pub lid: u16,
    pub(super) gid_index: u8,
    pub(super) interface_index: u32,
    pub(super) mtu: u32,
    is_roce_v2: bool,
    on_ethernet: bool,
}

/// From the most wanted to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Ipv4,
    Global,
    LinkLocal,
}

impl Address {
    fn read(context: &Context, port: u8, attributes: &ibv_port_attr, gid_index: u8) -> Option<Address> {
        context.gid(port, gid_index).map(|entry| Address {
            gid: entry.gid.raw,
            lid: attributes.lid,
            gid_index,
            interface_index: entry.ndev_ifindex,
            mtu: attributes.active_mtu,
            is_roce_v2: entry.gid_type == IBV_GID_TYPE_ROCE_V2,
            on_ethernet: u32::from(attributes.link_layer) == IBV_LINK_LAYER_ETHERNET,
        })
    }

    /// Whether this and the GID `peer` are both IPv4, both global or both link-local. InfiniBand has no such kinds.
    pub fn is_like(&self, peer: [u8; 16]) -> bool {
        !self.on_ethernet || Family::of(self.gid) == Family::of(peer)
    }

    /// Whether one packet can carry both this and the GID `peer`.
    pub fn can_reach(&self, peer: [u8; 16]) -> bool {
        !self.on_ethernet || (Family::of(self.gid) == Family::Ipv4) == (Family::of(peer) == Family::Ipv4)
    }

    /// Whether a route with this GID leaves from here. An InfiniBand prefix is the subnet manager's to change.
    fn is_on(&self, route: [u8; 16]) -> bool {
        if self.on_ethernet { self.gid == route } else { self.gid[8..] == route[8..] }
    }

    /// The IP address, with port 0.
    pub(super) fn socket(&self) -> io::Result<SocketAddr> {
        if !self.on_ethernet {
            let reason = "an InfiniBand GID gives no IP address to connect by";
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let ip = Ipv6Addr::from(self.gid);
        let scope = if ip.is_unicast_link_local() { self.interface_index } else { 0 };
        Ok(ip.to_ipv4_mapped().map_or(SocketAddrV6::new(ip, 0, 0, scope).into(), |ip| (ip, 0).into()))
    }

    pub(super) fn still_holds(&self, context: &Context, port: u8) -> io::Result<bool> {
        Ok(Address::read(context, port, &context.port(port)?, self.gid_index) == Some(*self))
    }
}

impl Family {
    fn of(gid: [u8; 16]) -> Family {
        match Ipv6Addr::from(gid) {
            ip if ip.to_ipv4_mapped().is_some() => Family::Ipv4,
            ip if ip.is_unicast_link_local() => Family::LinkLocal,
            _ => Family::Global,
        }
    }
}

/// One reading of a port's table of GIDs.
pub(super) struct Addresses {
    /// From one to 256, with the best first.
    all: Vec<Address>,
    /// The device's count of changes, from before the reading.
    pub(super) changes: u64,
}

impl Addresses {
    /// Reads the entry that is `named`, or else all. Among equals, the one on the `route` comes first.
    pub(super) fn read(context: &Context, port: u8, named: Option<u8>, route: Option<[u8; 16]>) -> io::Result<Self> {
        let (changes, attributes) = (context.changes(), context.port(port)?);
        let indexes = named.map_or(0..=(attributes.gid_tbl_len.clamp(1, 256) - 1) as u8, |index| index..=index);
        let mut all: Vec<_> = indexes.filter_map(|index| Address::read(context, port, &attributes, index)).collect();
        if all.is_empty() {
            let index = named.map(|index| format!(" at index {index}")).unwrap_or_default();
            let reason = format!("port {port} of {} has no GID{index}", context.name);
            return Err(io::Error::new(io::ErrorKind::NotFound, reason));
        }
        // By type, since indexes differ from host to host.
        all.sort_by_key(|own| (!own.is_roce_v2, Family::of(own.gid), Some(own.gid) != route));
        Ok(Addresses { all, changes })
    }

    /// The best that is like the GID `peer`, or else the best of all.
    pub(super) fn choose(&self, peer: Option<[u8; 16]>) -> Address {
        let alike = peer.and_then(|peer| {
            let mut alike = self.all.iter().filter(|own| own.is_like(peer));
            match Family::of(peer) {
                // Such a peer has taken index 0, which is RoCE v1 on some NICs and v2 on others. No token says which,
                // so our own first entry is the best guess.
                Family::LinkLocal => alike.min_by_key(|own| own.gid_index),
                _ => alike.next(),
            }
        });
        *alike.unwrap_or(&self.all[0])
    }

    pub(super) fn any_is_on(&self, route: [u8; 16]) -> bool {
        self.all.iter().any(|own| own.is_on(route))
    }
}
