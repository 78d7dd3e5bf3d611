//! Panics, and wakers and destructors that call back into the ring.

use crate::support::{MOMENT, NEVER, OnDrop, begin, begin_with, pair, receive, ring, settle, wait, waker};
use objring_runtime::{Driver, RingThread, TaskError, sleep, spawn};
use std::any::Any;
use std::cell::RefCell;
use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

on_both_drivers!(async a_panic_ends_only_its_own_task);
async fn a_panic_ends_only_its_own_task() {
    let (failing, healthy) = (spawn(async { panic!("on purpose") }), spawn(sleep(MOMENT)));
    assert_eq!(failing.await, Err::<(), _>(TaskError::Stopped));
    assert_eq!(healthy.await, Ok(()));
}

on_both_drivers!(a_panic_of_the_loop_fails_every_future);
fn a_panic_of_the_loop_fails_every_future(driver: Driver) {
    let thread = RingThread::start("doomed", driver).unwrap();
    let (report, receiving) = mpsc::channel();
    let bystander = thread.handle().spawn(move || async move {
        let (client, _server) = pair().await;
        report.send(()).unwrap();
        receive(&client, 8).await.is_ok()
    });
    receiving.recv().unwrap();
    let culprit = thread.handle().spawn(|| async {
        let _timer = begin_with(sleep(Duration::ZERO), &waker(|| panic!("on purpose")));
        pending::<()>().await;
    });
    assert_eq!(wait(bystander), Err(TaskError::Stopped));
    assert_eq!(wait(culprit), Err(TaskError::Stopped));
    assert!(thread.handle().is_stopped());
    assert_eq!(wait(thread.handle().spawn(|| async {})), Err(TaskError::Stopped));
}

on_both_drivers!(a_panicking_waker_costs_no_other_task_its_wake_up);
fn a_panicking_waker_costs_no_other_task_its_wake_up(driver: Driver) {
    let ring = ring(driver);
    let task = ring.handle().spawn(|| async {
        let _timer = begin_with(sleep(Duration::ZERO), &waker(|| panic!("on purpose")));
        sleep(Duration::ZERO).await;
    });
    assert!(catch_unwind(AssertUnwindSafe(|| ring.block_on(pending::<()>()))).is_err());
    assert_eq!(ring.block_on(task), Ok(()));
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
