//! Names, addresses, the age of connections, and the deadline for making one.

use crate::stand_ins::{DeadPort, OBJECT, assert_error, assert_hello, hello, last_url, verifying};
use crate::support::scripted::Scripted;
use crate::support::tls::{Authority, Manner, https_url};
use crate::support::{assert_at_rest, builder, on_both_drivers};
use objring::{Client, ClientBuilder, Driver, ErrorKind};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

const SHORT: Duration = Duration::from_millis(200);

on_both_drivers!(
    connections_spread_over_all_addresses,
    dead_addresses_cost_no_attempt,
    a_silent_address_is_waited_for_only_once,
    a_name_is_looked_up_again_while_its_connections_live,
    old_connections_give_way_to_the_new_address,
    addresses_outlive_a_failed_lookup,
    a_failed_lookup_names_the_host,
    each_step_of_connecting_has_a_deadline,
    an_ipv6_address_keeps_its_brackets,
);

/// A name service whose answer a test can change.
#[derive(Default)]
struct Names {
    addresses: Mutex<Vec<SocketAddr>>,
    lookups: AtomicUsize,
}

fn named(addresses: &[SocketAddr], driver: Driver) -> (Arc<Names>, ClientBuilder) {
    let names = Arc::new(Names { addresses: Mutex::new(addresses.to_vec()), ..Names::default() });
    let service = Arc::clone(&names);
    let builder = builder("http://store.test:9000", driver).resolver(move |host, port| {
        assert_eq!((host, port, std::thread::current().name()), ("store.test", 9000, Some("objring-helper")));
        service.lookups.fetch_add(1, SeqCst);
        Ok(service.addresses.lock().unwrap().clone())
    });
    (names, builder)
}

/// Makes each request need a new connection.
fn closing_server() -> Scripted {
    Scripted::start(|_, peer| peer.reply(200, &[("Connection", "close")], "hello"))
}

async fn read_until(client: &Client, what: &str, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        assert_hello(client).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

async fn connections_spread_over_all_addresses(driver: Driver) {
    let servers = [(); 3].map(|()| closing_server());
    let (names, builder) = named(&servers.each_ref().map(Scripted::address), driver);
    let client = builder.build().unwrap();
    for _ in 0..9 {
        assert_hello(&client).await;
    }
    assert_eq!(servers.each_ref().map(Scripted::connections_accepted), [3; 3]);
    assert_eq!(names.lookups.load(SeqCst), 1);
}

async fn dead_addresses_cost_no_attempt(driver: Driver) {
    let (dead, server) = ([(); 8].map(|()| DeadPort::refusing()), closing_server());
    let addresses: Vec<SocketAddr> = dead.iter().map(|port| port.address).chain([server.address()]).collect();
    let client = named(&addresses, driver).1.max_attempts(1).build().unwrap();
    assert_eq!(client.get(OBJECT).await.unwrap().report().peer(), Some(server.address()));
}

async fn a_silent_address_is_waited_for_only_once(driver: Driver) {
    let (silent, server, limit) = (DeadPort::silent(), closing_server(), Duration::from_secs(1));
    let client = named(&[silent.address, server.address()], driver).1.connect_timeout(limit).build().unwrap();
    let mut waits = 0;
    for _ in 0..8 {
        waits += usize::from(client.get(OBJECT).await.unwrap().report().timings().connect >= limit);
    }
    // It would be four if the address kept its turn. A loaded machine may add one.
    assert!(matches!(waits, 1 | 2), "{waits}");
}

async fn a_name_is_looked_up_again_while_its_connections_live(driver: Driver) {
    let server = Scripted::start(hello);
    let (names, builder) = named(&[server.address()], driver);
    let client = builder.dns_refresh(Duration::from_millis(50)).build().unwrap();
    read_until(&client, "three lookups", || names.lookups.load(SeqCst) >= 3).await;
    assert_eq!(server.connections_accepted(), 1);
}

async fn old_connections_give_way_to_the_new_address(driver: Driver) {
    let (old, new) = (Scripted::start(hello), Scripted::start(hello));
    let (names, builder) = named(&[old.address()], driver);
    let client = builder.dns_refresh(Duration::from_millis(50)).connection_max_age(SHORT).build().unwrap();
    assert_hello(&client).await;
    *names.addresses.lock().unwrap() = vec![new.address()];
    read_until(&client, "the load moves", || !new.requests().is_empty() && old.connections_open() == 0).await;
    assert_eq!(client.snapshot().retries, 0);
}

async fn addresses_outlive_a_failed_lookup(driver: Driver) {
    let server = closing_server();
    let (names, builder) = named(&[server.address()], driver);
    let client = builder.dns_refresh(Duration::from_secs(1)).max_attempts(1).build().unwrap();
    assert_hello(&client).await;
    names.addresses.lock().unwrap().clear();
    read_until(&client, "a second lookup", || names.lookups.load(SeqCst) == 2).await;
    tokio::time::sleep(SHORT).await;
    assert_hello(&client).await;
}

async fn a_failed_lookup_names_the_host(driver: Driver) {
    let builder = builder("http://store.test", driver).max_attempts(1);
    let cases = [
        (builder.clone().resolver(|_, _| Err(io::Error::other("not known"))), "look up store.test: not known"),
        (builder.clone().resolver(|_, _| Ok(Vec::new())), "look up store.test: it has no address"),
        (builder.resolver(|_, _| panic!("as planned")), "panicked"),
    ];
    for (builder, message) in cases {
        assert_error(&builder.build().unwrap().get(OBJECT).await.unwrap_err(), ErrorKind::Connect, message);
    }
}

async fn each_step_of_connecting_has_a_deadline(driver: Driver) {
    let (silent, authority, long) = (DeadPort::silent(), Authority::generate(), Duration::from_secs(20));
    let slow = authority.serve(Manner { handshake_delay: long, ..Manner::default() }, hello);
    let mute_proxy = Scripted::start(|_, peer| peer.stay_silent());
    let hanging_lookup = move |_: &str, _| {
        std::thread::sleep(long);
        Ok(Vec::new())
    };
    let cases = [
        (builder("http://store.test", driver).resolver(hanging_lookup), "looking up store.test"),
        (builder(&format!("http://{}", silent.address), driver), "connecting to"),
        (builder(&https_url(&slow), driver), "the TLS handshake"),
        (builder(&https_url(&slow), driver).proxy(mute_proxy.url(), ""), "the proxy"),
    ];
    for (builder, step) in cases {
        let client = builder.ca_bundle(authority.bundle()).connect_timeout(SHORT).max_attempts(2).build().unwrap();
        let error = client.get(OBJECT).await.unwrap_err();
        assert_error(&error, ErrorKind::TimedOut, step);
        assert_error(&error, ErrorKind::TimedOut, "2 attempts");
        assert_at_rest(&client).await;
    }
}

async fn an_ipv6_address_keeps_its_brackets(driver: Driver) {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return println!("skipped: this host has no IPv6 loopback");
    }
    let server = Scripted::start_on("[::1]:0", |socket| Box::new(socket), verifying);
    assert_hello(&builder(&server.url(), driver).build().unwrap()).await;
    assert_eq!(last_url(&server), format!("[::1]:{}/bucket/key", server.address().port()));
    assert_hello(&named(&[server.address()], driver).1.build().unwrap()).await;
}
