//! NICs and RDMA ports, on imitated sysfs trees.

use crate::harness::{Findings, Host};
use crate::program::BINARY;
use crate::sysfs::{NVIDIA_GPU, Sysfs, UNUSED_GID};
use objring_runtime::topology::CpuSet;

/// Whichever CPUs this machine has are on node 0.
fn two_sockets() -> Sysfs {
    let sysfs = Sysfs::two_sockets(NVIDIA_GPU);
    sysfs.write("devices/system/node", &[("node0/cpulist", "0-1019"), ("node1/cpulist", "1020-1023")]);
    sysfs
}

#[track_caller]
fn examine(sysfs: &Sysfs, options: &str) -> Findings {
    Host::new().showing(sysfs.root(), "/sys").examine(options)
}

#[test]
#[ignore = "needs user namespaces"]
fn each_nic_has_its_mtu_and_node_and_each_fault_its_remedy() {
    let sysfs = two_sockets();
    sysfs.write("class/net/eth2", &[("mtu", "1500")]);
    sysfs.write("class/net/eth4", &[("operstate", "down")]);
    let findings = examine(&sysfs, "");
    assert_eq!(findings.passed().of("nic").len(), 5);
    findings.has("nic", "ok", &["eth0: MTU 1500, NUMA node 0"]);
    findings.has("nic", "ok", &["eth1: 200 Gbit/s, MTU 8244, NUMA node 0, PCI 0000:1c:00.0"]);
    findings.has("nic", "warn", &["eth2", "the MTU is small", "ip link set eth2 mtu 9000"]);
    findings.has("nic", "warn", &["eth3", "NUMA node 1", "no CPU on that node", "CPUs 1020-1023"]);
    findings.has("nic", "warn", &["eth4", "it is down", "ip link set eth4 up"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn no_interface_is_a_warning_and_a_crowd_is_counted() {
    let sysfs = Sysfs::bare();
    examine(&sysfs, "").passed().has("nic", "warn", &["no interface but loopback"]);
    (0..30).for_each(|index| sysfs.nic(&format!("veth{index}"), "virtual"));
    let findings = examine(&sysfs, "");
    assert_eq!(
        findings.has("nic", "ok", &["veth7: MTU 1500, virtual"]).has("nic", "ok", &["22 more"]).of("nic").len(),
        9
    );
}

#[test]
fn a_named_nic_is_the_only_one_judged() {
    let findings = Host::new().examine("--nic lo");
    assert_eq!(findings.passed().has("nic", "ok", &["lo: MTU"]).of("nic").len(), 1);
}

#[test]
fn a_binding_is_shown_or_refused_by_name() {
    let (host, first) = (Host::new(), CpuSet::allowed().unwrap().iter().next().unwrap());
    host.examine(&format!("--nic lo:{first}")).passed().has("settings", "ok", &[&format!("lo on CPUs {first}")]);
    for (binding, cause) in [("lo,absent7", "absent7"), ("lo:1023", "CPU 1023"), ("lo:9-1", "runs backwards")] {
        host.examine(&format!("--nic {binding}")).failed(2, "settings").has("settings", "fail", &[cause]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_named_nic_that_does_not_reach_the_store_fails() {
    let host = Host::new().after("mount -t sysfs none /sys && ip link set lo up");
    let host = host.after("ip link add cut type veth peer end && ip link set cut up && ip link set end up");
    // The server has to be in that network namespace too. It prints its URL when it is ready.
    let script = r#"coproc "$0" serve --listen 127.0.0.1:0; read -r url <&"${COPROC[0]}"
        trap 'kill $COPROC_PID' EXIT; "$0" doctor s3://test --endpoint-url "$url" --nic cut,lo "$@""#;
    let findings = crate::harness::examine(host.command("bash").args(["-c", script, BINARY]));
    findings.failed(1, "path").has("path", "ok", &["over lo answers"]).has("path", "fail", &["over cut", "--nic"]);
    findings.has("credentials", "ok", &[]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_named_nic_that_is_down_fails() {
    // A new network namespace has its loopback down.
    let findings = Host::new().after("mount -t sysfs none /sys").examine("--nic lo");
    findings.failed(1, "nic").has("nic", "fail", &["it is down", "ip link set lo up"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn each_rdma_port_has_its_gids_and_each_fault_its_remedy() {
    let sysfs = two_sockets();
    sysfs.write("class/infiniband/mlx5_1/ports/1", &[("state", "1: DOWN")]);
    sysfs.write("class/infiniband/mlx5_2/ports/1", &[("gids/2", UNUSED_GID), ("gids/3", UNUSED_GID)]);
    sysfs.write("class/infiniband/mlx5_3/ports/1", &[("state", "2: INIT"), ("link_layer", "InfiniBand")]);
    let findings = examine(&sysfs, "");
    findings.passed().has(
        "rdma-port",
        "ok",
        &["mlx5_0:1: ACTIVE, Ethernet, NUMA node 0", "3=192.0.2.1 (RoCE v2 on eth1)"],
    );
    findings.has("rdma-port", "warn", &["mlx5_1:1: DOWN", "cable"]);
    findings.has("rdma-port", "warn", &["mlx5_2:1", "none is a routable", "give eth3 an IP address"]);
    findings.has("rdma-port", "warn", &["mlx5_3:1: INIT", "subnet manager"]);
}
