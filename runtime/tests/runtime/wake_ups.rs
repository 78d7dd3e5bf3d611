//! The ways in which the loop saves wake-ups. Only lower bounds on time are asserted.

use crate::support::{begin, begin_with, pair, receive, wait, waker};
use bytes::Bytes;
use objring_runtime::{Buffer, Driver, RingThread, Task, TcpStream, sleep, spawn, yield_now};
use socket2::SockRef;
use std::collections::VecDeque;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

fn await_reply(client: TcpStream) -> Task<TcpStream> {
    spawn(async move {
        assert_eq!(client.receive_reply(Buffer::new(1), 0..1, true).await.1.unwrap(), 1);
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

on_both_drivers!(the_first_caller_to_be_woken_wakes_the_others);
fn the_first_caller_to_be_woken_wakes_the_others(driver: Driver) {
    let ring = RingThread::start("ring", driver).unwrap();
    let ((report, events), (open, gate), (resume, held)) = (mpsc::channel(), mpsc::channel(), mpsc::channel());
    let (blocked, first, held) = (report.clone(), report.clone(), Mutex::new(held));
    let _blocker = begin(ring.handle().spawn(move || async move {
        blocked.send(thread::current().id()).unwrap();
        gate.recv().unwrap()
    }));
    let ring_thread = events.recv().unwrap();

    // Both end in one turn, and the ring gets no further than the first one's waker.
    let holds_the_ring = waker(move || {
        first.send(thread::current().id()).unwrap();
        let _ = held.lock().unwrap().recv_timeout(Duration::from_secs(10));
    });
    let one = begin_with(ring.handle().spawn(|| async { 1 }), &holds_the_ring);
    let reports = waker(move || report.send(thread::current().id()).unwrap());
    let two = begin_with(ring.handle().spawn(|| async { 2 }), &reports);
    open.send(()).unwrap();
    assert_eq!(events.recv(), Ok(ring_thread));
    assert_eq!(wait(one), Ok(1));
    assert_eq!(events.try_recv(), Ok(thread::current().id()));
    resume.send(()).unwrap();
    assert_eq!(wait(two), Ok(2));
}
