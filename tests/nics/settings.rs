//! The settings, and what is refused before any transfer.

use crate::prelude::*;
use crate::program::objring;
use objring::ClientBuilder;
use objring_runtime::topology::{CpuSet, NicBinding};

on_both_drivers!(
    bad_settings_are_refused_by_name,
    the_program_refuses_them_with_status_2,
    sockets_for_each_thread_bound_the_connections,
    the_chunk_size_bounds_each_receive,
    a_client_that_shares_threads_has_their_nics,
    ranks_on_a_node_divide_the_default_memory_limit,
);

#[test]
fn a_list_splits_into_its_nics_however_it_is_typed() {
    let clean = |list: &str| {
        NicBinding::parse_list(list).unwrap().iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(clean("eth1,eth2"), "eth1 eth2");
    assert_eq!(clean(" eth1 , eth2,\r\n"), "eth1 eth2");
    assert_eq!(clean("eth1:8-21,112-125;eth2:60-73"), "eth1:8-21,112-125 eth2:60-73");
    assert_eq!(clean("eth1 : 9, 8 ; eth2:8-9;eth3,eth4;"), "eth1:8-9 eth2:8-9 eth3 eth4");
}

fn forbidden_cpu() -> usize {
    let allowed = CpuSet::allowed().unwrap();
    (0..).find(|cpu| !allowed.iter().any(|other| other == *cpu)).unwrap()
}

async fn bad_settings_are_refused_by_name(driver: Driver) {
    let bucket = Bucket::start(driver);
    let refused = |builder: ClientBuilder, saying: &str| {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(saying), "{saying}: {error:?}");
    };
    let outside = forbidden_cpu();
    for (list, saying) in [
        ("lo,nosuch0", "no NIC 'nosuch0'; the interfaces are lo"),
        ("LO", "no NIC 'LO'"),
        ("a-name-too-long-for-the-kernel", "no NIC 'a-name-too-long"),
        ("lo\0", "no NIC"),
        (&format!("lo:{outside}"), &format!("lo is bound to CPU {outside}, outside the CPUs")),
        ("lo:99999", "CPU 99999"),
        ("lo:3-1", "'3-1' runs backwards"),
        ("lo:x", "for lo, 'x'"),
        ("lo:", "for lo, the list of CPUs is empty"),
        (":0", "no NIC before them"),
        ("lo:0,eth1:1", "need a semicolon"),
        ("lo,eth1:1", "need a semicolon"),
        ("lo;lo:0", "names lo twice"),
        (" ;", "names no NIC"),
    ] {
        refused(bucket.builder().nics(list), saying);
    }
    refused(bucket.builder().sockets_per_thread(0), "sockets for each thread");
    refused(bucket.builder().sockets_per_thread(4).connections(4), "not both");
    refused(bucket.builder().chunk_size(100), "chunk size");
    refused(bucket.builder().max_bandwidth(0), "bandwidth ceiling");
    let many: Vec<String> = (1..=65).map(|port| format!("http://127.0.0.1:{port}")).collect();
    for (urls, saying) in [
        ("http://127.0.0.1:1,127.0.0.1:2", "'127.0.0.1:2' must start with http"),
        ("http://127.0.0.1:1,https://127.0.0.1:2", "all be http"),
        ("http://127.0.0.1:1,http://127.0.0.1:1/", "127.0.0.1:1 is named twice"),
        ("http://user:pass,word@127.0.0.1:1", "must not hold a user name"),
        (",", "must start with http"),
        (&many.join(","), "over 64"),
    ] {
        refused(bucket.builder().endpoint(urls), saying);
    }
    assert_eq!(bucket.server.connections_accepted(), 0);
}

