//! Calls on helper threads.

use crate::support::{MOMENT, ring, wait};
use objring_runtime::{Driver, TaskError, sleep, unblock};
use std::collections::HashSet;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

const HELPERS: usize = 4;

on_both_drivers!(async the_loop_runs_while_a_call_blocks);
async fn the_loop_runs_while_a_call_blocks() {
    let (release, gate) = mpsc::channel();
    let call = unblock(move || gate.recv().unwrap());
    sleep(MOMENT).await;
    release.send(7).unwrap();
    assert_eq!(call.await, Ok(7));
}

on_both_drivers!(async calls_share_a_few_threads);
async fn calls_share_a_few_threads() {
    let together = Arc::new(Barrier::new(HELPERS));
    let calls = Vec::from_iter(std::iter::repeat_n(together, 25 * HELPERS).map(|together| {
        unblock(move || {
            together.wait();
            thread::current().id()
        })
    }));
    let mut threads = HashSet::new();
    for call in calls {
        threads.insert(call.await.unwrap());
    }
    assert_eq!(threads.len(), HELPERS);
}

on_both_drivers!(async a_panic_fails_only_its_own_call);
async fn a_panic_fails_only_its_own_call() {
    for _ in 0..2 * HELPERS {
        assert_eq!(unblock(|| panic!("on purpose")).await, Err::<(), _>(TaskError::Stopped));
    }
    assert_eq!(unblock(|| 7).await, Ok(7));
}

on_both_drivers!(async a_call_that_is_dropped_before_it_begins_is_skipped);
async fn a_call_that_is_dropped_before_it_begins_is_skipped() {
    let gate = Arc::new(Barrier::new(HELPERS + 1));
    for gate in std::iter::repeat_n(Arc::clone(&gate), HELPERS) {
        unblock(move || gate.wait()).detach();
    }
    let (report, ran) = mpsc::channel();
    drop(unblock(move || report.send(())));
    gate.wait();
    assert_eq!(ran.recv(), Err(mpsc::RecvError));
}

on_both_drivers!(a_ring_stops_without_waiting_for_a_call);
fn a_ring_stops_without_waiting_for_a_call(driver: Driver) {
    let (release, gate) = mpsc::channel();
    let call = ring(driver).block_on(async { Some(unblock(move || gate.recv().unwrap())) });
    release.send(7).unwrap();
    assert_eq!(wait(call.unwrap()), Ok(7));
}
