//! examples/one-loop.rs without RDMA, and with it the variables that name a library.

use crate::prelude::*;
use crate::program::{example, isolated};
use objring::Driver;

/// Its exit status and all that it printed.
fn one_loop(libraries: &[(Vendor, &std::path::Path)], switches: &str) -> (Option<i32>, String) {
    let (bucket, mut program) = (Bucket::start(Driver::Auto).holding(LARGE), isolated(example("one-loop")));
    program.arg(OBJECT).env("AWS_ENDPOINT_URL", bucket.server.url()).env("GPU_DOUBLE", switches);
    let output = program.envs(libraries.iter().map(|(vendor, path)| (vendor.variable(), path))).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn it_shows_copies_on_the_loop() {
    for double in Vendor::BOTH.map(Double::new) {
        let (status, printed) = one_loop(&[(double.vendor, &double.path)], "latency_us=300000");
        assert_eq!(status, Some(0), "{printed}");
        assert_eq!(printed.matches(&format!("{LARGE} bytes over tcp, {LARGE} of them staged")).count(), 4, "{printed}");
        assert!(printed.contains("socket operations, ") && printed.contains("GPU copies"), "{printed}");
    }
}

#[test]
fn cuda_comes_first_and_hip_is_tried_when_it_fails() {
    let [cuda, hip] = Vendor::BOTH.map(Double::new);
    let (_, printed) = one_loop(&[(Vendor::Cuda, &cuda.path), (Vendor::Hip, &hip.path)], "");
    assert!(printed.starts_with("CUDA test double 0"), "{printed}");
    let (_, printed) = one_loop(&[(Vendor::Cuda, "/nonexistent".as_ref()), (Vendor::Hip, &hip.path)], "");
    assert!(printed.starts_with("HIP test double 0"), "{printed}");
}

#[test]
fn without_a_gpu_it_says_what_it_looked_for() {
    let hip = Double::new(Vendor::Hip);
    let (status, printed) = one_loop(&[(Vendor::Cuda, "/nonexistent".as_ref()), (Vendor::Hip, &hip.path)], "devices=0");
    assert!(status == Some(1) && printed.contains("/nonexistent") && printed.contains("hipErrorNoDevice"), "{printed}");
}
