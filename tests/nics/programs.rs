//! `bench` and `doctor` on a node with two data NICs.

use crate::prelude::*;
use crate::program::{json_lines, objring};
use crate::support::scripted::{Peer, Scripted};
use objring_runtime::topology::CpuSet;

in_a_network!(
    the_local_rank_picks_the_nics,
    a_row_names_the_cpus_of_its_nics,
    doctor_tries_each_nic_at_the_buckets_host
);

fn bench(network: &Network, bucket: &Bucket, nics: &str, variables: &str) -> serde_json::Value {
    let options = format!("--endpoint-url {} --nic {nics} --shard 0/1", bucket.server.url());
    let mut bench = objring(network.driver, &format!("bench get s3://bucket/b/ --size 1 --iters 1 {options}"));
    json_lines(bench.envs(variables.split_whitespace().filter_map(|pair| pair.split_once('=')))).remove(0)
}

async fn the_local_rank_picks_the_nics(network: Network) {
    let bucket = network.bucket();
    let mpi = |rank: u8, ranks: u8| {
        format!("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_LOCAL_RANK={rank} OMPI_COMM_WORLD_LOCAL_SIZE={ranks}")
    };
    let slurm =
        |node: u8| format!("SLURM_PROCID=0 SLURM_LOCALID=1 SLURM_NODEID={node} SLURM_STEP_TASKS_PER_NODE=8(x2),2");
    for (variables, taken) in [
        (mpi(0, 1), &DATA[..]),
        (mpi(1, 4), &DATA[..1]),
        (mpi(2, 4), &DATA[1..]),
        (slurm(1), &DATA[..1]),
        (slurm(2), &DATA[1..]),
        ("LOCAL_RANK=5".to_owned(), &DATA[1..]),
        ("SLURM_PROCID=0 SLURM_LOCALID=0 ENVIRONMENT=BATCH".to_owned(), &DATA[..]),
        (String::new(), &DATA[..]),
    ] {
        let line = bench(&network, &bucket, BOTH, &variables);
        let names: Vec<_> = line["nics"].as_array().unwrap().iter().map(|nic| nic["name"].as_str().unwrap()).collect();
        assert_eq!(names, taken, "{variables}");
    }
}

async fn a_row_names_the_cpus_of_its_nics(network: Network) {
    let last = CpuSet::allowed().unwrap().iter().last().unwrap();
    assert_eq!(bench(&network, &network.bucket(), &format!("{}:{last}", DATA[0]), "")["cpus"], last.to_string());
}

/// A proxy sees the hosts, so no name has to be looked up.
async fn doctor_tries_each_nic_at_the_buckets_host(network: Network) {
    let proxy = network.bucket_on(|address, _| {
        let script = |_: &_, peer: &mut Peer| peer.reply(200, &[("ETag", "\"e\"")], "");
        Scripted::start_on(address, |socket| Box::new(socket), script)
    });
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[default]\ns3 =\n  addressing_style = virtual\n").unwrap();
    let arguments = format!("doctor {OBJECT} --endpoint-url http://store.test --nic {BOTH}");
    let mut doctor = objring(network.driver, &arguments);
    let findings = json_lines(doctor.env("AWS_CONFIG_FILE", config.path()).env("HTTP_PROXY", proxy.server.url()));
    assert_eq!(findings.iter().filter(|finding| finding["check"] == "path" && finding["status"] == "ok").count(), 2);
    assert!(proxy.server.requests().iter().all(|request| request.header("host") == Some("bucket.store.test")));
}
