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

#[test]
#[ignore = "needs a kernel that counts SENDMSG_ZC as locked memory"]
fn sends_are_copied_once_locked_memory_runs_out() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    use std::io::Write;
    use std::os::unix::process::CommandExt;
    use std::process::Stdio;

    let (bucket, bytes) = (crate::support::bucket::Bucket::start(objring::Driver::Uring), vec![7; 2 << 20]);
    let arguments = format!("cp --debug --endpoint-url {} - s3://bucket/key", bucket.server.url());
    let mut command = crate::program::objring(objring::Driver::Uring, &arguments);
    // Root may lock any amount. Others are refused this, and have no need of it.
    let give_up_locking = || {
        let _ = rustix::thread::remove_capability_from_bounding_set(rustix::thread::CapabilitySet::IPC_LOCK);
        Ok(())
    };
    // SAFETY: it makes one system call.
    unsafe { command.pre_exec(give_up_locking) };
    let mut copy = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    // This is more than a pipe holds, so the rings have been made by its end.
    copy.stdin.as_mut().unwrap().write_all(&bytes).unwrap();
    prlimit(Some(Pid::from_child(&copy)), Resource::Memlock, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
    let output = copy.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && bucket.bytes("key") == bytes, "{log}");
    assert!(log.contains("plain sends cause=Cannot allocate memory") && log.contains("bytes=0 fallbacks=1"), "{log}");
}
