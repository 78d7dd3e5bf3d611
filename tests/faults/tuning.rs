//! The window that tunes itself: it starves nobody, keeps parts within bounds, and can be switched off.

use crate::prelude::*;
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

on_both_drivers!(
    slow_requests_starve_no_others,
    a_distant_server_gets_a_wider_window,
    a_fixed_window_stays_as_it_is,
    the_parts_of_one_object_leave_room_for_other_calls,
    throttling_halves_the_size_that_the_window_has,
);

/// Both ends of several hundred connections are in this process.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
}

/// Of [`OBJECT`], it sends only the first `answered` replies.
fn falling_silent(driver: Driver, answered: usize) -> Bucket {
    raise_descriptor_limit();
    Bucket::scripted(driver, move |turn| match turn.key() == KEY && turn.nth >= answered {
        true => turn.peer.stay_silent(),
        false => turn.serve(),
    })
}

async fn slow_requests_starve_no_others(driver: Driver) {
    let bucket = falling_silent(driver, 0);
    let client = bucket.builder().stall_timeout(600 * STALL).build().unwrap();
    let first = client.snapshot();
    assert_eq!((first.window, first.window_limit, first.window_adjustments), (256, 1024, 0));
    let _slow = tokio::spawn(join_all([(); 260].map(|()| client.get(OBJECT).into_future())));
    eventually("all of them are under way", || bucket.count(Call::Get) == 260).await;
    client.put("s3://bucket/other", "x").await.unwrap();
    assert!(client.snapshot().window_adjustments > 0);
}

async fn a_distant_server_gets_a_wider_window(driver: Driver) {
    raise_descriptor_limit();
    let bucket = Bucket::scripted(driver, |turn| {
        // Spread out, so that the queue never stands still.
        std::thread::sleep(Duration::from_millis(10 * (turn.nth as u64 % 100)));
        turn.serve()
    });
    let bucket = bucket.holding(1);
    let client = bucket.builder().concurrency(400).build().unwrap();
    let reading = client.get_many(std::iter::repeat(OBJECT)).try_for_each(async |_| Ok(()));
    tokio::select! {
        ended = reading => panic!("{ended:?}"),
        () = eventually("the window reaches its ceiling", || client.snapshot().window == 400) => {}
    }
    assert!(client.snapshot().connections_peak <= 400);
}

async fn a_fixed_window_stays_as_it_is(driver: Driver) {
    let bucket = falling_silent(driver, 1).holding(100 * PART);
    assert_eq!(bucket.builder().self_tuning(false).build().unwrap().snapshot().window_limit, 256);
    assert_eq!(bucket.builder().self_tuning(false).concurrency(900).build().unwrap().snapshot().window, 900);
    let client = bucket.builder().connections(60).stall_timeout(600 * STALL).build().unwrap();
    let _large = tokio::spawn(client.get(OBJECT).into_future());
    eventually("parts fill the window", || bucket.count(Call::Get) == 61).await;
    let now = client.snapshot();
    assert_eq!((now.window, now.window_parts, now.window_adjustments), (60, 60, 0));
}

async fn the_parts_of_one_object_leave_room_for_other_calls(driver: Driver) {
    let bucket = falling_silent(driver, 1).holding(1000 * PART);
    let client = bucket.builder().stall_timeout(600 * STALL).build().unwrap();
    assert_eq!(client.snapshot().window_parts, 8);
    let _stuck = tokio::spawn(client.get(OBJECT).into_future());
    eventually("32 parts are under way", || bucket.count(Call::Get) >= 33).await;
    sleep(A_WHILE).await;
    assert_eq!((client.snapshot().requests_active, client.snapshot().window_parts), (32, 32));
    for len in [SMALL, LARGE] {
        bucket.generate("other", 2, len as u64);
        let other = tokio::time::timeout(30 * STALL, client.get("s3://bucket/other")).await;
        assert_same(other.expect("it starved").unwrap().bytes(), &object(2, len));
    }
}

async fn throttling_halves_the_size_that_the_window_has(driver: Driver) {
    raise_descriptor_limit();
    let bucket = Bucket::scripted(driver, |turn| turn.refuse(503, "SlowDown"));
    let client = bucket.builder().max_attempts(3).build().unwrap();
    failure(client.get(OBJECT).await, ErrorKind::Throttled);
    assert_eq!((client.snapshot().window, client.snapshot().window_limit), (32, 1024));
}
