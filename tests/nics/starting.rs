//! Links that have only just come up, or are about to, as when a pod starts.

use crate::network::run;
use crate::prelude::*;

in_a_network!(a_link_that_has_just_come_up_is_used, the_first_call_waits_for_a_link);

async fn a_link_that_has_just_come_up_is_used(network: Network) {
    let bucket = network.bucket().holding(100);
    let client = bucket.builder().nics(DATA[0]).max_attempts(1).connection_max_age(Duration::from_millis(1));
    let client = client.build().unwrap();
    read(&client, 100).await;
    // The kernel passes a change of carrier on to the flags at most once a second, or when a route is added.
    // A bound socket needs none here.
    for _ in 0..2 {
        run("ip link set data1 down");
        run("ip link set data1 up");
        read(&client, 100).await;
    }
}

async fn the_first_call_waits_for_a_link(network: Network) {
    let bucket = network.bucket().holding(100);
    network.at_the_server("ip link set data1 down");
    // Asking makes the kernel bring the flags up to date.
    run("ip link show data1");
    let client = bucket.builder().nics(DATA[0]).max_attempts(1).build().unwrap();
    let plug_in = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        network.at_the_server("ip link set data1 up");
    };
    tokio::join!(read(&client, 100), plug_in);
}
