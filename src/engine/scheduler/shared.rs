//! The scheduler as all threads see it: one lock, under which no waker runs.

use super::state::State;
use super::sync::{Mutex, MutexGuard};
use objring_runtime::{Process, contain_panic};
use std::future::poll_fn;
use std::sync::{Arc, PoisonError};

pub(crate) struct Scheduler {
    state: Mutex<State>,
    sockets: usize,
    memory_limit: u64,
    process: Process,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Gauges {
    pub(crate) requests_active: usize,
    pub(crate) requests_suspended: usize,
    pub(crate) requests_waiting: usize,
    pub(crate) memory_used: u64,
    pub(crate) memory_parked: u64,
    pub(crate) memory_peak: u64,
    pub(crate) memory_waiting: usize,
}

/// A place among the waiters. Dropping it gives that up, with whatever was granted and not collected.
pub(super) struct Ticket<'a> {
    scheduler: &'a Scheduler,
    number: usize,
}

impl Scheduler {
    pub(crate) fn new(sockets: usize, memory_limit: u64) -> Arc<Scheduler> {
        let state = Mutex::new(State::new(sockets, memory_limit));
        Arc::new(Scheduler { state, sockets, memory_limit, process: Process::current() })
    }

    /// The most requests that can be under way.
    pub(crate) fn sockets(&self) -> usize {
        self.sockets
    }

    pub(crate) fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    pub(crate) fn gauges(&self) -> Gauges {
        let state = self.lock();
        let ((memory_used, memory_parked), requests) = (state.memory.gauges(), &state.requests);
        Gauges {
            requests_active: requests.sockets.used - requests.suspended,
            requests_suspended: requests.suspended,
            requests_waiting: requests.waiting,
            memory_used,
            memory_parked,
            memory_peak: state.memory.peak,
            memory_waiting: state.memory_queue.len(),
        }
    }

    /// To be called about once a second.
    pub(crate) fn tick(&self) {
        self.update(|state| {
            state.memory.tick();
            state.memory_changed = true;
        });
    }

    /// Changes the state, and then serves the waiters.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let output = change(&mut state);
        state.dispatch();
        let woken = std::mem::take(&mut state.woken);
        drop(state);
        woken.into_iter().for_each(|waker| contain_panic(|| waker.wake()));
        output
    }

    /// For destructors. In a forked child, a thread that is not there may hold the lock.
    pub(super) fn give_back(&self, change: impl FnOnce(&mut State)) {
        if !self.process.has_forked() {
            self.update(change);
        }
    }

    /// For a change that can serve no waiter.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ticket(&self, number: usize) -> Ticket<'_> {
        Ticket { scheduler: self, number }
    }
}

#[cfg(test)]
impl Scheduler {
    pub(crate) fn is_at_rest(&self) -> bool {
        self.lock().is_at_rest()
    }

    pub(crate) fn is_within_the_limit(&self) -> bool {
        self.lock().memory.is_within_the_limit()
    }
}

impl Ticket<'_> {
    /// From its end, what was granted is the caller's to give back.
    pub(super) async fn answer(self) -> bool {
        let answer = poll_fn(|cx| {
            let mut state = self.scheduler.lock();
            let (answer, replaced) = state.poll(self.number, cx.waker());
            if answer.is_ready() {
                state.forget(self.number, true);
            }
            drop((state, replaced));
            answer
        })
        .await;
        std::mem::forget(self);
        answer
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut waker = None;
        self.scheduler.give_back(|state| waker = state.forget(self.number, false));
    }
}
