//! A server that vanishes without a packet, during a call that may be silent for a quarter of an hour.

use crate::prelude::*;

#[test]
#[ignore = "needs root and iproute2, and takes a minute"]
fn a_dead_peer_is_noticed_within_a_minute() {
    // A request that was acknowledged needs keepalive, and one that was not gets none.
    let cases = [(Driver::Uring, true), (Driver::Uring, false), (Driver::Epoll, true), (Driver::Epoll, false)];
    let start = |(driver, acknowledged)| {
        std::thread::spawn(move || crate::support::run(complete(Network::enter(driver), acknowledged)))
    };
    cases.map(start).into_iter().for_each(|case| case.join().unwrap());
}

async fn complete(network: Network, acknowledged: bool) {
    let bucket =
        network.scripted(|turn| if turn.call == Call::Complete { turn.peer.stay_silent() } else { turn.serve() });
    let client = bucket.client();
    let upload = client.upload(OBJECT).multipart().await.unwrap();
    let part = upload.put_part(1, "data").await.unwrap();
    let vanish = || network.at_the_server("ip route add blackhole 10.9.0.2");
    (!acknowledged).then(vanish);
    let (before, _completing) = (client.snapshot().retries, tokio::spawn(upload.complete([part])));
    eventually("the request arrives", || bucket.count(Call::Complete) == 1).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    acknowledged.then(vanish);
    let deadline = Instant::now() + Duration::from_secs(70);
    while client.snapshot().retries == before && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // The server is stopped by a connection to it.
    network.at_the_server("ip route del blackhole 10.9.0.2");
    assert!(Instant::now() < deadline, "it still waits; acknowledged: {acknowledged}");
}
