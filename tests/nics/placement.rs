//! Where the threads run, and where their buffers come from.

use crate::prelude::*;
use crate::sysfs::Sysfs;
use objring::Buffer;
use objring::runtime::unblock;
use objring_runtime::topology::CpuSet;
use objring_runtime::{Interface, Placement, RingThread, pool};

in_a_network!(
    each_nic_has_threads_on_its_own_cpus,
    parts_run_on_the_threads_of_their_nic,
    helpers_keep_off_the_cpus_of_the_nics,
    with_no_cpus_given_a_nic_takes_its_numa_node,
    buffers_prefer_the_node_of_their_nic,
);
on_both_drivers!(each_numa_node_has_its_own_pooled_buffers);

fn two_cpus() -> [usize; 2] {
    let allowed: Vec<usize> = CpuSet::allowed().unwrap().iter().collect();
    *allowed.first_chunk().expect("this test needs two CPUs")
}

fn own_cpus() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
}

async fn cpus_of_rings(client: &Client) -> Vec<String> {
    let asked = client.rings().map(|ring| ring.spawn(async || own_cpus()));
    futures_util::future::try_join_all(asked).await.unwrap()
}

async fn each_nic_has_threads_on_its_own_cpus(network: Network) {
    let (bucket, [a, b]) = (network.bucket(), two_cpus().map(|cpu| cpu.to_string()));
    let client = bucket.builder().nics(format!("data1:{b};data2:{a}")).threads(3).build().unwrap();
    assert_eq!(cpus_of_rings(&client).await, [&*b, &a, &b]);
    assert_eq!(client.snapshot().nics.iter().map(|nic| &*nic.cpus).collect::<Vec<_>>(), [&b, &a]);
    let sharing = bucket.builder().nics(format!("data1:{a};data2:{a}")).threads(1).build().unwrap();
    assert_eq!(cpus_of_rings(&sharing).await, [&*a, &a]);
}

async fn parts_run_on_the_threads_of_their_nic(network: Network) {
    let bucket = network.bucket().holding(400 * PART);
    crate::network::run("ip link set data1 down");
    let client = bucket.builder().nics(BOTH).self_tuning(false).build().unwrap();
    let reading = read(&client, 400 * PART);
    let most_operations = async {
        let mut most = [0, 0];
        while client.snapshot().calls == 0 {
            let rings = client.snapshot().rings;
            most = [0, 1].map(|ring| most[ring].max(rings[ring].operations));
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        most
    };
    network.shape(DATA[1], 400);
    let (_, most) = tokio::join!(reading, most_operations);
    // The first ring has the call itself, and a few trials of its NIC.
    assert!(most[0] < 16 && most[1] > 32, "{most:?}");
}

async fn helpers_keep_off_the_cpus_of_the_nics(network: Network) {
    let (bucket, allowed, [first, _]) = (network.bucket(), CpuSet::allowed().unwrap(), two_cpus());
    let cpus_of_a_helper = async |nics: String| {
        let client = bucket.builder().nics(nics).build().unwrap();
        client.rings().next().unwrap().spawn(|| unblock(own_cpus)).await.unwrap().unwrap()
    };
    let rest = allowed.difference(&CpuSet::from_iter([first]));
    assert_eq!(cpus_of_a_helper(format!("data1:{first}")).await, rest.to_string());
    assert_eq!(cpus_of_a_helper(format!("data1:{first};data2:{rest}")).await, allowed.to_string());
}

/// Two nodes. Each has one of our CPUs, and one that nobody has.
fn two_nodes() -> Sysfs {
    let sysfs = Sysfs::replace();
    for (node, cpu) in two_cpus().into_iter().enumerate() {
        sysfs.write(format!("devices/system/node/node{node}/cpulist"), format!("{cpu},{}", CpuSet::CPU_MAX - node));
    }
    for (name, node) in DATA.into_iter().zip([1, 0]) {
        sysfs.plug(&format!("class/net/{name}"), &format!("0000:1{node}:00.0"), node);
        let index = Interface::find(name).unwrap().index().to_string();
        for (file, value) in [("operstate", "up"), ("mtu", "1500"), ("ifindex", &index)] {
            sysfs.write(format!("class/net/{name}/{file}"), value);
        }
    }
    sysfs
}

async fn with_no_cpus_given_a_nic_takes_its_numa_node(network: Network) {
    let (bucket, sysfs, [a, b]) = (network.bucket(), two_nodes(), two_cpus().map(|cpu| cpu.to_string()));
    let placed = async || cpus_of_rings(&bucket.builder().nics(BOTH).build().unwrap()).await;
    assert_eq!(placed().await, [b, a]);
    // One is another namespace's interface, and the other's node has none of our CPUs.
    sysfs.write("class/net/data1/ifindex", 9999);
    sysfs.write("devices/system/node/node0/cpulist", CpuSet::CPU_MAX);
    let allowed = CpuSet::allowed().unwrap().to_string();
    assert_eq!(placed().await, [&*allowed; 2]);
}

async fn buffers_prefer_the_node_of_their_nic(network: Network) {
    let (bucket, _sysfs) = (network.bucket().holding(MIB), two_nodes());
    let client = bucket.builder().nics("data2").build().unwrap();
    let got = client.get(OBJECT).await.unwrap();
    // This thread has no policy, so any that shows is the mapping's own.
    let maps = std::fs::read_to_string("/proc/thread-self/numa_maps").unwrap();
    let start = |line: &str| usize::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
    let mapping = maps.lines().rfind(|line| start(line) <= got.bytes().as_ptr().addr()).unwrap();
    assert!(mapping.contains(" prefer:0 "), "{mapping}");
    let ring = client.rings().next().unwrap();
    let maps = ring.spawn(async || std::fs::read_to_string("/proc/thread-self/numa_maps")).await.unwrap().unwrap();
    assert!(!maps.contains(" default "));
}

async fn each_numa_node_has_its_own_pooled_buffers(driver: Driver) {
    // No other test has this size, and the nodes need not exist.
    let len = if driver == Driver::Uring { 53 } else { 57 } << 10;
    let [home, away] = [900, 901].map(|node| {
        let cpus = CpuSet::allowed().unwrap();
        let placement = Placement { cpus: cpus.clone(), helper_cpus: cpus, node: Some(node) };
        RingThread::start_at("test", driver, Some(placement)).unwrap()
    });
    let swap_on = async |ring: &RingThread, buffer: Buffer| {
        let before = buffer.as_ptr().addr();
        let after = ring.handle().spawn(async || pool::swap_for_local(buffer)).await.unwrap();
        (after.as_ptr().addr() != before, after)
    };
    let buffer = home.handle().spawn(async move || Buffer::new(len)).await.unwrap();
    let (swapped, mut buffer) = swap_on(&home, buffer).await;
    assert!(!swapped);
    let tail = buffer.split_off(4096);
    let (swapped, mut buffer) = swap_on(&away, buffer).await;
    assert!(!swapped, "a part of a buffer must stay where it is");
    buffer.unsplit(tail).unwrap();
    buffer.fill(0xaa);
    let (swapped, local) = swap_on(&away, buffer).await;
    assert!(swapped && local.len() == len);
    let next = away.handle().spawn(async move || Buffer::for_overwrite(len)).await.unwrap().unwrap();
    assert!(next.iter().any(|&byte| byte != 0xaa), "it got the other node's idle block");
}
