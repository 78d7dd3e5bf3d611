//! Sysfs trees for hosts that are not at hand, laid out with the kernel's own links and spellings.
#![allow(dead_code)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use tempfile::TempDir;

pub const NVIDIA_GPU: (&str, &str) = ("0x10de", "0x030200");
pub const AMD_GPU: (&str, &str) = ("0x1002", "0x120000");
pub const MELLANOX_NIC: (&str, &str) = ("0x15b3", "0x020000");

pub struct Sysfs(TempDir);

impl Sysfs {
    /// A host with only loopback.
    pub fn bare() -> Sysfs {
        let sysfs = Sysfs(TempDir::new().unwrap());
        sysfs.nic("lo", "virtual");
        sysfs.write("class/net/lo", &[("flags", "0x9"), ("operstate", "unknown"), ("mtu", "65536")]);
        sysfs
    }

    /// Two sockets with two switches each. Switch N has eth{N+1}, mlx5_N, and the GPUs on buses {2N+1}a and {2N+2}a.
    /// The control NIC, eth0, is alone on a root complex of node 0.
    pub fn two_sockets(gpu: (&str, &str)) -> Sysfs {
        let sysfs = Sysfs::bare();
        sysfs.write("devices/system/node", &[("node0/cpulist", "0-51,104-155"), ("node1/cpulist", "52-103,156-207")]);
        // Memory with no CPU, as CXL gives.
        sysfs.write("devices/system/node", &[("node2/cpulist", ""), ("online", "0-2")]);
        for switch in 0..4 {
            let (bus, node) = (2 * switch + 1, switch / 2);
            let below = |port: i32, bus: String| {
                format!("{}/0000:{}2:0{port}.0/0000:{bus}:00.0", Sysfs::switch(switch), 2 * switch + 1)
            };
            sysfs.function(&below(0, format!("{bus}a")), gpu, node);
            sysfs.function(&below(1, format!("{}a", bus + 1)), gpu, node);
            let card = below(2, format!("{bus}c"));
            sysfs.function(&card, MELLANOX_NIC, node);
            sysfs.nic(&format!("eth{}", switch + 1), &card);
            sysfs.write(&format!("class/net/eth{}", switch + 1), &[("mtu", "8244"), ("speed", "200000")]);
            sysfs.roce(&format!("mlx5_{switch}"), &card, &format!("eth{}", switch + 1), switch + 1);
        }
        sysfs.function("pci0000:00/0000:00:0c.0", ("0x1af4", "0x020000"), 0);
        sysfs.nic("eth0", "pci0000:00/0000:00:0c.0/virtio1");
        // None of these is a GPU: a BMC's display, an NVSwitch, and a graphics card's audio.
        sysfs.function("pci0000:00/0000:00:02.0", ("0x1a03", "0x030000"), 0);
        sysfs.function("pci0000:00/0000:00:03.0", ("0x10de", "0x068000"), 0);
        sysfs.function("pci0000:00/0000:00:04.1", ("0x1002", "0x040300"), 0);
        sysfs.write("class/net", &[("bonding_masters", "")]);
        sysfs
    }

    /// The root complex, root port and upstream port of one of those switches.
    pub fn switch(number: i32) -> String {
        format!("pci0000:{0}0/0000:{0}0:01.0/0000:{0}1:00.0", 2 * number + 1)
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            let file = self.root().join(folder).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{text}\n")).unwrap();
        }
    }

    pub fn function(&self, path: &str, (vendor, class): (&str, &str), node: i32) {
        self.write(
            &format!("devices/{path}"),
            &[("vendor", vendor), ("class", class), ("numa_node", &node.to_string())],
        );
        self.link("bus/pci/devices", &format!("../../../devices/{path}"));
    }

    pub fn nic(&self, name: &str, parent: &str) {
        let folder = format!("devices/{parent}/net/{name}");
        self.write(&folder, &[("flags", "0x1003"), ("operstate", "up"), ("mtu", "1500"), ("speed", "-1")]);
        self.link("class/net", &format!("../../{folder}"));
    }

    /// Its address is 192.0.2.`host`.
    pub fn roce(&self, name: &str, parent: &str, netdev: &str, host: i32) {
        let folder = format!("devices/{parent}/infiniband/{name}");
        let port = format!("{folder}/ports/1");
        self.write(&port, &[("state", "4: ACTIVE"), ("link_layer", "Ethernet")]);
        let link_local = format!("fe80:0000:0000:0000:0000:0000:0000:{host:04x}");
        let mapped = format!("0000:0000:0000:0000:0000:ffff:c000:02{host:02x}");
        for (index, gid) in [&link_local, &link_local, &mapped, &mapped].into_iter().enumerate() {
            let (index, kind) = (index.to_string(), ["IB/RoCE v1", "RoCE v2"][index % 2]);
            for (table, text) in [("gids", gid.as_str()), ("gid_attrs/types", kind), ("gid_attrs/ndevs", netdev)] {
                self.write(&format!("{port}/{table}"), &[(&index, text)]);
            }
        }
        self.write(&port, &[("gids/4", UNUSED_GID)]);
        self.link("class/infiniband", &format!("../../{folder}"));
    }

    fn link(&self, folder: &str, target: &str) {
        let folder = self.root().join(folder);
        fs::create_dir_all(&folder).unwrap();
        symlink(target, folder.join(Path::new(target).file_name().unwrap())).unwrap();
    }
}

pub const UNUSED_GID: &str = "0000:0000:0000:0000:0000:0000:0000:0000";
