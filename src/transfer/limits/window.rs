//! How many requests may be under way. The window halves when the server throttles, and grows back with success.
//!
//! Requests queue in order, and a transfer queues one part at a time, so a small request waits behind at most one
//! part of each large one.

use super::Counted;
use crate::transport::Passage;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// With no throttling for this long, the window grows fast again.
const CALM_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Window {
    free: Semaphore,
    full_size: usize,
    /// Lets requests skip the lock while the window is at its full size.
    narrowed: AtomicBool,
    state: Mutex<State>,
    waiting: AtomicUsize,
}

struct State {
    size: usize,
    /// Lanes in use that go away when they are given up.
    surplus: usize,
    successes: usize,
    halved_at: Option<Instant>,
}

/// The right to have one request under way.
pub(crate) struct Lane {
    window: Arc<Window>,
    /// The path that a part was launched for, until its first attempt takes it.
    pub(crate) passage: Option<Box<Passage>>,
}

impl Window {
    pub(crate) fn new(size: usize) -> Arc<Window> {
        Arc::new(Window {
            free: Semaphore::new(size),
            full_size: size,
            narrowed: AtomicBool::new(false),
            state: Mutex::new(State { size, surplus: 0, successes: 0, halved_at: None }),
            waiting: AtomicUsize::new(0),
        })
    }

    pub(crate) fn try_enter(self: &Arc<Window>) -> Option<Lane> {
        self.free.try_acquire().ok()?.forget();
        Some(Lane { window: Arc::clone(self), passage: None })
    }

    pub(crate) async fn enter(self: &Arc<Window>) -> Lane {
        let _waiting = Counted::new(&self.waiting);
        self.free.acquire().await.expect("the window is never closed").forget();
        Lane { window: Arc::clone(self), passage: None }
    }

    /// A request sent at `sent_at` was throttled. Those sent before the last halving say nothing new.
    pub(crate) fn throttled(&self, sent_at: Instant) {
        let mut state = self.lock();
        if state.halved_at.is_some_and(|time| sent_at < time) {
            return;
        }
        self.narrowed.store(true, Ordering::Relaxed);
        let removed = state.size / 2;
        state.size -= removed;
        state.surplus += removed - self.free.forget_permits(removed);
        (state.successes, state.halved_at) = (0, Some(Instant::now()));
    }

    pub(crate) fn succeeded(&self) {
        if !self.narrowed.load(Ordering::Relaxed) {
            return;
        }
        let mut state = self.lock();
        state.successes += 1;
        let calm = state.halved_at.is_none_or(|time| time.elapsed() > CALM_AFTER);
        if state.size < self.full_size && (calm || state.successes >= state.size) {
            (state.size, state.successes) = (state.size + 1, 0);
            self.release(&mut state);
        }
        self.narrowed.store(state.size < self.full_size, Ordering::Relaxed);
    }

    pub(crate) fn full_size(&self) -> usize {
        self.full_size
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    /// The present size, the requests under way, and those that wait.
    pub(crate) fn gauges(&self) -> (usize, usize, usize) {
        let state = self.lock();
        let in_use = (state.size + state.surplus).saturating_sub(self.free.available_permits());
        (state.size, in_use, self.waiting.load(Ordering::Relaxed))
    }

    fn release(&self, state: &mut State) {
        match state.surplus {
            0 => self.free.add_permits(1),
            _ => state.surplus -= 1,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        match self.window.narrowed.load(Ordering::Relaxed) {
            true => self.window.release(&mut self.window.lock()),
            false => self.window.free.add_permits(1),
        }
    }
}
