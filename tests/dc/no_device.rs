//! A host without RDMA, with whatever libraries it really has.

use crate::prelude::*;
use crate::program::objring;
use crate::support::on_both_drivers;

on_both_drivers!(auto_says_why_it_took_tcp, demanding_rdma_fails_at_build, cp_fails_with_one_line);

fn host_has_a_device() -> bool {
    let found = std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some());
    if found {
        eprintln!("skipped: this host has an RDMA device");
    }
    found
}

#[track_caller]
fn assert_explains(text: &str) {
    assert!(text.contains("no RDMA device") || text.contains("cannot load libibverbs"), "{text}");
}

async fn auto_says_why_it_took_tcp(driver: Driver) {
    if host_has_a_device() {
        return;
    }
    let bucket = Bucket::start(driver).holding(SINGLE);
    let client = client(&bucket);
    for report in [read(&client, SINGLE).await, write(&client, &bucket, SINGLE).await] {
        assert_by_tcp(&report, "");
        assert_explains(report.fallback_reason().unwrap());
    }
    assert_eq!(bucket.server.requests().len(), 2);
}

async fn demanding_rdma_fails_at_build(driver: Driver) {
    if host_has_a_device() {
        return;
    }
    let built = Bucket::start(driver).builder().transport(TransportChoice::Rdma).build();
    assert_explains(&failure(built, ErrorKind::Rdma, "cannot use RDMA").to_string());
}

async fn cp_fails_with_one_line(driver: Driver) {
    if host_has_a_device() {
        return;
    }
    let bucket = Bucket::start(driver).holding(SINGLE);
    let arguments = format!("cp {OBJECT} - --transport rdma --endpoint-url {}", bucket.server.url());
    let output = objring(driver, &arguments).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), said.lines().count(), output.stdout.len()), (Some(1), 1, 0), "{said}");
    assert_explains(&said);
    assert!(bucket.server.requests().is_empty());
}
