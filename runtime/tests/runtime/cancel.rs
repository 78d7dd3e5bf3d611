//! Futures that are dropped or forgotten while the kernel holds their memory.

use crate::support::{LOOPBACK, MOMENT, begin, operations, pair, receive, ring, settle, wait};
use objring_runtime::{Buffer, Driver, Interest, Loan, TcpListener, TcpStream, ready, sleep, timeout, yield_now};
use std::io::{self, Read};
use std::sync::Arc;

/// Starts a receive into a lent buffer, whose loan shows when the table lets go of it.
fn lent_receive(stream: &TcpStream) -> (impl Future, Loan) {
    let (buffer, loan) = Buffer::new(8).lend();
    (begin(stream.receive(buffer, 0..8)), loan)
}

on_both_drivers!(async a_dropped_receive_keeps_its_buffer_until_the_cancel_completes);
async fn a_dropped_receive_keeps_its_buffer_until_the_cancel_completes() {
    let (client, server) = pair().await;
    let (receiving, loan) = lent_receive(&server);
    assert_eq!(operations().await, 1);
    drop(receiving);
    let buffer = begin(loan).await.unwrap();
    client.send_all(["later".into()]).await.unwrap();
    assert_eq!(receive(&server, 8).await.unwrap(), b"later");
    assert_eq!(buffer[..], [0; 8]);
}

on_both_drivers!(async a_finished_receive_is_released_when_dropped);
async fn a_finished_receive_is_released_when_dropped() {
    let (client, server) = pair().await;
    let (receiving, loan) = lent_receive(&server);
    client.send_all(["12345678".into()]).await.unwrap();
    while server.queued_bytes().0 > 0 {
        yield_now().await;
    }
    drop(receiving);
    assert_eq!(&loan.await.unwrap()[..], b"12345678");
}

on_both_drivers!(async a_receive_that_loses_its_bytes_to_another_is_still_cancelled);
async fn a_receive_that_loses_its_bytes_to_another_is_still_cancelled() {
    let (client, server) = pair().await;
    client.send_all(["x".into()]).await.unwrap();
    // Both find the socket ready, so io_uring has both queued for a retry when their cancels arrive.
    drop([lent_receive(&server), lent_receive(&server)]);
    settle().await;
    assert_eq!(operations().await, 0);
}

on_both_drivers!(async a_cancel_spares_the_other_operations_on_its_socket);
async fn a_cancel_spares_the_other_operations_on_its_socket() {
    let (client, server) = pair().await;
    let (dropped, kept) = (begin(receive(&server, 8)), begin(receive(&server, 8)));
    yield_now().await;
    drop(dropped);
    while operations().await > 1 {}
    client.send_all(["kept".into()]).await.unwrap();
    assert_eq!(kept.await.unwrap(), b"kept");
}

on_both_drivers!(async a_blocked_send_is_cancelled);
async fn a_blocked_send_is_cancelled() {
    let (client, _server) = pair().await;
    let (buffer, loan) = Buffer::new(64 << 20).lend();
    assert!(timeout(5 * MOMENT, client.send_all([buffer.into_bytes()])).await.is_err());
    assert_eq!(loan.await.unwrap().len(), 64 << 20);
}

on_both_drivers!(async an_accept_that_wins_against_its_cancel_closes_the_connection);
async fn an_accept_that_wins_against_its_cancel_closes_the_connection() {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    for reaped_first in [false, true] {
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        sleep(MOMENT).await;
        // The connection is waiting, so the accept succeeds as soon as it is submitted.
        let accept = begin(listener.accept());
        if reaped_first {
            yield_now().await;
        }
        drop(accept);
        assert_eq!(receive(&client, 8).await.unwrap(), b"");
    }
}

on_both_drivers!(async the_peer_sees_a_dropped_stream_end_before_the_cancel_completes);
async fn the_peer_sees_a_dropped_stream_end_before_the_cancel_completes() {
    let listener = TcpListener::bind(LOOPBACK).unwrap();
    let mut peer = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let stream = listener.accept().await.unwrap();
    let receiving = begin(receive(&stream, 8));
    yield_now().await;
    drop(receiving);
    drop(stream);
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
}

on_both_drivers!(async more_cancels_than_the_queues_hold_all_finish);
async fn more_cancels_than_the_queues_hold_all_finish() {
    let (reader, _writer) = io::pipe().unwrap();
    let reader = Arc::new(reader);
    for submitted_first in [false, true] {
        let waiting = Vec::from_iter((0..6000).map(|_| begin(ready(Arc::clone(&reader), Interest::Readable))));
        if submitted_first {
            sleep(5 * MOMENT).await;
        }
        drop(waiting);
        while operations().await > 0 {}
        assert_eq!(Arc::strong_count(&reader), 1);
    }
}

on_both_drivers!(a_forgotten_receive_keeps_its_buffer_until_the_ring_stops);
fn a_forgotten_receive_keeps_its_buffer_until_the_ring_stops(driver: Driver) {
    let ring = ring(driver);
    let (client, server) = ring.block_on(pair());
    let mut loans = Vec::new();
    ring.block_on(async {
        for stream in [&client, &server] {
            let (receiving, loan) = lent_receive(stream);
            std::mem::forget(receiving);
            loans.push(loan);
        }
        client.send_all(["12345678".into()]).await.unwrap();
        while server.queued_bytes().0 > 0 {
            yield_now().await;
        }
    });
    let loans = Vec::from_iter(loans.into_iter().map(begin));
    drop(ring);
    let contents = Vec::from_iter(loans.into_iter().map(|loan| wait(loan).unwrap().to_vec()));
    assert_eq!(contents, [[0; 8], *b"12345678"]);
}

on_both_drivers!(a_future_may_outlive_its_ring);
fn a_future_may_outlive_its_ring(driver: Driver) {
    let ring = ring(driver);
    let (_client, server) = ring.block_on(pair());
    let ((receiving, loan), timer) = ring.block_on(async { (lent_receive(&server), begin(sleep(MOMENT))) });
    drop(ring);
    assert_eq!(wait(loan).unwrap().len(), 8);
    drop((receiving, timer));
}
