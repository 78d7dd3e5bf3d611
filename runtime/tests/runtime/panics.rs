//! Panics, and wakers and destructors that call back into the ring.

use crate::support::{MOMENT, NEVER, OnDrop, begin, begin_with, pair, receive, ring, settle, wait, waker};
use objring_runtime::{Driver, RingThread, TaskError, sleep, spawn};
use std::any::Any;
use std::cell::RefCell;
use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

on_both_drivers!(async a_panic_ends_only_its_own_task);
async fn a_panic_ends_only_its_own_task() {
    let (failing, healthy) = (spawn(async { panic!("on purpose") }), spawn(sleep(MOMENT)));
    assert_eq!(failing.await, Err::<(), _>(TaskError::Stopped));
    assert_eq!(healthy.await, Ok(()));
}

on_both_drivers!(a_panicking_waker_ends_nothing);
fn a_panicking_waker_ends_nothing(driver: Driver) {
    let thread = RingThread::start("ring", driver).unwrap();
    let task = thread.handle().spawn(|| async {
        let _timer = begin_with(sleep(Duration::ZERO), &waker(|| panic!("on purpose")));
        sleep(MOMENT).await;
    });
    assert_eq!(wait(task), Ok(()));
    assert!(!thread.handle().is_stopped());
}

on_both_drivers!(a_panicking_task_may_have_a_panicking_waiter);
fn a_panicking_task_may_have_a_panicking_waiter(driver: Driver) {
    let ring = ring(driver);
    let task = begin_with(ring.handle().spawn(|| async { panic!("on purpose") }), &waker(|| panic!("on purpose")));
    ring.block_on(sleep(MOMENT));
    assert_eq!(wait(task), Err::<(), _>(TaskError::Stopped));
}

on_both_drivers!(a_panic_during_shutdown_leaves_nobody_waiting);
fn a_panic_during_shutdown_leaves_nobody_waiting(driver: Driver) {
    let ring = ring(driver);
    let spawn_two = || {
        let bomb = OnDrop(|| panic!("on purpose"));
        let explosive = ring.handle().spawn(move || async move {
            let _bomb = bomb;
            pending::<()>().await;
        });
        [explosive, ring.handle().spawn(pending::<()>)]
    };
    let running = spawn_two();
    ring.block_on(sleep(MOMENT));
    let queued = spawn_two();
    drop(ring);
    for task in running.into_iter().chain(queued) {
        assert_eq!(wait(task), Err(TaskError::Stopped));
    }
}

thread_local! {
    static PARKED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// A waker whose destructor drops `future`.
fn owner_of(future: impl Any) -> Waker {
    PARKED.with_borrow_mut(|parked| parked.push(Box::new(future)));
    let guard = OnDrop(|| drop(PARKED.take()));
    waker(move || {
        let _owned = &guard;
    })
}

on_both_drivers!(async a_waker_that_is_let_go_may_drop_other_futures);
async fn a_waker_that_is_let_go_may_drop_other_futures() {
    let (client, _server) = pair().await;
    let mut other = Context::from_waker(Waker::noop());
    let parked_receive = async || {
        let streams = pair().await;
        owner_of(begin(async move { receive(&streams.0, 8).await.map(|_| streams) }))
    };

    let owner = parked_receive().await;
    let mut replaced = begin_with(receive(&client, 8), &owner);
    drop(owner);
    assert!(replaced.as_mut().poll(&mut other).is_pending());
    assert!(PARKED.with_borrow(Vec::is_empty));

    let owner = parked_receive().await;
    let dropped = begin_with(receive(&client, 8), &owner);
    drop((owner, dropped, replaced));
    assert!(PARKED.with_borrow(Vec::is_empty));

    let mut timer = begin_with(sleep(NEVER), &owner_of(begin(sleep(NEVER))));
    assert!(timer.as_mut().poll(&mut other).is_pending());
    assert!(PARKED.with_borrow(Vec::is_empty));
    settle().await;
}
