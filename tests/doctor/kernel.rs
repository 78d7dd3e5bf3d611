//! The kernel, io_uring, limits and CPUs. No test changes a setting of this machine.

use crate::harness::{Host, examine, refusing};
use crate::sysfs::{NVIDIA_GPU, Sysfs};
use libc::{SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup};
use objring_runtime::topology::CpuSet;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::os::unix::process::CommandExt;

const ALL_THREE: &[i64] = &[SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register];

fn with_sysctl(value: u8) -> Host {
    Host::new()
        .after(format!("mount -t tmpfs none /proc/sys/kernel && echo {value} >/proc/sys/kernel/io_uring_disabled"))
}

#[test]
fn an_old_kernel_is_named() {
    const UNAME26: libc::c_ulong = 0x2_0000;
    let host = Host::new();
    host.examine("").has("kernel", "ok", &[rustix::system::uname().release().to_str().unwrap()]);
    let mut doctor = host.doctor("");
    // SAFETY: it makes one system call, after which the kernel calls itself 2.6.
    unsafe {
        doctor.pre_exec(|| {
            libc::personality(UNAME26);
            Ok(())
        })
    };
    examine(&mut doctor).passed().has("kernel", "warn", &["Linux 2.6.", "move to Linux 5.15"]);
}

#[test]
fn io_uring_is_called_available_exactly_where_a_ring_starts() {
    let status = if objring::runtime::Ring::new(objring::Driver::Uring).is_ok() { "ok" } else { "lack" };
    Host::new().examine("").passed().has("io_uring", status, &[]);
}

#[test]
fn each_refusal_of_io_uring_has_its_own_remedy() {
    let host = Host::new();
    for (errno, words) in [
        (libc::EPERM, ["a seccomp filter refuses it", "seccomp.json"]),
        (libc::ENOSYS, ["a seccomp filter refuses it", "allow io_uring_setup"]),
        (libc::ENOMEM, ["too little lockable memory", "ulimit -l"]),
        (libc::EINVAL, ["it needs Linux 5.15", "move to"]),
        (libc::EIO, ["Input/output error", "SELinux"]),
    ] {
        let findings = examine(&mut refusing(host.doctor(""), ALL_THREE, errno));
        findings.passed().has("io_uring", "lack", &words).has("settings", "ok", &["on epoll"]);
    }
    for options in ["--require uring", "--require io_uring", "--driver uring"] {
        examine(&mut refusing(host.doctor(options), ALL_THREE, libc::EPERM)).failed(1, "io_uring");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn the_sysctl_is_told_from_seccomp() {
    // The real sysctl refuses only the first call, with EPERM.
    let as_the_sysctl_does = &[SYS_io_uring_setup][..];
    for (value, refused, by_sysctl, by_filter) in [
        (1, as_the_sysctl_does, true, false),
        (2, as_the_sysctl_does, true, false),
        (0, as_the_sysctl_does, false, true),
        (0, ALL_THREE, false, true),
        (2, ALL_THREE, true, true),
    ] {
        let findings = examine(&mut refusing(with_sysctl(value).doctor(""), refused, libc::EPERM));
        let line = findings.passed().has("io_uring", "lack", &[]).of("io_uring")[0];
        for text in [&line["detail"], &line["remedy"]].map(ToString::to_string) {
            assert_eq!((text.contains("sysctl"), text.contains("seccomp")), (by_sysctl, by_filter), "{value}: {text}");
        }
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_kernel_without_io_uring_is_named() {
    // With /proc hidden, the filter that imitates that kernel cannot be seen.
    let host = Host::new().after("mount -t tmpfs none /proc");
    let findings = examine(&mut refusing(host.doctor(""), ALL_THREE, libc::ENOSYS));
    findings.passed().has("io_uring", "lack", &["built without it", "CONFIG_IO_URING"]);
}

#[test]
fn few_descriptors_are_named() {
    let host = Host::new();
    let limited = |options: &str| {
        let mut doctor = host.doctor(options);
        // SAFETY: the closure makes one system call.
        unsafe {
            doctor.pre_exec(|| Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum: Some(200) })?))
        };
        examine(&mut doctor)
    };
    limited("").passed().has("descriptors", "warn", &["200 may be open", "1024 sockets", "to 2048"]);
    limited("--threads 2 --sockets-per-thread 60").has("descriptors", "warn", &["120 sockets"]);
    limited("--connections 100").passed().has("descriptors", "ok", &["200 may be open"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn little_lockable_memory_is_a_lack_of_rdma_even_for_the_root_of_a_container() {
    let host = Host::new().after("ulimit -l 1024");
    host.examine("").passed().has("memlock", "lack", &["1.00 MiB may be locked", "1.00 GiB", "LimitMEMLOCK"]);
    host.examine("--require rdma").failed(1, "memlock, rdma");
    host.examine("--concurrency 4 --part-size 256K").has("memlock", "ok", &["1.00 MiB may be locked"]);
}

#[test]
fn more_threads_than_cpus_are_named() {
    let allowed = CpuSet::allowed().unwrap();
    let findings = Host::new().examine(&format!("--threads {} --driver epoll", allowed.len() + 1));
    findings.passed().has("cpus", "warn", &[&format!("allowed ({allowed})"), "too few for"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_rank_that_is_bound_to_one_core_is_named() {
    let (sysfs, first) = (Sysfs::two_sockets(NVIDIA_GPU), CpuSet::allowed().unwrap().iter().next().unwrap());
    let host = Host::new().showing(sysfs.root(), "/sys").after(format!("taskset -pc {first} $$ >/dev/null"));
    let words = ["1 allowed", "0 (0-51,104-155), 1 (52-103,156-207)", "held to one CPU", "--bind-to none"];
    host.examine("").passed().has("cpus", "warn", &words);
}
