//! Where the kernel's route to a host leaves this one.

use crate::library::c_text;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::ptr;

/// Four bytes for a queue pair, and then the port's GID.
const IPOIB_ADDRESS_BYTES: usize = 20;

/// The GID that an RDMA port has if the route to `peer` leaves through it. Nothing is sent.
pub(super) fn gid_towards(peer: SocketAddr) -> Option<[u8; 16]> {
    let any: IpAddr = if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).ok()?;
    let own = socket.local_addr().ok()?.ip().to_canonical();
    Some(interface_with(own).and_then(|name| infiniband_gid(&name)).unwrap_or(gid_of(own)))
}

/// The GID that stands for `ip` under RoCE.
pub(super) fn gid_of(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

fn infiniband_gid(interface: &str) -> Option<[u8; 16]> {
    let text = std::fs::read_to_string(format!("/sys/class/net/{interface}/address")).ok()?;
    let bytes: Vec<u8> = text.trim().split(':').map_while(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    bytes.last_chunk().copied().filter(|_| bytes.len() == IPOIB_ADDRESS_BYTES)
}

fn interface_with(ip: IpAddr) -> Option<String> {
    let mut list = ptr::null_mut();
    // SAFETY: the list is read only until it is freed. Each entry has a name, and an address that is null or as large
    // as its family needs.
    unsafe {
        if libc::getifaddrs(&raw mut list) != 0 {
            return None;
        }
        let has_ip = |entry: &&libc::ifaddrs| match entry.ifa_addr.as_ref().map(|address| address.sa_family.into()) {
            Some(libc::AF_INET) => {
                ip == IpAddr::from((*entry.ifa_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes())
            }
            Some(libc::AF_INET6) => {
                ip == IpAddr::from((*entry.ifa_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr)
            }
            _ => false,
        };
        let found = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()).find(has_ip);
        let name = found.map(|entry| c_text(entry.ifa_name));
        libc::freeifaddrs(list);
        name
    }
}
