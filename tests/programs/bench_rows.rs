//! The sweep's table, wrong bytes, mixed sizes and the timed mode.

use crate::job::{at, run, run_with_input};
use crate::program::objring;
use crate::support::bucket::{Bucket, Call};
use crate::support::on_both_drivers;
use crate::support::tls::{Authority, Manner, https_url};
use objring::Driver;

on_both_drivers!(
    a_sweep_has_a_header_and_a_row_for_each_size,
    the_header_says_when_tls_is_on,
    wrong_bytes_are_counted_and_fail_the_run,
    a_sweep_that_ended_early_fails_its_report,
    a_mix_keeps_its_proportions,
    a_timed_run_lasts_its_time_and_moves_whole_objects,
    each_nic_has_its_counters,
    buffers_may_start_at_an_odd_offset,
    every_request_that_was_sent_is_counted,
    callers_do_not_raise_the_clients_limit,
);

async fn callers_do_not_raise_the_clients_limit(driver: Driver) {
    let bench = "bench get --size 1 --iters 200 --callers 40 --concurrency 3 --json";
    let line = run(&mut objring(driver, bench)).succeeded().json().remove(0);
    assert_eq!([&line["concurrency"], &line["connections"]], [40, 3]);
}

async fn a_sweep_has_a_header_and_a_row_for_each_size(driver: Driver) {
    let ended = run(&mut objring(driver, "bench get -b 1K -e 20k -f 4 -w 5 --iters 10 -c 0 --threads 3"));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let settings =
        format!("driver {driver}, transport tcp, TLS off, memory host, NICs as routed, CPUs {cpus}, ring threads 3");
    assert_eq!(ended.succeeded().printed(&settings).column("size"), ["1 KiB", "4 KiB", "16 KiB"]);
    for row in ended.table() {
        assert_eq!([&row["requests"], &row["RDMA %"], &row["wrong"], &row["errors"]], ["10", "0.0", "-", "0"]);
        assert!(["objects/s", "GB/s", "CPU s/GB"].iter().all(|&title| row[title].parse::<f64>().is_ok()), "{row:?}");
        assert!(row["p50"].ends_with('s') && row["p99"].ends_with('s'), "{row:?}");
    }
    // The built-in server speaks no RDMA here, so there is a reason on any host.
    let large = "bench get --size 4M --iters 2";
    let line = run(&mut objring(driver, &format!("{large} --json"))).succeeded().json().remove(0);
    let reason = line["fallback_reason"].as_str().unwrap();
    run(&mut objring(driver, large)).printed(&format!("# not over RDMA at 4 MiB: {reason}"));
}

async fn the_header_says_when_tls_is_on(driver: Driver) {
    let authority = Authority::generate();
    let server = authority.serve(Manner::default(), |_, peer| peer.reply(200, &[("ETag", "\"e\"")], "four"));
    let mut bench = at(&https_url(&server), driver, "bench get s3://data --no-setup --size 4 --iters 2");
    run(bench.arg("--ca-bundle").arg(authority.bundle())).succeeded().printed("transport tls, TLS on");
}

async fn wrong_bytes_are_counted_and_fail_the_run(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call == Call::Get && turn.key() == "b/1" {
        true => turn.answer()?.without_checksum().flip_byte(7).flip_byte(8).flip_byte(9000).send(turn.peer),
        false => turn.serve(),
    });
    let bench = |options: &str| {
        let arguments = format!("bench {options} s3://bucket/b/ --size 10K --objects 2 --iters 4");
        run(&mut at(&bucket.server.url(), driver, &arguments))
    };
    let complaint = "s3://bucket/b/1 has wrong bytes, one of them at offset 7";
    assert_eq!(bench("get -c 1").failed(1, complaint).column("wrong"), ["6"]);
    assert_eq!(bench("put -c 1 --json").failed(1, complaint).json()[0]["wrong_bytes"], 3);
    assert!(bench("get -c 0 --json").succeeded().json()[0]["wrong_bytes"].is_null());
    assert_eq!(bucket.keys(), [""; 0]);
}

