//! examples/cluster/seccomp.json, as a filter built from that file.

use crate::gpu::{Double, Vendor};
use crate::harness::{Host, examine, filter};
use crate::program::{BINARY, Listening, json_lines};
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use objring::Driver;
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};
use serde_json::Value;
use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

static PROFILE: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../examples/cluster/seccomp.json")).unwrap());

/// Each call that the profile names, with its entry. As runtimes do, it skips those that this architecture lacks.
static CALLS: LazyLock<Vec<(i64, &Value)>> = LazyLock::new(|| {
    let entries = PROFILE["syscalls"].as_array().unwrap().iter();
    let named: Vec<_> =
        entries.flat_map(|entry| entry["names"].as_array().unwrap().iter().map(move |name| (name, entry))).collect();
    let source: String = named.iter().map(|(name, _)| format!("call SYS_{}\n", name.as_str().unwrap())).collect();
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, format!("#include <sys/syscall.h>\n{source}")).unwrap();
    let expanded =
        String::from_utf8(Command::new("cc").args(["-E", "-P"]).arg(file.path()).output().unwrap().stdout).unwrap();
    let numbers: Vec<_> = expanded.lines().filter_map(|line| line.strip_prefix("call ")).map(str::parse).collect();
    assert_eq!(numbers.len(), named.len());
    assert!(!cfg!(target_arch = "x86_64") || numbers.iter().all(Result::is_ok), "a name is misspelt: {expanded}");
    numbers.into_iter().zip(named).filter_map(|(number, (_, entry))| Some((number.ok()?, entry))).collect()
});

fn rules(entry: &Value) -> Vec<SeccompRule> {
    let rule = |argument: &Value| {
        assert_eq!(argument["op"], "SCMP_CMP_MASKED_EQ");
        let [index, mask, value] = ["index", "value", "valueTwo"].map(|field| argument[field].as_u64().unwrap());
        let condition =
            SeccompCondition::new(index as u8, SeccompCmpArgLen::Qword, SeccompCmpOp::MaskedEq(mask), value);
        SeccompRule::new(vec![condition.unwrap()]).unwrap()
    };
    entry["args"].as_array().into_iter().flatten().map(rule).collect()
}

fn errno(field: &Value) -> SeccompAction {
    SeccompAction::Errno(field.as_u64().unwrap() as u32)
}

/// `unlisted` is what happens to a call that the profile does not name.
fn confine(mut command: Command, unlisted: SeccompAction) -> Command {
    for &(call, entry) in CALLS.iter().filter(|(_, entry)| entry["action"] != "SCMP_ACT_ALLOW") {
        assert_eq!(entry["action"], "SCMP_ACT_ERRNO");
        filter(&mut command, [(call, rules(entry))].into(), errno(&entry["errnoRet"]), SeccompAction::Allow);
    }
    let listed: BTreeMap<_, _> = CALLS.iter().map(|&(call, entry)| (call, rules(entry))).collect();
    filter(&mut command, listed, SeccompAction::Allow, unlisted);
    command
}

/// An unlisted call kills, so that none can be refused unnoticed.
fn objring(host: &Host, arguments: &str) -> Command {
    let mut command = confine(host.command(BINARY), SeccompAction::KillProcess);
    command.args(arguments.split(' '));
    command
}

#[test]
fn every_command_runs_on_both_drivers_and_makes_no_unlisted_call() {
    let (host, bytes) = (Host::new(), object(1, 9 * MIB));
    std::fs::create_dir(host.path("in")).unwrap();
    std::fs::write(host.path("in/large"), &bytes).unwrap();
    for driver in [Driver::Uring, Driver::Epoll] {
        let server = Listening::start(&mut objring(&host, &format!("serve --listen 127.0.0.1:0 --driver {driver}")));
        let url = server.url.replace("127.0.0.1", "localhost");
        let at_server = |line: &str| objring(&host, &format!("{line} --driver {driver} --endpoint-url {url}"));
        for line in [
            "cp -r in s3://test/in --nic lo",
            &format!("cp -r s3://test/in {driver}"),
            "ls -r s3://test",
            "bench get s3://test/bench/ --size 64K --requests 8 -c 1",
        ] {
            assert!(!json_lines(&mut at_server(line)).is_empty(), "{line}");
        }
        assert_same(&std::fs::read(host.path(&format!("{driver}/large"))).unwrap(), &bytes);
        let mut doctor = at_server("doctor s3://test/in/large --require uring,gpu");
        examine(Double::new(Vendor::Cuda).lend_to(&mut doctor, "")).passed().has("object", "ok", &[]);
    }
}

#[test]
fn what_it_does_not_list_is_refused() {
    assert_eq!(PROFILE["defaultAction"], "SCMP_ACT_ERRNO");
    let host = Host::new();
    for (call, argument) in [(libc::SYS_unshare, 0), (libc::SYS_clone, libc::CLONE_NEWNS | libc::CLONE_FS)] {
        let mut command = confine(host.command(BINARY), errno(&PROFILE["defaultErrnoRet"]));
        // SAFETY: the first call does nothing, and the kernel refuses the second's flags, with EINVAL.
        unsafe {
            command.pre_exec(move || match libc::syscall(call, argument, 0, 0, 0, 0) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            })
        };
        assert_eq!(command.arg("--version").output().unwrap_err().raw_os_error(), Some(libc::ENOSYS));
    }
}
