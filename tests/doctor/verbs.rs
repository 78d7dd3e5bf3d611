//! The trial of an RDMA device, on the test double of libibverbs. Real verbs are in tests/rdma.

use crate::harness::{Host, VERBS, examine};
use crate::support::bucket::{Bucket, KEY, OBJECT};
use crate::support::content::{assert_same, object};
use crate::sysfs::{NVIDIA_GPU, Sysfs};
use objring::Driver;
use std::os::unix::fs::symlink;

/// With one small part under way, any limit on locked memory is enough.
const REQUIRED: &str = "--require rdma --concurrency 1 --part-size 4K";

/// `switches` is C that sets the double's variables.
pub fn with_double(switches: &str) -> Host {
    compiled(&format!(
        "#include \"tests/dc/double.c\"\n__attribute__((constructor)) static void set(void) {{ {switches}; }}"
    ))
}

/// The double has the file name of rdma-core 39's library.
fn compiled(source: &str) -> Host {
    let host = Host::new().with_library("libibverbs.so.1.14.39.0", source);
    for name in [VERBS, "libmlx5.so.1"] {
        std::fs::remove_file(host.path(name)).unwrap();
        symlink("libibverbs.so.1.14.39.0", host.path(name)).unwrap();
    }
    host
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn a_working_device_meets_the_requirement_and_is_chosen_as_a_client_would() {
    let host = with_double("");
    let findings = host.examine(REQUIRED);
    findings.passed().has("rdma", "ok", &["mlx5_0:1 with GID 192.0.2.14 does RC and DC"]);
    findings.has("library", "ok", &["verbs: built for rdma-core 44, found rdma-core 39.0 (mlx5_0, mlx5_1, rxe0)"]);
    assert_eq!(findings.of("rdma").len(), 3);
    let hinted = examine(host.doctor(REQUIRED).env("HIPOBJ_NIC_HINT", "rxe0"));
    assert_eq!(hinted.passed().has("rdma", "ok", &["rxe0:1", "does RC, and no DC"]).of("rdma").len(), 1);
    for (options, cause) in [("--rdma-device mlx5_9", "matches 'mlx5_9'"), ("--rdma-gid-index 3", "no GID at index 3")]
    {
        host.examine(&format!("{REQUIRED} {options}")).failed(1, "rdma").has("rdma", "fail", &[cause, "--rdma-device"]);
    }
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn a_device_that_cannot_serve_is_named_with_its_remedy() {
    let like_efa = "#include <infiniband/verbs.h>\n#define ibv_create_qp unused\n#include \"tests/dc/double.c\"\n\
        #undef ibv_create_qp\n\
        struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init) { return fail(EOPNOTSUPP); }";
    for (host, words) in [
        (with_double("ports_down = 7"), ["no such active port", "bring a port up"]),
        (with_double("register_error = ENOMEM"), ["registers no memory", "ulimit -l"]),
        (compiled(like_efa), ["makes no RC queue pair", "EFA"]),
    ] {
        host.examine(REQUIRED).failed(1, "rdma").has("rdma", "fail", &words);
    }
}

#[test]
#[ignore = "needs libibverbs-dev and user namespaces"]
fn no_device_is_told_from_one_that_a_container_was_not_given() {
    for (sysfs, remedy) in
        [(Sysfs::bare(), "load the NIC's RDMA driver"), (Sysfs::two_sockets(NVIDIA_GPU), "/dev/infiniband")]
    {
        let findings = with_double("devices_hidden = 1").showing(sysfs.root(), "/sys").examine("");
        findings.passed().has("rdma", "lack", &["there is no RDMA device", remedy]);
        findings.has("library", "ok", &["verbs", "no device"]);
    }
}

#[test]
#[ignore = "needs libibverbs-dev"]
fn a_server_without_rdma_is_probed_by_reading_and_left_as_it_was() {
    let host = with_double("");
    for driver in [Driver::Uring, Driver::Epoll] {
        let bucket = Bucket::start(driver).holding(10_000);
        let options = format!("{OBJECT} --endpoint-url {} --driver {driver}", bucket.server.url());
        host.examine(&options).passed().has("dialect", "lack", &["the endpoint speaks no RDMA", "--rdma-dialect"]);
        host.examine(&format!("{options} {REQUIRED}")).failed(1, "dialect");

        let requests = bucket.server.requests();
        assert!(requests.iter().any(|request| request.header("x-amz-rdma-token").is_some()));
        for request in requests {
            let opens_a_read = request.method == "POST" && request.header("x-amz-rdma-op") == Some("GET");
            assert!(matches!(&*request.method, "GET" | "HEAD") || opens_a_read, "{request:?}");
        }
        assert_eq!((bucket.keys(), bucket.open_uploads()), (vec![KEY.to_owned()], 0));
        assert_same(&bucket.bytes(KEY), &object(1, 10_000));
    }
}
