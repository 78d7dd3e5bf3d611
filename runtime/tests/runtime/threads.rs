//! Reaching a ring from other threads.

use crate::support::{OnDrop, ring, wait};
use objring_runtime::{Driver, Handle, RingThread, TaskError};
use std::future::{pending, poll_fn};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};
use std::thread;

on_both_drivers!(a_task_runs_on_the_ring_thread);
fn a_task_runs_on_the_ring_thread(driver: Driver) {
    let ring = RingThread::start("the-ring", driver).unwrap();
    let handle = ring.handle().clone();
    assert_eq!((handle.driver().driver(), handle.driver().fallback_reason()), (driver, None));
    assert!(!handle.is_current());
    let seen = ring.handle().spawn(move || async move {
        let nested = handle.spawn(|| async { thread::current().name().map(String::from) });
        (handle.stats().inbox, nested.await)
    });
    assert_eq!(wait(seen), Ok((0, Ok(Some("the-ring".to_owned())))));
}

on_both_drivers!(spawns_from_many_threads_all_finish);
fn spawns_from_many_threads_all_finish(driver: Driver) {
    let ring = RingThread::start("ring", driver).unwrap();
    let double = |number: usize| ring.handle().spawn(move || async move { number * 2 });
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                // One at a time, the ring keeps falling asleep. In a burst, its inbox outgrows a turn.
                (0..2000).for_each(|number| assert_eq!(wait(double(number)), Ok(number * 2)));
                for (number, task) in Vec::from_iter((0..5000).map(double)).into_iter().enumerate() {
                    assert_eq!(wait(task), Ok(number * 2));
                }
            });
        }
    });
}

on_both_drivers!(racing_remote_wakes_are_not_lost);
fn racing_remote_wakes_are_not_lost(driver: Driver) {
    const ROUNDS: usize = 3000;
    let ring = RingThread::start("ring", driver).unwrap();
    let count = Arc::new(AtomicUsize::new(0));
    let wakers = [(); 2].map(|()| {
        let ((requests, inbox), count) = (mpsc::channel::<Waker>(), Arc::clone(&count));
        thread::spawn(move || {
            for waker in inbox {
                count.fetch_add(1, Ordering::Relaxed);
                waker.wake();
            }
        });
        requests
    });
    let mut asked = 0;
    let task = poll_fn(move |cx| {
        if count.load(Ordering::Relaxed) == asked {
            if asked == 2 * ROUNDS {
                return Poll::Ready(asked);
            }
            asked += 2;
            wakers.iter().for_each(|requests| requests.send(cx.waker().clone()).unwrap());
        }
        Poll::Pending
    });
    assert_eq!(wait(ring.handle().spawn(|| task)), Ok(2 * ROUNDS));
}

on_both_drivers!(one_ring_awaits_another);
fn one_ring_awaits_another(driver: Driver) {
    let other = RingThread::start("other", driver).unwrap();
    ring(driver).block_on(async {
        for round in 0..1000 {
            assert_eq!(other.handle().spawn(move || async move { round }).await, Ok(round));
        }
    });
}

on_both_drivers!(a_task_is_cancelled_from_another_thread);
fn a_task_is_cancelled_from_another_thread(driver: Driver) {
    let ring = RingThread::start("ring", driver).unwrap();
    let (report, events) = mpsc::channel();
    let task = ring.handle().spawn(move || async move {
        let _guard = OnDrop(|| report.send("dropped").unwrap());
        report.send("started").unwrap();
        pending::<()>().await;
    });
    assert_eq!(events.recv(), Ok("started"));
    drop(task);
    assert_eq!(events.recv(), Ok("dropped"));
}

on_both_drivers!(spawns_that_race_with_a_stop_fail);
fn spawns_that_race_with_a_stop_fail(driver: Driver) {
    for _ in 0..50 {
        let ring = RingThread::start("ring", driver).unwrap();
        let handle = ring.handle().clone();
        let stopper = thread::spawn(move || drop(ring));
        for task in Vec::from_iter((0..200).map(|_| handle.spawn(pending::<()>))) {
            assert_eq!(wait(task), Err(TaskError::Stopped));
        }
        stopper.join().unwrap();
    }
}

on_both_drivers!(a_ring_thread_can_stop_itself);
fn a_ring_thread_can_stop_itself(driver: Driver) {
    let ring = RingThread::start("ring", driver).unwrap();
    let handle = ring.handle().clone();
    let bystander = handle.spawn(pending::<()>);
    assert_eq!(wait(handle.spawn(move || async move { drop(ring) })), Ok(()));
    assert_eq!(wait(bystander), Err(TaskError::Stopped));
}

on_both_drivers!(discarded_messages_may_send_more_without_recursion);
fn discarded_messages_may_send_more_without_recursion(driver: Driver) {
    let ring = ring(driver);
    let dropped = Arc::new(AtomicUsize::new(0));
    let other = RingThread::start("other", driver).unwrap();
    for _ in 0..50_000 {
        let (handle, dropped): (Handle, _) = (ring.handle().clone(), Arc::clone(&dropped));
        let guard = OnDrop(move || {
            dropped.fetch_add(1, Ordering::Relaxed);
            handle.spawn(|| async {}).detach();
        });
        ring.handle().spawn(move || async move { drop(guard) }).detach();
    }
    // A sender that finds the inbox closed is racing with the ring to empty it.
    let (handle, progress) = (ring.handle().clone(), Arc::clone(&dropped));
    let racer = other.handle().spawn(move || async move {
        while progress.load(Ordering::Relaxed) == 0 {
            thread::yield_now();
        }
        handle.spawn(|| async {}).await
    });
    drop(ring);
    assert_eq!(wait(racer), Ok(Err(TaskError::Stopped)));
    assert_eq!(dropped.load(Ordering::Relaxed), 50_000);
}
