//! Tasks on one ring.

use crate::support::{MOMENT, OnDrop, pair, receive, ring, wait};
use objring_runtime::{Driver, Handle, TaskError, sleep, spawn, yield_now};
use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;

on_both_drivers!(async tasks_take_turns_in_order);
async fn tasks_take_turns_in_order() {
    let log = Rc::new(RefCell::new(String::new()));
    let tasks = ['a', 'b'].map(|name| {
        let log = Rc::clone(&log);
        spawn(async move {
            for _ in 0..3 {
                log.borrow_mut().push(name);
                yield_now().await;
            }
            name
        })
    });
    let [a, b] = tasks;
    assert_eq!((a.await, b.await), (Ok('a'), Ok('b')));
    assert_eq!(*log.borrow(), "ababab");
}

on_both_drivers!(async a_yield_lets_the_loop_turn);
async fn a_yield_lets_the_loop_turn() {
    let yields = Rc::new(Cell::new(0));
    let counter = Rc::clone(&yields);
    let _task = spawn(async move {
        loop {
            counter.set(counter.get() + 1);
            yield_now().await;
        }
    });
    yield_now().await;
    assert_eq!(yields.get(), 1);
}

on_both_drivers!(async a_task_that_is_always_ready_does_not_starve_io);
async fn a_task_that_is_always_ready_does_not_starve_io() {
    let _hog = spawn(poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    }));
    let (client, server) = pair().await;
    client.send_all(["x".into()]).await.unwrap();
    sleep(MOMENT).await;
    assert_eq!(receive(&server, 8).await.unwrap(), b"x");
}

on_both_drivers!(async dropping_a_task_cancels_it);
async fn dropping_a_task_cancels_it() {
    let held = Rc::new(());
    let hold = |held| async move {
        let _held: Rc<()> = held;
        pending::<()>().await;
    };
    let running = spawn(hold(Rc::clone(&held)));
    yield_now().await;
    let unstarted = spawn(hold(Rc::clone(&held)));
    assert_eq!(Rc::strong_count(&held), 3);
    drop((running, unstarted));
    yield_now().await;
    assert_eq!((Rc::strong_count(&held), Handle::current().unwrap().stats().tasks), (1, 0));
}

on_both_drivers!(async a_detached_task_runs_on);
async fn a_detached_task_runs_on() {
    let ran = Rc::new(Cell::new(false));
    let flag = Rc::clone(&ran);
    spawn(async move { flag.set(true) }).detach();
    yield_now().await;
    assert!(ran.get());
}

on_both_drivers!(async a_stale_waker_does_not_poll_the_next_task_in_its_slot);
async fn a_stale_waker_does_not_poll_the_next_task_in_its_slot() {
    let stale = spawn(poll_fn(|cx| Poll::Ready(cx.waker().clone()))).await.unwrap();
    let polls = Rc::new(Cell::new(0));
    let counter = Rc::clone(&polls);
    let _next = spawn(poll_fn(move |_| {
        counter.set(counter.get() + 1);
        Poll::<()>::Pending
    }));
    yield_now().await;
    stale.wake();
    yield_now().await;
    assert_eq!(polls.get(), 1);
}

on_both_drivers!(a_long_chain_of_tasks_is_cancelled_without_recursion);
fn a_long_chain_of_tasks_is_cancelled_without_recursion(driver: Driver) {
    let ring = ring(driver);
    ring.block_on(async {
        let innermost = Rc::new(());
        let held = Rc::clone(&innermost);
        let mut chain = spawn(async move {
            let _held = held;
            pending::<()>().await;
        });
        for _ in 0..50_000 {
            chain = spawn(async move { chain.await.unwrap() });
        }
        drop(chain);
        while ring.handle().stats().tasks > 0 || Rc::strong_count(&innermost) > 1 {
            yield_now().await;
        }
    });
    assert_eq!(ring.handle().stats().tasks, 0);
}

on_both_drivers!(tasks_survive_between_calls_of_block_on);
fn tasks_survive_between_calls_of_block_on(driver: Driver) {
    let ring = ring(driver);
    let task = ring.handle().spawn(|| async {
        sleep(MOMENT).await;
        Handle::current()
    });
    ring.block_on(yield_now());
    assert_eq!(Handle::current(), None);
    assert_eq!(ring.block_on(task), Ok(Some(ring.handle().clone())));
}

on_both_drivers!(a_destructor_may_spawn_while_the_ring_stops);
fn a_destructor_may_spawn_while_the_ring_stops(driver: Driver) {
    let ring = ring(driver);
    let late = Rc::new(Cell::new(None));
    let slot = Rc::clone(&late);
    ring.block_on(async {
        let guard = OnDrop(move || slot.set(Some(spawn(async {}))));
        spawn(async move {
            let _guard = guard;
            pending::<()>().await;
        })
        .detach();
    });
    drop(ring);
    assert_eq!(wait(late.take().unwrap()), Err(TaskError::Stopped));
}

#[test]
#[should_panic(expected = "await instead")]
fn block_on_does_not_nest() {
    ring(Driver::Auto).block_on(async { ring(Driver::Auto).block_on(async {}) });
}

#[test]
#[should_panic(expected = "needs a ring thread")]
fn spawn_needs_a_ring() {
    spawn(async {}).detach();
}
