//! The ways in which the loop saves wake-ups. Only lower bounds on time are asserted.

use crate::support::{begin_with, pair, receive, waker};
use bytes::Bytes;
use objring_runtime::{Buffer, Task, TcpStream, sleep, spawn, yield_now};
use socket2::SockRef;
use std::collections::VecDeque;
use std::sync::mpsc;
use std::time::{Duration, Instant};

fn await_reply(client: TcpStream) -> Task<TcpStream> {
    spawn(async move {
        assert_eq!(
            client.receive_expecting(Buffer::new(1), 0..1, objring_runtime::Expecting::Reply).await.1.unwrap(),
            1
        );
        client
    })
}

/// Shows the loop that replies take long, and leaves it awaiting 80 more from the servers returned.
pub async fn awaiting_slow_replies() -> Vec<(Task<TcpStream>, TcpStream)> {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    for _ in 0..80 {
        let (client, server) = pair().await;
        first.push((await_reply(client), server));
    }
    sleep(Duration::from_millis(70)).await;
    for (reply, server) in first {
        SockRef::from(&server).send(b"1").unwrap();
        second.push((await_reply(reply.await.unwrap()), server));
    }
    yield_now().await;
    second
}

on_both_drivers!(async one_of_many_slow_replies_is_taken_after_a_pause);
async fn one_of_many_slow_replies_is_taken_after_a_pause() {
    let mut awaited = awaiting_slow_replies().await;
    // A cancelled wait must leave the loop's counts right.
    drop(awaited.pop().unwrap().0);
    sleep(Duration::from_millis(20)).await;
    for (reply, server) in awaited.drain(..5) {
        let start = Instant::now();
        SockRef::from(&server).send(b"2").unwrap();
        reply.await.unwrap();
        assert!(start.elapsed() >= Duration::from_micros(900));
    }
}

on_both_drivers!(async only_a_complete_request_is_sent_without_a_wake_up);
async fn only_a_complete_request_is_sent_without_a_wake_up() {
    let (client, server) = pair().await;
    for complete in [false, true] {
        let ((report, woken), mut chunks) = (mpsc::channel(), VecDeque::from([Bytes::from("ask")]));
        let sending = begin_with(client.send_request(&mut chunks, complete), &waker(move || report.send(()).unwrap()));
        assert_eq!(receive(&server, 3).await.unwrap(), b"ask");
        assert_eq!(woken.try_recv().is_err(), complete);
        assert_eq!(sending.await.unwrap(), 3);
    }
}
