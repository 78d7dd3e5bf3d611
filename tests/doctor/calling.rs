//! What `doctor` prints, how it ends, and that with no object it contacts nothing.

use crate::harness::{Host, examine, filter, refusing};
use crate::support::scripted::Scripted;
use seccompiler::{SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompRule};

#[test]
fn a_lack_fails_only_when_it_is_required() {
    let host = Host::new();
    let findings = host.examine("");
    findings.passed().has("rdma", "lack", &["install rdma-core"]).has("gpu", "lack", &["no GPU was found"]);
    assert!(findings.lines.iter().all(|line| line["host"] == *rustix::system::uname().nodename().to_str().unwrap()));

    // With one small part under way, any limit on locked memory is enough.
    let examine = |options: &str| host.examine(&format!("--concurrency 1 --part-size 4K {options}"));
    examine("--require gpu").failed(1, "gpu").has("rdma", "lack", &[]);
    for options in ["--require rdma", "--transport rdma", "--rdma-device mlx5_0", "--rdma-gid-index 3"] {
        examine(options).failed(1, "rdma").has("gpu", "lack", &[]);
    }
    for options in ["--require rdma,gpu", "--require GPU,Rdma,", "--require rdma --require gpu"] {
        examine(options).failed(1, "rdma, gpu");
    }
    examine("--require=").passed();
}

#[test]
fn text_gives_each_remedy_under_its_finding_and_one_verdict() {
    let output = Host::new().doctor("").output().unwrap();
    let lines: Vec<&str> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    let rdma = lines.iter().position(|line| line.starts_with("lack  rdma  ")).unwrap();
    assert!(lines[rdma + 1].trim_start().starts_with("remedy: install rdma-core"), "{lines:#?}");
    assert!(lines[0].contains("kernel       Linux ") && lines.last().unwrap().contains(" is ready"), "{lines:#?}");
}

#[test]
fn a_wrong_call_ends_with_2_and_names_the_cause() {
    let host = Host::new();
    for (arguments, cause) in [
        ("--require rdma,tpu", "'tpu' is not uring, rdma or gpu"),
        ("--require rdma --transport tcp", "cannot go with --transport tcp"),
        ("bucket/key", "does not have the form s3://bucket/key"),
    ] {
        let output = host.doctor(arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause), "{arguments}");
    }
    host.examine("--part-size 1").failed(2, "settings").has("settings", "fail", &["the part size must be"]);
    let findings = host.examine("s3://bucket/key --endpoint-url ftp://127.0.0.1");
    findings.failed(2, "settings").has("settings", "fail", &["endpoint"]).has("gpu", "lack", &[]);
}

#[test]
fn a_host_on_which_no_client_starts_fails() {
    let findings = examine(&mut refusing(Host::new().doctor(""), &[libc::SYS_eventfd2], libc::EMFILE));
    findings.failed(1, "client").has("client", "fail", &["Too many open files"]);
}

#[test]
fn the_settings_in_force_are_shown() {
    let findings = Host::new().examine("--threads 1 --driver epoll --concurrency 7 --part-size 1M --memory-limit 64M");
    findings.has("settings", "ok", &["1 on epoll", "7 requests", "parts of 1.00 MiB", "64.00 MiB held"]);
}

#[test]
fn a_wrong_endpoint_is_found_with_no_object() {
    Host::new().examine("--endpoint-url ftp://127.0.0.1").failed(2, "settings");
    Host::new().examine("--endpoint-url https://127.0.0.1 --ca-bundle absent.pem").failed(2, "settings");
}

#[test]
fn with_no_object_it_opens_no_network_socket() {
    let (host, server) = (Host::new(), Scripted::start(|_, peer| peer.refuse(403, "AccessDenied")));
    let guarded = |arguments: &str| {
        let family = |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, family as u64);
        let rules = [libc::AF_INET, libc::AF_INET6].map(|ip| SeccompRule::new(vec![family(ip).unwrap()]).unwrap());
        let mut doctor = host.doctor(&format!("--endpoint-url {} {arguments}", server.url()));
        filter(
            &mut doctor,
            [(libc::SYS_socket, rules.into())].into(),
            SeccompAction::KillProcess,
            SeccompAction::Allow,
        );
        doctor
    };
    examine(guarded("").env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY")).passed();
    assert_eq!(guarded("s3://bucket/key").output().unwrap().status.code(), None, "the filter would not have noticed");
    assert_eq!(server.connections_accepted(), 0);
}
