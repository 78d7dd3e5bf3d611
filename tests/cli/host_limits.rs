//! Limits on threads and on memory.

use crate::harness::{World, run};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, on_both_drivers};
use objring::Driver;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

on_both_drivers!(
    #[ignore = "needs root"]
    at_any_limit_on_threads_a_command_works_or_says_why_not,
    #[ignore = "needs root and unshare"]
    the_memory_limit_follows_a_nested_cgroup,
);

async fn at_any_limit_on_threads_a_command_works_or_says_why_not(driver: Driver) {
    let (world, bytes) = (World::new(driver), object(1, MIB));
    fs::set_permissions(world.path(""), Permissions::from_mode(0o777)).unwrap();
    world.put("key", bytes.clone()).await;
    world.write("in", &bytes);
    // The limit covers all of a user's processes, so each run has a user of its own.
    let mut users = if driver == Driver::Uring { 61_000.. } else { 62_000.. };
    for line in [
        "cp s3://test/key out",
        "cp s3://test/key -",
        "cp in s3://test/key",
        "cp - s3://test/key",
        "bench get s3://test/bench/ --size 1K --iters 1",
    ] {
        for threads in 1.. {
            let mut command = world.command_as(users.next().unwrap(), &format!("{line} --threads 1"));
            let limit = Rlimit { current: Some(threads), maximum: Some(threads) };
            // SAFETY: the closure makes one system call.
            unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nproc, limit)?)) };
            let running = run(command.stdin(File::open(world.path("in")).unwrap()));
            let ran = tokio::time::timeout(Duration::from_secs(30), running).await.expect("it hangs");
            if ran.status == Some(0) {
                break;
            }
            ran.failed(1, &["no more threads"]);
            assert!(threads < 8, "{line} needs too many");
        }
    }
    assert_same(&world.read("out"), &bytes);
    assert_same(&world.get("key").await, &bytes);
}

async fn the_memory_limit_follows_a_nested_cgroup(driver: Driver) {
    let world = World::new(driver);
    world.write("proc/meminfo", "MemTotal: 8388608 kB\n");
    world.write("proc/self/cgroup", "0::/job/step\n");
    world.write("proc/self/mountinfo", format!("1 0 0:1 / {} rw - cgroup2 none rw\n", world.path("groups").display()));
    world.write("groups/job/memory.max", format!("{}\n", 400 * MIB));
    world.write("groups/job/step/memory.max", "max\n");
    let ran = run(&mut world.command_with_mounts("mount --bind proc /proc", "ls s3://test --debug")).await;
    assert!(ran.stderr.contains(&format!("memory: limit={} ", 100 * MIB)), "{}", ran.stderr);
}
