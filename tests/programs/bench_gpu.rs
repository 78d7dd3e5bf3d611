//! `bench --memory gpu`, on the test doubles of CUDA and HIP.

use crate::gpu::{Double, ILLEGAL_ADDRESS, Vendor};
use crate::job::{at, run};
use crate::program::objring;
use crate::support::bucket::{Bucket, Call};
use crate::support::on_both_drivers;
use objring::Driver;

on_both_drivers!(
    without_a_gpu_it_says_what_it_looked_for,
    bytes_go_both_ways_and_rows_say_staged,
    checking_reads_the_gpus_bytes_back,
    the_local_rank_picks_the_gpu,
);

async fn without_a_gpu_it_says_what_it_looked_for(driver: Driver) {
    let bench = |memory: &str| objring(driver, &format!("bench get --size 1K --iters 1 --memory {memory}"));
    for memory in ["gpu", "gpu:0"] {
        let absent = Vendor::BOTH.map(|vendor| (vendor.variable(), format!("/absent/{}", vendor.file())));
        let ended = run(bench(memory).envs(absent));
        assert_eq!(ended.failed(1, "/absent/libcuda.so.1").failed(1, "/absent/libamdhip64.so").stdout, "");
    }
    let double = Double::new(Vendor::Hip);
    run(double.lend_to(&mut bench("gpu"), "devices=0")).failed(1, "HIP");
    run(double.lend_to(&mut bench("gpu:2"), "devices=2")).failed(1, "there is no GPU 2");
    let broken = format!("device_error={ILLEGAL_ADDRESS}");
    run(double.lend_to(&mut bench("gpu"), &broken)).failed(1, &ILLEGAL_ADDRESS.to_string());
}

async fn bytes_go_both_ways_and_rows_say_staged(driver: Driver) {
    for (vendor, options) in [
        (Vendor::Cuda, "get --api tokio"),
        (Vendor::Cuda, "put"),
        (Vendor::Hip, "get --whole"),
        (Vendor::Hip, "put --api tokio"),
    ] {
        let arguments = format!("bench {options} --memory gpu --mix 0,1001,200001 --part-size 64K --iters 9 -c 1");
        let mut bench = objring(driver, &format!("{arguments} --concurrency 2 --json"));
        let line = run(Double::new(vendor).lend_to(&mut bench, "")).succeeded().json().remove(0);
        assert_eq!([&line["bytes"], &line["staged_bytes"], &line["wrong_bytes"]], [603_006, 603_006, 0], "{line}");
        assert_eq!([&line["memory"], &line["gpu_path"]], ["gpu:0", "staged"]);
    }
    let mut bench = objring(driver, "bench put --memory GPU:1 -b 0 -e 1 --iters 2");
    let table = run(Double::new(Vendor::Cuda).lend_to(&mut bench, "devices=2"));
    assert_eq!(table.succeeded().printed("memory gpu:1 (").column("GPU path"), ["-", "staged"]);
}

async fn checking_reads_the_gpus_bytes_back(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.is(Call::Get, 1) {
        true => turn.answer()?.without_checksum().flip_byte(700).flip_byte(900).send(turn.peer),
        false => turn.serve(),
    });
    let mut bench = at(&bucket.server.url(), driver, "bench get s3://bucket/b/ --memory gpu --size 1K --iters 3 -c 1");
    let ended = run(Double::new(Vendor::Cuda).lend_to(&mut bench, ""));
    assert_eq!(ended.failed(1, "at offset 700").column("wrong"), ["2"]);
}

async fn the_local_rank_picks_the_gpu(driver: Driver) {
    let double = Double::new(Vendor::Cuda);
    for (memory, devices, expected) in [("gpu", 8, "gpu:5"), ("gpu", 1, "gpu:0"), ("gpu:2", 8, "gpu:2")] {
        let mut bench =
            objring(driver, &format!("bench get --size 1K --iters 1 --json --shard auto --memory {memory}"));
        bench.envs([("RANK", "0"), ("WORLD_SIZE", "1"), ("LOCAL_RANK", "5")]);
        let lines = run(double.lend_to(&mut bench, &format!("devices={devices}"))).succeeded().json();
        assert_eq!(lines[0]["memory"], expected);
    }
}
