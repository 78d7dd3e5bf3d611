//! The examples get-object and put-object, with a device.

use crate::gpu::{Double, Vendor};
use crate::program::{example, isolated, outcome};
use crate::setup::{PACKET_MAX_BYTES, Setup, packets_received};
use crate::support::content::assert_same;
use crate::{front::Front, support};
use objring::server::Server;
use std::net::TcpListener;

with_a_device!([rc_v2]: without_live_they_show_a_token_and_fail, with_live_only_rdma_is_a_success);

const SIZE: usize = 300_001;

/// Runs an example on a test double of a GPU, or on the host if that has no device.
fn run(name: &str, devices: usize, nic: &str, arguments: &str) -> (i32, String) {
    let (double, mut program) = (Double::new(Vendor::Hip), isolated(example(name)));
    double.lend_to(&mut program, &format!("devices={devices},pinnable=1")).env("HIPOBJ_NIC_HINT", nic);
    outcome(program.arg(SIZE.to_string()).args(arguments.split_whitespace()))
}

async fn without_live_they_show_a_token_and_fail(_: Setup) {
    // The endpoint that stands in for a server.
    let listener = TcpListener::bind("127.0.0.1:9000").unwrap();
    for (name, devices) in [("get-object", 0), ("get-object", 1), ("put-object", 0), ("put-object", 1)] {
        let (status, text) = run(name, devices, "rxe0", "");
        let token = text.lines().find_map(|line| line.strip_prefix("would send RDMA token ")).expect(&text);
        assert!(token.len() == 88 && hex::decode(token).is_ok(), "{text}");
        assert!(status == 1 && text.contains("501") && !text.contains("succeeded"), "{text}");
    }
    let (status, text) = run("get-object", 0, "absent0", "");
    assert!(status == 1 && text.contains("absent0") && !text.contains("token"), "{text}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

async fn with_live_only_rdma_is_a_success(setup: Setup) {
    let front = Front::start(setup);
    for (devices, names, key, memory) in [(0, "", "object", "(host memory"), (1, "test other", "other", "(GPU memory")]
    {
        for name in ["put-object", "get-object"] {
            let before = packets_received().await;
            let (status, text) = run(name, devices, "rxe0", &format!("--live {} {names}", front.url()));
            assert!(status == 0 && text.contains(&format!("succeeded: {SIZE} bytes by rdma-rc-v2 {memory}")), "{text}");
            assert!(packets_received().await - before >= SIZE / PACKET_MAX_BYTES);
        }
        assert_same(&front.stored(key), &(0..SIZE).map(|at| (at % 251) as u8).collect::<Vec<_>>());
    }
    assert!(front.requests().iter().all(|request| request.header("authorization").is_none()));

    let plain = Server::builder().start().unwrap();
    let client = support::builder(&plain.endpoint_url(), setup.driver).transport(objring::TransportChoice::Tcp);
    client.build().unwrap().put("s3://test/object", vec![1; SIZE]).await.unwrap();
    front.store("empty", b"");
    let (no_rdma, no_bytes) =
        (format!("--live {}", plain.endpoint_url()), format!("--live {} test empty", front.url()));
    for (name, arguments) in [("get-object", &no_rdma), ("put-object", &no_rdma), ("get-object", &no_bytes)] {
        let (status, text) = run(name, 0, "rxe0", arguments);
        assert!(status == 1 && text.contains("RDMA") && !text.contains("succeeded"), "{text}");
    }
}
