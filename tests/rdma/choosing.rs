//! How a client finds out what an endpoint speaks, and what it does not do unasked.

use crate::front::{Front, offered_len};
use crate::setup::{OBJECT, RDMA_MIN_BYTES, Setup, assert_fell_back, listeners};
use crate::support::bucket::Gate;
use crate::support::content::{assert_same, object};
use crate::support::eventually;
use crate::wire::{DIAL_TOKEN, PREPARE};
use objring::TransportChoice::{Auto, Rdma, Tcp};
use objring::server::RdmaMode;
use objring::{Client, RdmaDialect, Report};

with_a_device!([rc_v2]: the_dialect_is_probed_once, an_endpoint_without_rdma_is_probed_once);
with_a_device!([rc_v2, rc_v3]: small_objects_and_tcp_by_name_leave_the_nic_alone, reading_sends_no_write);
with_a_device!([rc_v3]: a_client_listens_only_by_name_and_while_a_transfer_waits);

const LEN: usize = 20_000;
const GETS: usize = 8;

/// Two waves, so that the first races the probe and the second follows it.
async fn get_in_waves(client: &Client) -> Vec<Report> {
    let mut reports = Vec::new();
    for _ in 0..2 {
        let wave: Vec<_> = (0..GETS / 2).map(|_| tokio::spawn(client.get(OBJECT).into_future())).collect();
        for get in wave {
            let got = get.await.unwrap().unwrap();
            assert_same(got.bytes(), &object(1, LEN));
            reports.push(got.report().clone());
        }
    }
    reports
}

async fn the_dialect_is_probed_once(setup: Setup) {
    let front = Front::start(setup);
    front.store("object", &object(1, LEN));
    let client = Setup { dialect: RdmaDialect::Auto, ..setup }.client(&front.url(), Auto);
    get_in_waves(&client).await.iter().for_each(|report| setup.assert_carried(report, LEN));
    let sessions = front.requests_to(PREPARE).len();
    assert!((GETS..=GETS + 1).contains(&sessions), "{sessions} sessions for {GETS} downloads");
}

async fn an_endpoint_without_rdma_is_probed_once(setup: Setup) {
    let front = Front::start(Setup { mode: RdmaMode::Off, ..setup });
    front.store("object", &object(1, LEN));
    let client = Setup { dialect: RdmaDialect::Auto, ..setup }.client(&front.url(), Auto);
    get_in_waves(&client).await.iter().for_each(|report| assert_fell_back(report, LEN, ""));
    assert_fell_back(client.put(OBJECT, object(2, LEN)).await.unwrap().report(), LEN, "");
    assert_eq!(front.requests_to(PREPARE).len(), 1);
}

async fn small_objects_and_tcp_by_name_leave_the_nic_alone(setup: Setup) {
    let front = Front::start(setup);
    for (choice, len) in [(Auto, RDMA_MIN_BYTES - 1), (Tcp, LEN)] {
        let client = setup.client(&front.url(), choice);
        assert_eq!(client.put(OBJECT, object(1, len)).await.unwrap().report().tcp_bytes(), len as u64);
        assert_eq!(client.get(OBJECT).range(0..len as u64).await.unwrap().report().tcp_bytes(), len as u64);
    }
    assert_eq!(front.requests().iter().filter_map(offered_len).count(), 0);
}

async fn reading_sends_no_write(setup: Setup) {
    let front = Front::start(setup);
    front.store("object", &object(1, LEN));
    setup.assert_carried(setup.client(&front.url(), Rdma).get(OBJECT).await.unwrap().report(), LEN);
    for request in front.requests() {
        let is_control = request.path().starts_with("/.hipobj-rc/");
        let method = request.header("x-amz-rdma-op").or((!is_control).then_some(&request.method));
        assert!(matches!(method, None | Some("GET" | "HEAD")), "{request:?}");
    }
}

async fn a_client_listens_only_by_name_and_while_a_transfer_waits(setup: Setup) {
    let (gate, held_at) = Gate::pair();
    let front = Front::scripted(setup, move |passing| {
        if passing.moves_bytes() && offered_len(&passing.request) == Some(LEN) {
            held_at.wait();
        }
        passing.pass()
    });
    front.store("object", &object(1, LEN));
    let unnamed = Setup { dialect: RdmaDialect::Auto, ..setup }.client(&front.url(), Auto);
    assert_fell_back(unnamed.get(OBJECT).await.unwrap().report(), LEN, "");
    assert!(front.requests().iter().all(|request| request.header(DIAL_TOKEN).is_none()));

    let named = setup.client(&front.url(), Rdma);
    assert_eq!(listeners(), 0);
    let (before, get) = (front.requests().len(), tokio::spawn(named.get(OBJECT).into_future()));
    eventually("the token is sent", || front.requests()[before..].iter().any(|sent| offered_len(sent) == Some(LEN)))
        .await;
    assert_eq!(listeners(), 1);
    gate.open();
    setup.assert_carried(get.await.unwrap().unwrap().report(), LEN);
    assert_eq!(listeners(), 0);
}
