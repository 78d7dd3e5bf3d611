//! `serve`, `cp` and `bench` over RDMA, run as a user runs them.

use crate::front::Front;
use crate::program::{BINARY, Listening, isolated, json_lines, objring};
use crate::setup::{PACKET_MAX_BYTES, Setup, packets_received};
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use std::os::unix::process::CommandExt;
use std::process::Command;

with_a_device!([rc_v2, rc_v3]: cp_goes_both_ways, bench_starts_its_own_server, doctor_finds_the_dialect);
with_a_device!([rc_v2]: a_low_limit_on_locked_memory_is_named, doctor_compares_the_bytes);

const NOBODY: u32 = 65534;

async fn cp_goes_both_ways(setup: Setup) {
    let serve = format!("serve --listen 127.0.0.1:0 --rdma {} --rdma-device rxe0", setup.name);
    let (server, folder) = (Listening::start(&mut objring(setup.driver, &serve)), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("sent"), object(1, MIB)).unwrap();
    for paths in ["sent s3://test/object", "s3://test/object received"] {
        let cp = format!("cp {paths} --endpoint-url {} --transport rdma --rdma-dialect {}", server.url, setup.name);
        let before = packets_received().await;
        let line = json_lines(objring(setup.driver, &cp).current_dir(&folder)).remove(0);
        assert_eq!(line["transport"], format!("rdma-{}", setup.name), "{line}");
        assert!(packets_received().await - before >= MIB / PACKET_MAX_BYTES);
    }
    assert_same(&std::fs::read(folder.path().join("received")).unwrap(), &object(1, MIB));
}

async fn bench_starts_its_own_server(setup: Setup) {
    for call in ["get", "put"] {
        let work = "--objects 2 --size 256K --requests 12 --concurrency 4 -c 1";
        let bench = format!("bench {call} {work} --transport rdma --rdma-dialect {}", setup.name);
        let before = packets_received().await;
        let line = json_lines(&mut objring(setup.driver, &bench)).remove(0);
        assert_eq!(line["transport"], format!("rdma-{}", setup.name), "{line}");
        assert_eq!([&line["bytes"], &line["errors"]], [3 * MIB, 0], "{line}");
        assert!(packets_received().await - before >= 3 * MIB / PACKET_MAX_BYTES);
    }
}

/// The real library takes an emulated machine seconds to load.
fn without_hip(mut command: Command) -> Command {
    command.env("OBJRING_HIP_LIBRARY", "/nonexistent");
    command
}

async fn doctor_finds_the_dialect(setup: Setup) {
    let front = Front::start(setup);
    front.store("object", &object(1, MIB));
    let named = if setup.name == "rc-v2" { "auto" } else { setup.name };
    let doctor =
        format!("doctor s3://test/object --require rdma --rdma-dialect {named} --endpoint-url {}", front.url());
    let lines = json_lines(&mut without_hip(objring(setup.driver, &doctor)));
    for (check, detail) in [
        ("rdma-port", "=10.77.0.1 (RoCE v2 on roce0)"),
        ("rdma", "rxe0:1 with GID 10.77.0.1 does RC, and no DC"),
        ("library", "(rxe0)"),
        ("dialect", &format!("rdma-{} carried a read", setup.name)),
    ] {
        let mut passed = lines.iter().filter(|line| line["check"] == check && line["status"] == "ok");
        assert!(passed.any(|line| line["detail"].as_str().unwrap().contains(detail)), "{check}: {lines:#?}");
    }
}

async fn doctor_compares_the_bytes(setup: Setup) {
    let front = Front::scripted(setup, |passing| {
        let reply = passing.forward()?;
        passing.send(&if reply.status == 206 { reply.flip_byte(100) } else { reply })
    });
    front.store("object", &object(1, MIB));
    let doctor = format!("doctor s3://test/object --endpoint-url {}", front.url());
    let output = without_hip(objring(setup.driver, &doctor)).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && text.contains("rdma-rc-v2 gave other bytes than TCP"), "{text}");
}

async fn a_low_limit_on_locked_memory_is_named(setup: Setup) {
    let front = Front::start(setup);
    front.store("object", &object(1, 2 * MIB));
    let download = |transport: &str| {
        // Root may lock any amount.
        let mut shell = isolated("/bin/bash");
        shell.uid(NOBODY).gid(NOBODY).current_dir("/");
        shell.args(["-c", "ulimit -l 512 && exec \"$0\" \"$@\"", BINARY]);
        shell.args(["cp", "s3://test/object", "-", "--endpoint-url", &front.url(), "--transport", transport]);
        let output = shell.arg(format!("--driver={}", setup.driver)).output().unwrap();
        (output.status.code(), output.stdout, String::from_utf8(output.stderr).unwrap())
    };
    let (code, _, errors) = download("rdma");
    assert!(code == Some(1) && errors.contains("ulimit -l"), "{code:?}: {errors}");
    let (code, bytes, errors) = download("auto");
    assert_eq!(code, Some(0), "{errors}");
    assert_same(&bytes, &object(1, 2 * MIB));
}
