//! What the test binaries share. Each uses only a part of it.
#![allow(dead_code, unused_imports, unused_macros)]

pub mod bucket;
pub mod content;
pub mod destination;
pub mod filter;
pub mod fleet;
pub mod relay;
pub mod scripted;
pub mod tls;

use objring::{Client, ClientBuilder, Credentials, Driver};
use std::time::{Duration, Instant};

/// The keys that `scripts/s3-server` sets up. The other servers here use them too.
pub const KEY_ID: &str = "GK0123456789abcdef01234567";
pub const SECRET: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
pub const MIB: usize = 1 << 20;

pub fn credentials() -> Credentials {
    Credentials::new(KEY_ID, SECRET)
}

/// A client that reads nothing from the environment.
pub fn builder(endpoint: &str, driver: Driver) -> ClientBuilder {
    Client::builder().endpoint(endpoint).credentials(credentials()).driver(driver).threads(2)
}

/// Runs a test's future, and fails it rather than let it hang.
pub fn run<T>(test: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(Duration::from_secs(600), test).await.expect("the test hangs") })
}

/// Waits for something that happens in the background.
pub async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Checks that a client with no call under way holds no operation, lane, memory or busy connection.
pub async fn assert_at_rest(client: &Client) {
    client.idle().await;
    let at_rest = || {
        let now = client.snapshot();
        let rings_empty = now.rings.iter().all(|ring| ring.operations == 0);
        rings_empty && now.requests_active == 0 && now.memory_used == 0 && now.connections == now.connections_idle
    };
    eventually("the client comes to rest", at_rest).await;
}

/// Turns each `async fn name(driver: Driver)` into the tests `name::uring` and `name::epoll`.
macro_rules! on_both_drivers {
    ($($(#[$attribute:meta])* $name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn uring() {
                $crate::support::run(super::$name(objring::Driver::Uring));
            }

            #[test]
            $(#[$attribute])*
            fn epoll() {
                $crate::support::run(super::$name(objring::Driver::Epoll));
            }
        }
    )*};
}
pub(crate) use on_both_drivers;
