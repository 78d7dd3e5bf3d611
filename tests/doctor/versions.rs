//! examples/get-version.rs.

use crate::gpu::{Double, Vendor};
use crate::harness::{Host, VERBS};
use crate::program::BINARY;
use crate::verbs::with_double;
use std::path::Path;
use std::process::Command;

fn get_version(host: &Host) -> Command {
    let program = Path::new(BINARY).with_file_name("examples/get-version");
    assert!(program.exists(), "run `cargo build --examples` first; a plain `cargo test` does so");
    host.command(program)
}

/// It prints every line whatever its status, and the line of `library` has all of `words`.
#[track_caller]
fn assert_reports(command: &mut Command, status: i32, library: &str, words: &[&str]) {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!((output.status.code(), text.lines().count()), (Some(status), 6), "{text}");
    assert_eq!(text.lines().next(), Some(concat!("objring ", env!("CARGO_PKG_VERSION"))));
    let line = text.lines().find(|line| line.starts_with(&format!("{library}: built for "))).expect(&text);
    assert!(words.iter().all(|word| line.contains(word)), "{words:?}: {line}");
}

#[test]
fn absent_libraries_are_just_reported() {
    let host = Host::new();
    for library in ["verbs", "CUDA", "HIP"] {
        assert_reports(&mut get_version(&host), 0, library, &["absent (cannot load"]);
    }
}

#[test]
fn an_older_library_or_one_with_no_device_is_just_reported() {
    let host = Host::new();
    for vendor in Vendor::BOTH {
        let (double, name) = (Double::new(vendor), vendor.pick("CUDA", "HIP"));
        let (older, found) = vendor.pick(("version=11080", "found 11.8 ("), ("version=50221153", "found 5.2 ("));
        assert_reports(double.lend_to(&mut get_version(&host), older), 0, name, &[found, "test double"]);
        assert_reports(double.lend_to(&mut get_version(&host), "devices=0"), 0, name, &["found ", "no device"]);
    }
}

#[test]
fn a_library_that_lacks_a_symbol_gives_status_1() {
    let host = Host::new();
    for vendor in Vendor::BOTH {
        let (name, symbol) = vendor.pick(("CUDA", "cuMemAlloc_v2"), ("HIP", "hipMalloc"));
        let double = Double::without(vendor, &[symbol]);
        assert_reports(double.lend_to(&mut get_version(&host), ""), 1, name, &["incomplete", symbol]);
    }
    let host = host.with_library(VERBS, "void ibv_get_device_list(void) {}");
    assert_reports(&mut get_version(&host), 1, "verbs", &["incomplete", "lacks the symbol ibv_get_device_name"]);
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn verbs_has_its_release_with_or_without_a_device() {
    assert_reports(&mut get_version(&with_double("")), 0, "verbs", &["rdma-core 44, found rdma-core 39.0 (mlx5_0"]);
    assert_reports(&mut get_version(&with_double("devices_hidden = 1")), 0, "verbs", &["39.0, no device"]);
}
