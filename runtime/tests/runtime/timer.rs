//! Sleeps and timeouts. Only lower bounds are asserted, since the machine may be slow.

use crate::support::{MOMENT, NEVER, begin, begin_with, waker};
use objring_runtime::{sleep, sleep_until, spawn, timeout, timeout_at, unblock};
use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

on_both_drivers!(async timers_fire_in_order_and_never_early);
async fn timers_fire_in_order_and_never_early() {
    let (start, fired) = (Instant::now(), Rc::new(RefCell::new(Vec::new())));
    let tasks = [30, 10, 20, 10].map(|millis| {
        let (deadline, fired) = (start + Duration::from_millis(millis), Rc::clone(&fired));
        spawn(async move {
            sleep_until(deadline).await;
            fired.borrow_mut().push((millis, Instant::now() >= deadline));
        })
    });
    for task in tasks {
        task.await.unwrap();
    }
    assert_eq!(*fired.borrow(), [(10, true), (10, true), (20, true), (30, true)]);
}

on_both_drivers!(async a_deadline_may_pass_just_before_the_wait);
async fn a_deadline_may_pass_just_before_the_wait() {
    // The steps sweep the deadline across the moment when the loop computes its wait and enters it.
    for step in 0..300 {
        let deadline = Instant::now() + Duration::from_nanos(step * 100);
        sleep_until(deadline).await;
        assert!(Instant::now() >= deadline);
    }
    let overdue = begin(sleep(Duration::from_millis(1)));
    thread::sleep(MOMENT);
    assert_eq!(timeout(NEVER, overdue).await, Ok(()));
}

on_both_drivers!(async a_timeout_drops_its_future);
async fn a_timeout_drops_its_future() {
    let held = Rc::new(());
    let inner = Rc::clone(&held);
    let stuck = async move {
        let _inner = inner;
        pending::<()>().await;
    };
    assert!(timeout(MOMENT, stuck).await.is_err());
    assert_eq!(Rc::strong_count(&held), 1);
}

on_both_drivers!(async a_ready_future_beats_a_deadline_that_has_passed);
async fn a_ready_future_beats_a_deadline_that_has_passed() {
    assert_eq!(timeout_at(Instant::now() - MOMENT, async { 7 }).await, Ok(7));
}

on_both_drivers!(async the_longest_duration_is_accepted);
async fn the_longest_duration_is_accepted() {
    assert_eq!(timeout(Duration::MAX, unblock(|| thread::sleep(MOMENT))).await, Ok(Ok(())));
}

on_both_drivers!(async a_dropped_sleep_wakes_nobody);
async fn a_dropped_sleep_wakes_nobody() {
    let (report, woken) = mpsc::channel();
    let [dropped, _kept] = ["dropped", "kept"].map(|name| {
        let report = report.clone();
        begin_with(sleep(Duration::ZERO), &waker(move || report.send(name).unwrap()))
    });
    drop(dropped);
    sleep(MOMENT).await;
    assert_eq!(Vec::from_iter(woken.try_iter()), ["kept"]);
}

on_both_drivers!(async far_timers_fire_whichever_of_their_neighbours_are_dropped);
async fn far_timers_fire_whichever_of_their_neighbours_are_dropped() {
    let start = Instant::now();
    let deadline = move |number: u64| start + Duration::from_millis(11 + number * 37 % 100);
    let mut kept = Vec::new();
    for number in 0..300 {
        let timer = begin(sleep_until(deadline(number)));
        kept.extend(
            (number % 3 == 0).then(|| spawn(async move { (timer.await, Instant::now() >= deadline(number)).1 })),
        );
    }
    for task in kept {
        assert!(task.await.unwrap());
    }
}
