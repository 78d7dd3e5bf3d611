//! Which device, port and GID are used.

use crate::guest::{Spare, open};
use crate::support::alone;
use objring_runtime::rdma::{Device, DeviceSettings};
use std::net::Ipv6Addr;

#[test]
#[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
fn the_first_active_device_of_a_hint_is_used() {
    let (_alone, spare) = (alone(), Spare::add());
    let both = format!("absent, {},rxe0", spare.name);
    assert_eq!(open(&both).unwrap().name(), spare.name);
    assert_eq!(open(&format!("RXE0:1,{}", spare.name)).unwrap().name(), "rxe0");
    spare.take_down();
    assert_eq!(open(&both).unwrap().name(), "rxe0");
    let unhinted = Device::open(&DeviceSettings::default()).unwrap();
    assert_eq!((unhinted.name(), unhinted.port()), ("rxe0", 1));
}

#[test]
#[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
fn a_hint_that_matches_nothing_is_named_with_the_devices() {
    for hint in ["mlx5_9", "rxe", "rxe0:2", "rxe0:x"] {
        let error = open(hint).unwrap_err().to_string();
        let (complaint, devices) = error.split_once("the devices are ").unwrap();
        assert!(complaint.contains(&format!("'{hint}'")) && devices.contains("rxe0"), "{error}");
    }
}

#[test]
#[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
fn ipv4_comes_before_global_and_global_before_link_local() {
    let (_alone, spare) = (alone(), Spare::add());
    let at = |index| {
        Device::open(&DeviceSettings { hint: Some(spare.name.clone()), gid_index: index, ..Default::default() })
    };
    let link_local = at(None).unwrap().gid();
    assert!(Ipv6Addr::from(link_local).is_unicast_link_local());
    // Each takes a later index than the one that it displaces.
    for ip in ["fd00:78::1".parse().unwrap(), spare.ip.to_ipv6_mapped()] {
        assert_eq!(spare.prefer(ip).gid(), ip.octets());
    }
    assert_eq!(at(Some(0)).unwrap().gid(), link_local);
    assert_eq!(at(Some(200)).unwrap_err().to_string(), format!("port 1 of {} has no GID at index 200", spare.name));
}