async fn a_sweep_that_ended_early_fails_its_report(driver: Driver) {
    // The second size goes wrong in its warm-up, and so has no row.
    let bucket = Bucket::scripted(driver, |turn| match turn.call == Call::Get && turn.nth >= 2 {
        true => turn.answer()?.without_checksum().flip_byte(7).send(turn.peer),
        false => turn.serve(),
    });
    let arguments = "bench get s3://bucket/b/ -b 1K -e 4K -w 1 --iters 1 -c 1 --json";
    let lines = run(&mut at(&bucket.server.url(), driver, arguments)).failed(1, "wrong bytes").json();
    let report = run_with_input(&mut objring(driver, "report -"), &lines[0].to_string());
    report.failed(1, "only 1 of its 3 sizes");
}

async fn a_mix_keeps_its_proportions(driver: Driver) {
    for call in ["get", "get --whole", "put"] {
        let mut bench = objring(driver, &format!("bench {call} --objects 10 --iters 25 --part-size 4K -c 1 --json"));
        let line = run(bench.args(["--mix", " 100:30, 10k:10,0 :10,"])).succeeded().json().remove(0);
        assert_eq!([&line["requests"], &line["bytes"], &line["wrong_bytes"]], [25, 15 * 100 + 5 * 10_240, 0], "{line}");
        assert_eq!([&line["size"], &line["mix"][1]["size"], &line["mix"][1]["weight"]], [2108, 10_240, 10]);
    }
    let table = run(&mut objring(driver, "bench get --mix 1K,3K --iters 4"));
    assert_eq!(table.succeeded().printed("mix 1 KiB:1,3 KiB:1").column("size"), ["mixed"]);
}

async fn a_timed_run_lasts_its_time_and_moves_whole_objects(driver: Driver) {
    for call in ["get", "put"] {
        let arguments = format!("bench {call} -b 150K -e 300K --part-size 4K --objects 3 --duration 200ms -c 1 --json");
        let lines = run(&mut objring(driver, &format!("{arguments} --concurrency 3"))).succeeded().json();
        assert_eq!(lines.len(), 2);
        for line in lines {
            let [size, requests, bytes] = ["size", "requests", "bytes"].map(|field| line[field].as_u64().unwrap());
            assert!(line["seconds"].as_f64().unwrap() >= 0.2 && requests > 0 && bytes == requests * size, "{line}");
        }
    }
}

async fn each_nic_has_its_counters(driver: Driver) {
    let arguments = "bench get --nic lo --size 100K -w 50 --iters 10";
    let line = run(&mut objring(driver, &format!("{arguments} --json"))).succeeded().json().remove(0);
    let [nic] = &line["nics"].as_array().unwrap()[..] else { panic!("one NIC was named: {line}") };
    assert!(nic["name"] == "lo" && nic["requests"] == 10 && nic["failures"] == 0, "{line}");
    assert!((1_024_000..1_100_000).contains(&nic["bytes_received"].as_u64().unwrap()), "{line}");
    run(&mut objring(driver, arguments))
        .printed("NICs lo,")
        .printed("# lo of rank 0")
        .printed("10 requests, 0 failures");
}

async fn buffers_may_start_at_an_odd_offset(driver: Driver) {
    for call in ["get", "put"] {
        let arguments = format!("bench {call} --size 10K --iters 4 --offset 1001 -c 1 --json");
        let line = run(&mut objring(driver, &arguments)).succeeded().json().remove(0);
        assert_eq!([&line["offset"], &line["bytes"], &line["wrong_bytes"]], [1001, 40_960, 0], "{line}");
    }
    run(&mut objring(driver, "bench get --offset 3M")).failed(2, "limited to 2M");
}

async fn every_request_that_was_sent_is_counted(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call == Call::Get && turn.nth == 1 {
        true => turn.peer.reply(500, &[], ""),
        false => turn.serve(),
    });
    let mut bench = at(&bucket.server.url(), driver, "bench get s3://bucket/b/ --size 1K --iters 4 --json");
    let line = run(&mut bench).succeeded().json().remove(0);
    assert_eq!([&line["requests"], &line["attempts"], &line["retries"], &line["hedges"]], [4, 5, 1, 0], "{line}");
    assert!(line["p999_seconds"].as_f64() >= line["p99_seconds"].as_f64(), "{line}");
}
