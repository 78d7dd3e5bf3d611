//! Carries one result to whoever waits for it, on any thread and any executor.
//!
//! Either side learns when the other is gone. Wakers and values are used only after the lock is released.

use super::sync::{Arc, Mutex, MutexGuard};
use crate::contain_panic;
use std::sync::PoisonError;
use std::task::{Context, Poll, Waker};

pub(crate) struct Sender<T>(Option<Arc<Mutex<State<T>>>>);

pub(crate) struct Receiver<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    value: Option<T>,
    /// The sender has sent, or never will.
    finished: bool,
    /// The receiver is gone and wants the work stopped.
    cancelled: bool,
    detached: bool,
    receiver: Option<Waker>,
    sender: Option<Waker>,
}

pub(crate) fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let state = State { value: None, finished: false, cancelled: false, detached: false, receiver: None, sender: None };
    let shared = Arc::new(Mutex::new(state));
    (Sender(Some(Arc::clone(&shared))), Receiver(shared))
}

impl<T> Sender<T> {
    pub(crate) fn send(self, value: T) {
        wake(self.deposit(value));
    }

    /// Sends, and leaves it to the caller to wake the receiver.
    pub(crate) fn deposit(mut self, value: T) -> Option<Waker> {
        self.finish(Some(value))
    }

    /// Whether the work should stop. If not, `waker` is woken when it should.
    pub(crate) fn is_cancelled(&self, waker: &Waker) -> bool {
        let mut state = lock(self.0.as_ref().expect("taken only when the sender is consumed"));
        let previous = remember(&mut state.sender, waker);
        let cancelled = state.cancelled;
        drop((state, previous));
        cancelled
    }

    fn finish(&mut self, value: Option<T>) -> Option<Waker> {
        let shared = self.0.take()?;
        let mut state = lock(&shared);
        state.value = value;
        state.finished = true;
        let (receiver, own) = (state.receiver.take(), state.sender.take());
        drop((state, own));
        receiver
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        wake(self.finish(None));
    }
}

impl<T> Receiver<T> {
    /// Gives the value, or `None` if the sender was dropped without one.
    pub(crate) fn poll(&self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let mut state = lock(&self.0);
        if state.finished {
            return Poll::Ready(state.value.take());
        }
        let previous = remember(&mut state.receiver, cx.waker());
        drop((state, previous));
        Poll::Pending
    }

    /// Lets the work go on after the receiver is dropped.
    pub(crate) fn detach(&self) {
        lock(&self.0).detached = true;
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0);
        state.cancelled = !state.detached;
        let sender = if state.cancelled { state.sender.take() } else { None };
        let own = state.receiver.take();
        drop((state, own));
        if let Some(sender) = sender {
            sender.wake();
        }
    }
}

/// A sender can be dropped by a panic, when a second one from the receiver's waker would abort the process.
fn wake(receiver: Option<Waker>) {
    if let Some(waker) = receiver {
        contain_panic(|| waker.wake());
    }
}

fn lock<T>(shared: &Mutex<State<T>>) -> MutexGuard<'_, State<T>> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remember(slot: &mut Option<Waker>, waker: &Waker) -> Option<Waker> {
    if slot.as_ref().is_some_and(|known| known.will_wake(waker)) { None } else { slot.replace(waker.clone()) }
}
