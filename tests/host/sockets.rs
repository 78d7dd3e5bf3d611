//! What is set on a client's connections.

use crate::prelude::*;

on_both_drivers!(a_silent_connection_is_probed);

async fn a_silent_connection_is_probed(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.peer.stay_silent());
    let _waiting = tokio::spawn(bucket.client().head(OBJECT).into_future());
    let server = format!(":{:04X}", bucket.server.address().port());
    // The columns hold the peer's address, and the kind of timer with the hundredths of a second that it has to go.
    let is_probed_soon = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let left = columns[5].strip_prefix("02:").and_then(|left| u32::from_str_radix(left, 16).ok());
        columns[2].ends_with(&server) && left.is_some_and(|left| left <= 3000)
    };
    let sockets = || fs::read_to_string("/proc/net/tcp").unwrap();
    eventually("the keepalive timer runs", || sockets().lines().any(is_probed_soon)).await;
}
