//! Waits for a future without the GIL, and stays open to Ctrl-C.

use crate::process_local::forked;
use futures_util::future::AbortHandle;
use objring::runtime::Process;
use pyo3::prelude::*;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(50);

struct Unpark(Thread);

/// Calls `tick` now and then. If that raises, this aborts the future, sees it to its end, and then raises the same.
pub fn wait<F>(py: Python<'_>, future: F, abort: &AbortHandle, tick: impl Fn() -> PyResult<()>) -> PyResult<F::Output>
where
    F: Future<Output: Send> + Send,
{
    let (process, waker) = (Process::current(), waker());
    let (mut future, mut interruption) = (Box::pin(future), None);
    loop {
        if let Some(output) = py.detach(|| poll_for_a_tick(future.as_mut(), &waker)) {
            return interruption.map_or(Ok(output), Err);
        }
        if interruption.is_none() {
            interruption = tick().inspect_err(|_| abort.abort()).err();
        }
        // A signal's handler may have forked.
        if process.has_forked() {
            std::mem::forget(future);
            return Err(interruption.unwrap_or_else(forked));
        }
    }
}

/// Waits with no regard for Python.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, waker) = (pin!(future), waker());
    loop {
        if let Some(output) = poll_for_a_tick(future.as_mut(), &waker) {
            return output;
        }
    }
}

fn waker() -> Waker {
    Waker::from(Arc::new(Unpark(thread::current())))
}

fn poll_for_a_tick<F: Future>(mut future: Pin<&mut F>, waker: &Waker) -> Option<F::Output> {
    let deadline = Instant::now() + TICK;
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(waker)) {
            return Some(output);
        }
        thread::park_timeout(deadline.checked_duration_since(Instant::now())?);
    }
}

impl Wake for Unpark {
    fn wake(self: Arc<Unpark>) {
        self.0.unpark();
    }
}
