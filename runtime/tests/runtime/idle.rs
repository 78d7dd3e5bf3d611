//! A loop with nothing to do does not run at all.

use crate::support::{LOOPBACK, begin, pair, receive, wait};
use crate::wake_ups::awaiting_slow_replies;
use objring_runtime::{Driver, RingThread, TcpListener, sleep_until, spawn, unblock, yield_now};
use std::future::pending;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Runs `prepare` on a ring and keeps what it returns. The ring's CPU clock must then come to a halt.
fn assert_comes_to_rest<F: Future + 'static>(driver: Driver, prepare: fn() -> F) {
    let ring = RingThread::start("idle", driver).unwrap();
    let prepared = ring.handle().spawn(move || async move {
        let kept = prepare().await;
        spawn(async move {
            let _kept = kept;
            pending::<()>().await;
        })
        .detach();
        // SAFETY: the call has no arguments and cannot fail.
        unsafe { libc::gettid() }
    });
    let status = format!("/proc/self/task/{}/status", wait(prepared).unwrap());
    let rested = (0..30).any(|_| {
        let before = ring.handle().stats().busy;
        thread::sleep(Duration::from_millis(200));
        // A thread that is only starved of CPU is not asleep.
        fs::read_to_string(&status).unwrap().contains("(sleeping)") && ring.handle().stats().busy == before
    });
    assert!(rested, "the loop keeps running");
    assert!(ring.handle().stats().busy > Duration::ZERO, "the clock does not work");
}

on_both_drivers!(after_its_doorbell_has_rung);
fn after_its_doorbell_has_rung(driver: Driver) {
    assert_comes_to_rest(driver, || unblock(|| thread::sleep(Duration::from_millis(20))));
}

on_both_drivers!(with_the_farthest_timer);
fn with_the_farthest_timer(driver: Driver) {
    assert_comes_to_rest(driver, || async { Some(begin(sleep_until(Instant::now() + Duration::from_secs(1 << 60)))) });
}

on_both_drivers!(with_operations_pending);
fn with_operations_pending(driver: Driver) {
    assert_comes_to_rest(driver, || async {
        let (client, server) = pair().await;
        server.set_low_water_mark(100).unwrap();
        client.send_all(["below the mark".into()]).await.unwrap();
        let accept = begin(async { TcpListener::bind(LOOPBACK).unwrap().accept().await });
        (client, accept, begin(async move { receive(&server, 100).await }))
    });
}

on_both_drivers!(with_many_replies_awaited);
fn with_many_replies_awaited(driver: Driver) {
    assert_comes_to_rest(driver, awaiting_slow_replies);
}

on_both_drivers!(with_unread_bytes_and_a_hang_up_after_a_cancel);
fn with_unread_bytes_and_a_hang_up_after_a_cancel(driver: Driver) {
    assert_comes_to_rest(driver, || async {
        let (client, server) = pair().await;
        drop(begin(receive(&server, 1)));
        yield_now().await;
        client.send_all(["unread".into()]).await.unwrap();
        server
    });
}
