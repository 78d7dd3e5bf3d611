//! The standard streams, pipes and devices.

use crate::harness::{World, finish, run};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, on_both_drivers};
use objring::Driver;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use std::fs::{self, File};
use std::os::unix::fs::FileTypeExt;
use std::process::Stdio;
use tokio::io::AsyncWriteExt;

on_both_drivers!(
    pipes_carry_objects_both_ways,
    the_expected_size_makes_parts_larger,
    a_named_pipe_is_streamed_and_kept,
    redirected_stdout_is_appended_to,
    json_and_object_bytes_never_share_stdout,
    a_closed_stdout_ends_the_command_quietly,
    a_failed_write_is_reported,
);

async fn pipes_carry_objects_both_ways(driver: Driver) {
    let world = World::new(driver);
    for (len, input, output) in [(0, "-", "-"), (MIB, "/dev/stdin", "/dev/stdout"), (17 * MIB + 3, "-", "-")] {
        let bytes = object(len as u64, len);
        let mut child = world.command(&format!("cp {input} s3://test/key")).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&bytes).await.unwrap();
        finish(child).await.succeeded();
        assert_same(&world.get("key").await, &bytes);
        assert_same(&world.run(&format!("cp s3://test/key {output}")).await.succeeded().stdout, &bytes);
    }
}

async fn the_expected_size_makes_parts_larger(driver: Driver) {
    let world = World::new(driver);
    world.write("in", object(1, 17 * MIB));
    for (option, requests) in [("", 5), ("--expected-size 200G", 1)] {
        let mut command = world.command(&format!("cp - s3://test/key --json {option}"));
        let ran = run(command.stdin(File::open(world.path("in")).unwrap())).await.succeeded();
        assert_eq!(ran.json()[0]["attempts"], requests);
    }
}

async fn a_named_pipe_is_streamed_and_kept(driver: Driver) {
    let (world, bytes) = (World::new(driver), object(1, 3 * MIB + 1));
    world.put("key", bytes.clone()).await;
    mknodat(CWD, world.path("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let (down, up) = tokio::join!(world.run("cp s3://test/key pipe"), world.run("cp pipe s3://test/again"));
    down.succeeded();
    up.succeeded();
    assert_same(&world.get("again").await, &bytes);
    assert!(fs::metadata(world.path("pipe")).unwrap().file_type().is_fifo());

    let ran = world.run("cp s3://test/key /dev/null --json").await.succeeded();
    assert_eq!(ran.json()[0]["bytes"], bytes.len());
}

async fn redirected_stdout_is_appended_to(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "new").await;
    world.write("log", "old ");
    let log = File::options().append(true).open(world.path("log")).unwrap();
    run(world.command("cp s3://test/key /dev/stdout").stdout(log)).await.succeeded();
    assert_eq!(world.read("log"), "old new");
}

async fn json_and_object_bytes_never_share_stdout(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    for output in ["-", "/dev/stdout"] {
        assert_eq!(world.run(&format!("cp s3://test/key {output} --json")).await.failed(2, &["--json"]).text(), "");
    }
    run(world.command("cp s3://test/key /dev/null --json").stdout(Stdio::null())).await.succeeded();
}

async fn a_closed_stdout_ends_the_command_quietly(driver: Driver) {
    let world = World::new(driver);
    world.put("key", object(1, MIB)).await;
    for line in ["ls s3://test", "ls s3://test --json", "stat s3://test/key", "cp s3://test/key -", "--help"] {
        // A socket that is shut down is broken even while another test's child holds a copy of its peer.
        let (_peer, closed) = std::os::unix::net::UnixStream::pair().unwrap();
        closed.shutdown(std::net::Shutdown::Write).unwrap();
        run(world.command(line).stdout(std::os::fd::OwnedFd::from(closed))).await.failed(1, &[]);
    }
}

async fn a_failed_write_is_reported(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    for line in ["ls s3://test", "cp s3://test/key -"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        run(world.command(line).stdout(full)).await.failed(1, &["No space left"]);
    }
}
