//! Containers and ordinary users: no io_uring, little lockable memory, few descriptors.

use crate::harness::{World, finish, run, send};
use crate::program::BINARY;
use crate::serve;
use crate::support::content::{assert_same, object};
use crate::support::{self, MIB, on_both_drivers};
use objring::Driver;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, getuid, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use tokio::process::Command;

on_both_drivers!(an_ordinary_user_with_little_lockable_memory_can_do_everything, the_descriptor_limit_is_raised);

const NOBODY: u32 = 65534;

/// Runs `serve`, and every other command against it. `remarks` are what each may say on standard error.
async fn use_every_command(mut world: World, confined: impl Fn(&World, &str) -> Command, remarks: &[&str]) {
    let command = confined(&world, "serve --listen 127.0.0.1:0");
    let server = serve::start(&mut world, command).await;
    let bytes = object(1, 20 * MIB);
    world.write("in/large", &bytes);
    for line in [
        "mb s3://new",
        "cp -r in s3://new/one --threads 4",
        "cp s3://new/one/large s3://new/two/",
        "cp -r s3://new/two out --threads 4",
        "ls -r s3://new",
        "stat s3://new/two/large",
        "presign s3://new/two/large",
        "rm -r s3://new",
    ] {
        assert_ne!(run(&mut confined(&world, line)).await.failed(0, remarks).text(), "");
    }
    assert_same(&world.read("out/large"), &bytes);
    send(&server, Signal::TERM);
    finish(server).await.failed(0, remarks);
}

fn without_uring(world: &World, line: &str) -> Command {
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    let (rules, refuse) = (calls.map(|call| (call, Vec::new())).into(), SeccompAction::Errno(libc::EPERM as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture).unwrap();
    let (program, mut command) = (BpfProgram::try_from(filter).unwrap(), world.command(line));
    // SAFETY: applying a compiled filter makes two system calls and allocates nothing.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())) };
    command
}

#[test]
fn auto_falls_back_under_seccomp_and_says_why() {
    support::run(use_every_command(World::new(Driver::Auto), without_uring, &["using epoll: io_uring"]));
}

#[test]
fn a_named_driver_works_or_fails_under_seccomp() {
    support::run(async {
        run(&mut without_uring(&World::new(Driver::Epoll), "ls s3://test")).await.succeeded();
        for line in ["ls s3://test", "serve --listen 127.0.0.1:0"] {
            run(&mut without_uring(&World::new(Driver::Uring), line)).await.failed(1, &["io_uring"]);
        }
    });
}

fn limit(command: &mut Command, resource: Resource, limit: Rlimit) {
    // SAFETY: the closure makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(resource, limit)?)) };
}

async fn an_ordinary_user_with_little_lockable_memory_can_do_everything(driver: Driver) {
    let world = World::new(driver);
    fs::set_permissions(world.path(""), Permissions::from_mode(0o777)).unwrap();
    // Another user may not be allowed into the folders above the binary.
    let binary = File::open(BINARY).unwrap();
    let lockable = Some(getrlimit(Resource::Memlock).maximum.unwrap_or(u64::MAX).min(8 << 20));
    let as_user = |world: &World, line: &str| {
        let mut command = world.command_of(&format!("/proc/self/fd/{}", binary.as_raw_fd()), line);
        if getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        limit(&mut command, Resource::Memlock, Rlimit { current: lockable, maximum: lockable });
        command
    };
    use_every_command(world, as_user, &[]).await;
}

async fn the_descriptor_limit_is_raised(driver: Driver) {
    let mut world = World::new(driver);
    let mut command = world.command("serve --listen 127.0.0.1:0");
    limit(&mut command, Resource::Nofile, Rlimit { current: Some(100), maximum: Some(500) });
    let server = serve::start(&mut world, command).await;
    let limits = fs::read_to_string(format!("/proc/{}/limits", server.id().unwrap())).unwrap();
    let line = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(line.split_whitespace().collect::<Vec<_>>(), ["500", "500", "files"]);
}
