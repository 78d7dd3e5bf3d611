//! A link that is too slow for the requests that a client would have under way.

use crate::prelude::*;
use futures_util::TryStreamExt;

// Each has a link of its own: a client that finds a queue there at first takes it for the distance.
in_a_network!(a_queue_of_downloads_narrows_the_limit, a_queue_of_uploads_narrows_the_limit);
on_both_drivers!(timeouts_narrow_the_limit_and_a_slow_server_does_not);

async fn a_queue_of_downloads_narrows_the_limit(network: Network) {
    let bucket = network.bucket().holding(20_000);
    network.shape(CONTROL, 10);
    // Of a small download, only the handshake shows the round trip.
    let client = bucket.builder().connection_max_age(Duration::from_secs(1)).build().unwrap();
    await_narrowing(&client, client.get_many(std::iter::repeat(OBJECT))).await;
}

async fn a_queue_of_uploads_narrows_the_limit(network: Network) {
    let bucket = network.bucket();
    network.shape(CONTROL, 10);
    let (client, puts) = (bucket.client(), (0..).map(|key: u64| (("bucket", key.to_string()), object(key, 20_000))));
    await_narrowing(&client, client.put_many(puts)).await;
}

async fn await_narrowing<T>(client: &Client, work: objring::Results<'_, T>) {
    tokio::select! {
        ended = work.map_ok(drop).try_collect::<()>() => panic!("{ended:?}"),
        () = eventually("the limit narrows", || client.snapshot().window <= 128) => {}
    }
}

async fn timeouts_narrow_the_limit_and_a_slow_server_does_not(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Head => turn.peer.stay_silent(),
        _ => {
            std::thread::sleep(Duration::from_millis(250));
            turn.serve()
        }
    });
    let bucket = bucket.holding(100);
    let client = bucket.builder().hedging(false).build().unwrap();
    for _ in 0..3 {
        client.get_many([OBJECT; 20]).try_collect::<Vec<_>>().await.unwrap();
    }
    assert_eq!(client.snapshot().window, 256);

    let client = bucket.builder().stall_timeout(Duration::from_millis(100)).build().unwrap();
    tokio::select! {
        ended = futures_util::future::join_all([(); 4].map(|()| client.head(OBJECT).into_future())) => panic!("{ended:?}"),
        () = eventually("the limit narrows", || client.snapshot().window < 256) => {}
    }
}
