//! CPU lists, and the topology of a two-socket node with four data NICs and eight GPUs.

#[path = "support/sysfs.rs"]
mod sysfs;

use objring_runtime::topology::{CpuSet, Topology};
use sysfs::{AMD_GPU, MELLANOX_NIC, NVIDIA_GPU, Sysfs};

fn cpus(list: &str) -> CpuSet {
    list.parse().unwrap()
}

fn nearest_nics(sysfs: &Sysfs, address: &str) -> Vec<String> {
    Topology::read(sysfs.root()).nearest_nics(address).iter().map(|nic| nic.name.clone()).collect()
}

fn nearest_devices(sysfs: &Sysfs, address: &str) -> Vec<String> {
    Topology::read(sysfs.root()).nearest_rdma_devices(address).iter().map(|device| device.name.clone()).collect()
}

#[test]
fn cpu_lists_are_read_as_people_type_them() {
    for list in ["8-10,112,114-115", " 8 - 10 , 112,114,115,\r\n", "115,114,9,8-10,112,112"] {
        assert_eq!(cpus(list).iter().collect::<Vec<_>>(), [8, 9, 10, 112, 114, 115]);
        assert_eq!(cpus(list).to_string(), "8-10,112,114-115");
    }
    assert_eq!(cpus("0-9").intersection(&cpus("8-20")), cpus("8-9"));
    assert_eq!(cpus("0-9").difference(&cpus("8-20")), cpus("0-7"));
    assert_eq!(cpus("0-1023").len(), 1024);
}

#[test]
fn a_bad_cpu_list_is_refused_by_name() {
    for (list, cause) in [
        (" ,", "is empty"),
        ("0,21-8", "'21-8' runs backwards"),
        ("1,two", "'two' is neither"),
        ("-1", "'-1' is neither"),
        ("1-2-3", "'1-2-3' is neither"),
        ("+4", "'+4' is neither"),
        ("1024", "CPU 1024 is above"),
        ("0-99999999999999999999999", "is above the highest CPU number, 1023"),
    ] {
        let error = list.parse::<CpuSet>().unwrap_err().to_string();
        assert!(error.contains(cause), "{list}: {error}");
    }
}

#[test]
fn pinning_holds_one_thread_and_leaves_the_process_its_cpus() {
    let own = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        cpus(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap())
    };
    let allowed = CpuSet::allowed().unwrap();
    assert_eq!(allowed, own());
    let last: CpuSet = allowed.iter().last().into_iter().collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            last.pin_this_thread().unwrap();
            assert_eq!((own(), CpuSet::allowed().unwrap()), (last.clone(), allowed.clone()));
            assert!(CpuSet::default().pin_this_thread().unwrap_err().to_string().contains("cannot pin"));
        });
    });
    assert_eq!(own(), allowed);
}

#[test]
fn nics_have_their_mtu_speed_node_and_cpus() {
    let sysfs = Sysfs::two_sockets(NVIDIA_GPU);
    sysfs.nic("eth10", "virtual");
    let topology = Topology::read(sysfs.root());
    let found: Vec<_> =
        topology.nics().iter().map(|nic| (&*nic.name, nic.mtu, nic.speed_mbps, nic.numa_node())).collect();
    let data = |name, node| (name, 8244, Some(200_000), Some(node));
    let (control, unplaced, lo) =
        (("eth0", 1500, None, Some(0)), ("eth10", 1500, None, None), ("lo", 65536, None, None));
    assert_eq!(found, [control, data("eth1", 0), data("eth2", 0), data("eth3", 1), data("eth4", 1), unplaced, lo]);
    assert!(topology.nics().iter().all(|nic| nic.is_up && nic.is_loopback == (nic.name == "lo")));

    let address = |name| topology.nic(name).unwrap().pci.as_ref().unwrap().address.to_string();
    assert_eq!([address("eth0"), address("eth3")], ["0000:00:0c.0", "0000:5c:00.0"]);
    assert_eq!(topology.node_cpus(1), Some(&cpus("52-103,156-207")));
    assert_eq!(topology.nodes().map(|(node, cpus)| (node, cpus.len())).collect::<Vec<_>>(), [(0, 104), (1, 104)]);
    assert!(topology.nic("eth5").is_none() && topology.node_cpus(2).is_none());
}

#[test]
fn rdma_devices_have_their_ports_gids_and_interface() {
    let sysfs = Sysfs::two_sockets(NVIDIA_GPU);
    let infiniband =
        [("state", "2: INIT"), ("link_layer", "InfiniBand"), ("gids/0", "fe80::2:c903:1:1"), ("gids/1", "fe80::")];
    sysfs.write("class/infiniband/mlx5_2/ports/2", &infiniband);
    let topology = Topology::read(sysfs.root());
    let netdevs: Vec<_> =
        topology.rdma_devices().iter().map(|device| (&*device.name, device.netdev().unwrap())).collect();
    assert_eq!(netdevs, [("mlx5_0", "eth1"), ("mlx5_1", "eth2"), ("mlx5_2", "eth3"), ("mlx5_3", "eth4")]);

    let ports = &topology.rdma_devices()[2].ports;
    let found: Vec<_> =
        ports.iter().map(|port| (port.number, port.is_active(), &*port.link_layer, port.gids.len())).collect();
    assert_eq!(found, [(1, true, "Ethernet", 4), (2, false, "InfiniBand", 1)]);
    let gid = &ports[0].gids[3];
    assert_eq!((gid.index, &*gid.kind, &*gid.address.to_string()), (3, "RoCE v2", "::ffff:192.0.2.3"));
}

