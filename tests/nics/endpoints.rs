//! Several endpoints of one store.

use crate::prelude::*;
use crate::support::scripted::Scripted;
use std::sync::Mutex;

on_both_drivers!(
    the_parts_of_an_object_go_to_every_endpoint,
    parts_follow_what_each_endpoint_delivers,
    an_endpoint_that_refuses_connections_is_set_aside_and_tried_again,
    an_endpoint_that_answers_with_errors_is_set_aside_and_tried_again,
    an_outage_of_all_endpoints_ends_in_an_error_and_passes,
    a_region_learnt_from_one_endpoint_holds_for_all,
);

const LEN: usize = 32 * PART;

fn over<const N: usize>(nodes: [&Bucket; N]) -> objring::ClientBuilder {
    nodes[0].builder().endpoint(nodes.map(|node| node.server.url()).join(","))
}

async fn the_parts_of_an_object_go_to_every_endpoint(driver: Driver) {
    let first = Bucket::start(driver).holding(LEN);
    let second = first.node(|turn| turn.serve());
    let typed = format!(" {}/ , {},\r\n", first.server.url(), second.server.url().to_uppercase());
    let client = first.builder().endpoint(typed).build().unwrap();
    read(&client, LEN).await;
    write(&client, &first, 2 * UPLOAD_PART).await;
    for (node, stats) in [&first, &second].into_iter().zip(client.snapshot().endpoints) {
        let host = node.server.address().to_string();
        assert!(node.count(Call::Get) >= 2 && node.count(Call::Part) >= 1);
        assert!(node.server.requests().iter().all(|request| request.header("host") == Some(&host)));
        assert_eq!((stats.name, stats.requests), (host, node.server.requests().len() as u64));
        assert!(stats.bytes_received > PART as u64 && stats.bytes_sent > UPLOAD_PART as u64);
    }
    assert_at_rest(&client).await;
}

/// A node that serves one request at a time, and takes this long over each.
fn taking(milliseconds: u64) -> impl Fn(&mut Turn) -> std::io::Result<()> {
    let busy = Mutex::new(());
    move |turn| {
        let one_at_a_time = busy.lock().unwrap();
        std::thread::sleep(Duration::from_millis(milliseconds));
        drop(one_at_a_time);
        turn.serve()
    }
}

async fn parts_follow_what_each_endpoint_delivers(driver: Driver) {
    let fast = Bucket::scripted(driver, taking(10)).holding(LEN);
    let slow = fast.node(taking(250));
    let client = over([&slow, &fast]).build().unwrap();
    for _ in 0..2 {
        let before = slow.count(Call::Get);
        read(&client, LEN).await;
        let taken = slow.count(Call::Get) - before;
        assert!((1..12).contains(&taken), "the slow node took {taken} of 32 parts");
    }
}

async fn an_endpoint_that_refuses_connections_is_set_aside_and_tried_again(driver: Driver) {
    let live = Bucket::start(driver).holding(LEN);
    // No other test can take the port there while this one holds it on 127.0.0.1, nor listens on that address.
    let address = format!("127.0.0.2:{}", live.server.address().port());
    let client = live.builder().endpoint(format!("http://{address},{}", live.server.url())).max_attempts(1);
    let client = client.build().unwrap();
    read(&client, LEN).await;
    let endpoints = client.snapshot().endpoints;
    assert!(endpoints[0].set_aside && endpoints[0].failures > 0 && !endpoints[1].set_aside, "{endpoints:?}");
    assert!(endpoints[0].requests < 16, "{endpoints:?}");

    let start = |script| Scripted::start_on(&address, |socket| Box::new(socket), script);
    let revived = Bucket::served_by(start, driver, Arc::default(), |turn| turn.serve()).holding(LEN);
    await_return(&client, |now| now.endpoints[0].clone()).await;
    read(&client, LEN).await;
    assert!(revived.count(Call::Get) >= 2);
}

/// A node that answers with 500 for as long as the switch is on.
fn ailing(switch: &Arc<AtomicBool>) -> impl Fn(&mut Turn) -> std::io::Result<()> + use<> {
    let switch = Arc::clone(switch);
    move |turn| if switch.load(SeqCst) { turn.refuse(500, "InternalError") } else { turn.serve() }
}

async fn an_endpoint_that_answers_with_errors_is_set_aside_and_tried_again(driver: Driver) {
    let (sound, switch) = (Bucket::start(driver).holding(LEN), Arc::new(AtomicBool::new(true)));
    let sick = sound.node(ailing(&switch));
    let client = over([&sick, &sound]).build().unwrap();
    read(&client, LEN).await;
    read(&client, LEN).await;
    assert!(client.snapshot().endpoints[0].set_aside && sick.count(Call::Get) < 16, "{}", sick.count(Call::Get));
    switch.store(false, SeqCst);
    await_return(&client, |now| now.endpoints[0].clone()).await;
}

async fn an_outage_of_all_endpoints_ends_in_an_error_and_passes(driver: Driver) {
    let switch = Arc::new(AtomicBool::new(true));
    let first = Bucket::scripted(driver, ailing(&switch)).holding(LEN);
    let second = first.node(ailing(&switch));
    let client = over([&first, &second]).max_attempts(3).build().unwrap();
    for _ in 0..2 {
        assert_eq!(client.get(OBJECT).await.unwrap_err().status(), Some(500));
    }
    assert!(client.snapshot().endpoints.iter().all(|endpoint| endpoint.set_aside));
    switch.store(false, SeqCst);
    assert_eq!(read(&client, LEN).await.retries(), 0);
}

async fn a_region_learnt_from_one_endpoint_holds_for_all(driver: Driver) {
    let strict = |turn: &mut Turn| match turn.request.header("authorization").unwrap().contains("/eu-west-3/") {
        true => turn.serve(),
        false => Response::error(301, "PermanentRedirect").with("x-amz-bucket-region", "eu-west-3").send(turn.peer),
    };
    let first = Bucket::scripted(driver, strict).holding(LEN);
    let second = first.node(strict);
    assert_eq!(read(&over([&first, &second]).build().unwrap(), LEN).await.retries(), 1);
}
