//! The requests of one queue, from their submission until they are reaped.
//!
//! Each has one [`Ticket`], which ends it whether it is used or dropped. So each gets exactly one completion.

use crate::boundary::{Failure, Result, lock};
use crate::call::Call;
use crate::completion::Outcome;
use crate::status::Status::{OBJRING_ERROR_CLOSED, OBJRING_ERROR_QUEUE_FULL};
use futures_util::task::AtomicWaker;
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Instant;

pub(super) struct Ledger {
    pub(super) capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
    /// One for each slot of `running`.
    cancels: Box<[Cancel]>,
}

#[derive(Default)]
struct Cancel {
    is_asked: AtomicBool,
    waker: AtomicWaker,
}

/// The duty to end one request.
pub(super) struct Ticket {
    ledger: Arc<Ledger>,
    has_ended: bool,
    slot: usize,
    tag: u64,
}

#[derive(Default)]
struct State {
    /// Their tags.
    running: Slab<u64>,
    ended: VecDeque<Outcome>,
    closed: bool,
    /// The fewest completions that a waiting thread wants. To wake it for fewer would cost two context switches.
    wanted: Option<usize>,
    /// Made when it is first asked for, so that other callers pay no system call for it.
    descriptor: Option<OwnedFd>,
    is_readable: bool,
}

impl Ledger {
    pub(super) fn new(capacity: usize) -> Arc<Ledger> {
        let cancels = (0..capacity).map(|_| Cancel::default()).collect();
        Arc::new(Ledger { capacity, state: Mutex::default(), changed: Condvar::new(), cancels })
    }

    /// Takes all of `calls`, or none.
    pub(super) fn admit(self: &Arc<Ledger>, calls: &[Call]) -> Result<Vec<Ticket>> {
        let mut state = lock(&self.state);
        if state.closed {
            return Err(closed());
        }
        let room = self.capacity - state.running.len() - state.ended.len();
        if calls.len() > room {
            let message = format!("the queue has room for {room} requests, not {}: reap some first", calls.len());
            return Err(Failure::new(OBJRING_ERROR_QUEUE_FULL, message));
        }
        let admit = |call: &Call| {
            let slot = state.running.insert(call.tag);
            self.cancels[slot].is_asked.store(false, SeqCst);
            Ticket { ledger: Arc::clone(self), has_ended: false, slot, tag: call.tag }
        };
        Ok(calls.iter().map(admit).collect())
    }

    /// Waits for `least` outcomes or the deadline, and hands up to `most` to `take`, which must be quick.
    pub(super) fn reap(
        &self,
        least: usize,
        most: usize,
        deadline: Option<Instant>,
        take: impl FnMut(Outcome),
    ) -> Result {
        let mut state = lock(&self.state);
        while !state.has(least) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_some_and(|left| left.is_zero()) {
                break;
            }
            state.wanted = Some(state.wanted.map_or(least, |wanted| wanted.min(least)));
            state = match left {
                Some(left) => self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0,
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
        }
        if state.is_finished() {
            return Err(closed());
        }
        let count = most.min(state.ended.len());
        state.ended.drain(..count).for_each(take);
        state.update_descriptor();
        Ok(())
    }

    /// Whether any request that is running has this tag.
    pub(super) fn cancel(&self, tag: u64) -> bool {
        let state = lock(&self.state);
        let tagged = state.running.iter().filter(|&(_, &found)| found == tag);
        tagged.map(|(slot, _)| self.cancels[slot].ask()).count() > 0
    }

    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        state.closed = true;
        state.running.iter().for_each(|(slot, _)| self.cancels[slot].ask());
        self.announce(state);
    }

    pub(super) fn descriptor(&self) -> io::Result<RawFd> {
        let mut state = lock(&self.state);
        let descriptor = match state.descriptor.take() {
            Some(descriptor) => descriptor,
            None => eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        };
        let raw = state.descriptor.insert(descriptor).as_raw_fd();
        state.update_descriptor();
        Ok(raw)
    }

    fn announce(&self, mut state: MutexGuard<'_, State>) {
        state.update_descriptor();
        if state.wanted.is_some_and(|wanted| state.has(wanted)) {
            // Each thread that goes back to waiting says again what it wants.
            state.wanted = None;
            drop(state);
            self.changed.notify_all();
        }
    }
}

impl State {
    /// Whether a thread that wants `least` completions has them, or all that will come.
    fn has(&self, least: usize) -> bool {
        self.ended.len() >= least || (self.running.is_empty() && (self.closed || !self.ended.is_empty()))
    }

    fn is_finished(&self) -> bool {
        self.closed && self.running.is_empty() && self.ended.is_empty()
    }

    fn update_descriptor(&mut self) {
        let Some(descriptor) = self.descriptor.as_ref().filter(|_| self.has(1) != self.is_readable) else { return };
        // Neither can fail on a counter that is only ever 0 or 1.
        let _ = match self.is_readable {
            true => rustix::io::read(descriptor, &mut [0; 8]),
            false => rustix::io::write(descriptor, &1u64.to_ne_bytes()),
        };
        self.is_readable = !self.is_readable;
    }
}

impl Cancel {
    fn ask(&self) {
        self.is_asked.store(true, SeqCst);
        self.waker.wake();
    }
}

impl Ticket {
    pub(super) fn cancelled(&self) -> impl Future<Output = ()> + Unpin {
        let cancel = &self.ledger.cancels[self.slot];
        poll_fn(|cx| {
            cancel.waker.register(cx.waker());
            if cancel.is_asked.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    pub(super) fn end(&mut self, outcome: Outcome) {
        self.has_ended = true;
        self.ledger.cancels[self.slot].waker.take();
        let mut state = lock(&self.ledger.state);
        state.running.remove(self.slot);
        state.ended.push_back(outcome);
        self.ledger.announce(state);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end(Outcome::abandoned(self.tag));
        }
    }
}

fn closed() -> Failure {
    Failure::new(OBJRING_ERROR_CLOSED, "the queue is closed")
}