async fn the_program_refuses_them_with_status_2(driver: Driver) {
    let (bucket, outside) = (Bucket::start(driver), forbidden_cpu());
    for (option, saying) in [
        ("--nic nosuch0", "'nosuch0'"),
        (&format!("--nic lo:{outside}"), &format!("CPU {outside}")),
        ("--nic lo:1-", "'1-'"),
        ("--sockets-per-thread 2 --connections 2", "not both"),
        ("--chunk-size 1K", "chunk size"),
        ("--max-bandwidth 1K", "bandwidth ceiling"),
        ("--max-bandwidth 10Gb/s", "bytes, not bits"),
        ("--max-bandwidth 10gb/s", "bytes, not bits"),
        ("--max-bandwidth fast", "reads like 500M"),
        ("--max-bandwidth 10gbit", "bytes, not bits"),
    ] {
        let arguments = format!("cp {OBJECT} - --endpoint-url {} {option}", bucket.server.url());
        let output = objring(driver, &arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(saying), "{option}: {said}");
    }
    assert_eq!(bucket.server.connections_accepted(), 0);
}

async fn sockets_for_each_thread_bound_the_connections(driver: Driver) {
    let bucket = Bucket::start(driver).holding(64 * PART);
    let client = bucket.builder().threads(2).sockets_per_thread(3).build().unwrap();
    read(&client, 64 * PART).await;
    let now = client.snapshot();
    assert!(now.window_limit == 6 && now.connections_peak <= 6, "{now:?}");
    assert!(now.nics.is_empty() && now.endpoints.is_empty());
}

async fn the_chunk_size_bounds_each_receive(driver: Driver) {
    let bucket = Bucket::start(driver).holding(PART);
    // The head's receive takes whatever has arrived with it, and those bytes are copied.
    assert!(read(&bucket.client(), PART).await.copied_bytes() > 4096);
    let client = bucket.builder().chunk_size(4096).build().unwrap();
    assert!(read(&client, PART).await.copied_bytes() < 4096);
    write(&client, &bucket, MIB + 1).await;
}

async fn a_client_that_shares_threads_has_their_nics(driver: Driver) {
    let bucket = Bucket::start(driver).holding(PART);
    let owner = bucket.builder().nics("lo").build().unwrap();
    let sharing = || Client::builder().endpoint(bucket.server.url()).anonymous().share_with(&owner);
    let client = sharing().build().unwrap();
    read(&client, PART).await;
    let nic = &client.snapshot().nics[0];
    assert!(nic.name == "lo" && nic.requests == 1 && nic.bytes_received > PART as u64 && nic.bytes_sent > 0, "{nic:?}");
    for builder in [sharing().nics("lo"), sharing().memory_limit(1 << 30), sharing().sockets_per_thread(1)] {
        assert!(builder.build().unwrap_err().to_string().contains("shares threads"));
    }
}

async fn ranks_on_a_node_divide_the_default_memory_limit(driver: Driver) {
    let bucket = Bucket::start(driver).holding(1);
    let limit = |variables: &[(&str, &str)]| -> u64 {
        let mut copy = objring(driver, &format!("cp {OBJECT} - --debug --endpoint-url {}", bucket.server.url()));
        let said = String::from_utf8(copy.envs(variables.iter().copied()).output().unwrap().stderr).unwrap();
        said.split_once("memory: limit=").unwrap().1.split(' ').next().unwrap().parse().unwrap()
    };
    let alone = limit(&[]);
    assert_eq!(limit(&[("OMPI_COMM_WORLD_LOCAL_SIZE", "4")]), alone / 4);
    assert_eq!(limit(&[("SLURM_STEP_TASKS_PER_NODE", "3(x12),2")]), alone / 3);
    assert_eq!(limit(&[("LOCAL_WORLD_SIZE", "2"), ("SLURM_STEP_TASKS_PER_NODE", "1(x4)")]), alone / 2);
    assert_eq!(limit(&[("MPI_LOCALNRANKS", "0")]), alone);
    assert_eq!(limit(&[("MPI_LOCALNRANKS", "many")]), alone);
}