#[test]
fn each_of_eight_gpus_is_nearest_to_the_nic_on_its_switch() {
    for (model, vendor) in [(NVIDIA_GPU, "NVIDIA"), (AMD_GPU, "AMD")] {
        let sysfs = Sysfs::two_sockets(model);
        let topology = Topology::read(sysfs.root());
        assert_eq!(topology.gpus().len(), 8);
        for (index, gpu) in topology.gpus().iter().enumerate() {
            let address = format!("0000:{}a:00.0", index + 1);
            assert_eq!((gpu.vendor, gpu.pci.address.to_string()), (vendor, address.clone()));
            assert_eq!(gpu.pci.numa_node, Some(index as u32 / 4));
            assert_eq!(nearest_nics(&sysfs, &address), [format!("eth{}", index / 2 + 1)]);
            assert_eq!(nearest_devices(&sysfs, &address), [format!("mlx5_{}", index / 2)]);
        }
    }
}

#[test]
fn every_vendors_spelling_finds_the_gpu() {
    let sysfs = Sysfs::two_sockets(NVIDIA_GPU);
    for address in ["0000:5A:00.0", "00000000:5A:00.0", "5a:00.0", " 0000:5a:00.0\n"] {
        assert_eq!(nearest_devices(&sysfs, address), ["mlx5_2"], "{address}");
    }
    for unknown in ["0001:5a:00.0", "", "../../../class/net/eth1"] {
        assert_eq!(nearest_devices(&sysfs, unknown), ["mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3"], "{unknown}");
    }
}

#[test]
fn the_choice_widens_as_nearer_nics_go_down() {
    let (sysfs, gpu) = (Sysfs::two_sockets(NVIDIA_GPU), "0000:9a:00.0");
    let inner_switch = format!("{}/0000:52:03.0/0000:90:00.0", Sysfs::switch(2));
    sysfs.function(&format!("{inner_switch}/0000:91:00.0/{gpu}"), NVIDIA_GPU, 1);
    let cards = [
        ("inner0", format!("{inner_switch}/0000:91:01.0/0000:9b:00.0")),
        ("root0", "pci0000:50/0000:50:02.0/0000:9c:00.0".into()),
    ];
    for (name, card) in cards {
        sysfs.function(&card, MELLANOX_NIC, 1);
        sysfs.nic(name, &card);
    }
    sysfs.nic("veth0", "virtual");
    for (expected, distance) in [
        (&["inner0"][..], "same PCIe switch"),
        (&["eth3"], "same PCIe switch"),
        (&["root0"], "same root complex"),
        (&["eth4"], "same NUMA node"),
        (&["eth0", "eth1", "eth2"], "same host"),
        (&["veth0"], "same host"),
    ] {
        assert_eq!(nearest_nics(&sysfs, gpu), expected);
        let topology = Topology::read(sysfs.root());
        assert_eq!(topology.distance(gpu, topology.nic(expected[0]).unwrap().pci.as_ref()).to_string(), distance);
        expected.iter().for_each(|name| sysfs.write(&format!("class/net/{name}"), &[("operstate", "down")]));
    }
    assert!(nearest_nics(&sysfs, gpu).is_empty());

    sysfs.write("class/infiniband/mlx5_2/ports/1", &[("state", "1: DOWN")]);
    assert_eq!(nearest_devices(&sysfs, gpu), ["mlx5_3"]);
}

#[test]
fn an_unknown_node_is_not_a_shared_one() {
    let sysfs = Sysfs::bare();
    sysfs.function("pci0001:00/0001:00:00.0", NVIDIA_GPU, -1);
    for (name, card, node) in [("eth0", "pci0002:00/0002:00:00.0", -1), ("eth1", "pci0003:00/0003:00:00.0", 0)] {
        sysfs.function(card, MELLANOX_NIC, node);
        sysfs.nic(name, card);
    }
    assert_eq!(nearest_nics(&sysfs, "0001:00:00.0"), ["eth0", "eth1"]);
}

#[test]
fn a_host_without_sysfs_has_nothing_and_this_one_has_loopback() {
    let topology = Topology::read("/nonexistent");
    assert!(topology.nics().is_empty() && topology.gpus().is_empty() && topology.nearest_nics("0:0:0.0").is_empty());
    assert!(Topology::of_this_host().nic("lo").unwrap().is_loopback);
}
