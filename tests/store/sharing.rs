//! The threads that a process's stores share. No other test in this program builds a store on those.

use crate::builder;
use object_store::ObjectStoreExt;
use objring::server::Server;
use objring::store::AmazonS3;
use objring::{Client, ClientBuilder, Driver};
use std::sync::Barrier;
use std::thread;

fn share(one: &AmazonS3, other: &AmazonS3) -> bool {
    one.client().rings().eq(other.client().rings())
}

fn works(store: &AmazonS3) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(store.put(&"key".into(), "bytes".into())).is_ok()
}

#[test]
fn stores_share_threads_unless_they_ask_for_their_own() {
    let servers = [(); 2].map(|()| Server::builder().start().unwrap());
    let on = |server: &Server, client: ClientBuilder| {
        builder(&server.endpoint_url(), "test", Driver::Auto).with_client(client).build().unwrap()
    };
    let start = Barrier::new(4);
    let mut stores = thread::scope(|scope| {
        let (start, on, servers) = (&start, &on, &servers);
        let racing = [0, 1, 0, 1].map(|index| {
            scope.spawn(move || {
                start.wait();
                on(&servers[index], Client::builder())
            })
        });
        Vec::from(racing.map(|thread| thread.join().unwrap()))
    });
    assert!(stores.iter().all(|store| share(store, &stores[0]) && works(store)));
    assert!(servers.iter().all(|server| server.stored_bytes() > 0));

    let plain = Client::builder;
    for own in
        [plain().threads(1), plain().memory_limit(1 << 26), plain().concurrency(2), plain().max_bandwidth(1 << 20)]
    {
        assert!(!share(&on(&servers[0], own), &stores[0]));
    }
    let last = stores.pop().unwrap();
    drop(stores);
    assert!(works(&last) && share(&on(&servers[0], plain().part_size(1 << 20)), &last));

    let ring = last.client().rings().next().unwrap().clone();
    drop(last);
    let stops = (0..2000).any(|_| {
        thread::sleep(std::time::Duration::from_millis(5));
        ring.is_stopped()
    });
    assert!(stops && works(&on(&servers[0], plain())));
}
