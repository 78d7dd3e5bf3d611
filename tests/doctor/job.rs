//! The script in examples/cluster/job.yaml, with the variables that Kubernetes would give two pods.

use crate::harness::Host;
use crate::program::{BINARY, Listening, json_lines, objring};
use objring::Driver;
use std::path::Path;
use std::process::{Output, Stdio};

const JOB: &str = include_str!("../../examples/cluster/job.yaml");

fn run_pods(server: &Listening, required: &str) -> [Output; 2] {
    let script = JOB.split_once("RANK_SCRIPT: |\n").unwrap().1.split_once("\n---\n").unwrap().0;
    let host = Host::new();
    let pods = ["0", "1"].map(|index| {
        let mut pod = host.command("/bin/sh");
        pod.args(["-c", script]).env("PATH", Path::new(BINARY).parent().unwrap()).env("AWS_ENDPOINT_URL", &server.url);
        pod.envs([("FOLDER", "s3://test/job/"), ("REQUIRE", required), ("SWEEP", "-b 4K -e 8K --iters 5 -c 1")]);
        pod.envs([("JOB_COMPLETION_INDEX", index), ("JOB_COMPLETIONS", "2"), ("JOB_UID", "uid")]);
        pod.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    pods.map(|pod| pod.wait_with_output().unwrap())
}

#[test]
fn pods_check_their_node_and_then_sweep_together() {
    let server = Listening::server(Driver::Auto);
    let ask = |line: &str| json_lines(&mut objring(Driver::Auto, &format!("{line} --endpoint-url {}", server.url)));
    for pod in run_pods(&server, "gpu") {
        assert!(pod.status.code() == Some(1) && pod.stderr.ends_with(b"is not ready: gpu\n"), "{pod:?}");
    }
    assert!(ask("ls -r s3://test").is_empty());

    run_pods(&server, "").iter().for_each(|pod| assert!(pod.status.success(), "{pod:?}"));
    let rows = ask("report s3://test/job/results/uid/");
    let found: Vec<_> = rows.iter().map(|row| (row["size"].as_u64(), row["requests"].as_u64())).collect();
    assert_eq!(found, [(Some(4096), Some(10)), (Some(8192), Some(10))]);
}
