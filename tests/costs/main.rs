//! Pins what a small GET and a small PUT cost in steady state, from a ring and from tokio. It counts, and does not time.

#[path = "../support/mod.rs"]
mod support;

mod allocations;
mod system_calls;

use objring::server::Server;
use objring::{Buffer, Bytes, Client, Driver, Location};

/// Enough to hide the client's housekeeping, and the calls that meet a new second.
const CALLS: usize = 500;
const BODY: [u8; 4096] = [7; 4096];

#[derive(Clone, Copy, Debug)]
enum Call {
    Get,
    Put,
}

#[derive(Clone, Copy, Debug)]
enum Caller {
    Ring,
    Tokio,
}

const CASES: [(Call, Caller); 4] =
    [(Call::Get, Caller::Ring), (Call::Get, Caller::Tokio), (Call::Put, Caller::Ring), (Call::Put, Caller::Tokio)];

/// A client of one ring, which has learnt what its server can do and has a proven connection to it.
async fn warm_client(driver: Driver) -> (Server, Client) {
    let server = Server::builder().credentials(support::credentials()).start().unwrap();
    let client = support::builder(&server.endpoint_url(), driver).threads(1).hedging(false).build().unwrap();
    for call in [Call::Put, Call::Get] {
        repeat(client.clone(), call, 50).await;
    }
    (server, client)
}

async fn make_calls(client: &Client, (call, caller): (Call, Caller)) {
    let own = client.clone();
    match caller {
        Caller::Ring => client.rings().next().unwrap().spawn(move || repeat(own, call, CALLS)).await.unwrap(),
        Caller::Tokio => repeat(own, call, CALLS).await,
    }
}

async fn repeat(client: Client, call: Call, times: usize) {
    let (object, mut buffer) = (Location::new("test", "small").unwrap(), Buffer::new(BODY.len()));
    for _ in 0..times {
        match call {
            Call::Get => {
                let filled = client.get(&object).fill(buffer).await.unwrap();
                assert!(filled.report().verified().is_some() && filled.bytes() == BODY);
                buffer = filled.into_buffer();
            }
            Call::Put => drop(client.put(&object, Bytes::from_static(&BODY)).await.unwrap()),
        }
    }
}

async fn on_the_ring<T: Send + 'static>(client: &Client, work: impl FnOnce() -> T + Send + 'static) -> T {
    client.rings().next().unwrap().spawn(async || work()).await.unwrap()
}

fn for_each_call(total: usize) -> usize {
    (total + CALLS / 2) / CALLS
}
