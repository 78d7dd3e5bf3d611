//! The calls of one event loop, which hears of them through one descriptor.

use super::call::{Call, Ended};
use crate::failure::{LimitExceededError, Result};
use crate::lock;
use crate::process_local::ProcessLocal;
use futures_util::future::AbortHandle;
use objring::CompletionQueue;
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit, intern};
use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const CALLS_MAX: usize = 1 << 20;
/// The loop's other work gets its turn after this many.
const COMPLETIONS_PER_TURN: usize = 1024;

/// Runs calls, and gives each one's outcome to an asyncio future.
#[pyclass(frozen, module = "objring._native")]
pub struct Queue(ProcessLocal<State>);

struct State {
    completions: CompletionQueue<Ended>,
    pending: Mutex<HashMap<u64, Pending>>,
    next_tag: AtomicU64,
}

struct Pending {
    abort: AbortHandle,
    waiter: Option<Py<PyAny>>,
}

#[pymethods]
impl Queue {
    #[new]
    fn new() -> Result<Queue> {
        let completions = CompletionQueue::new(CALLS_MAX)?;
        Ok(Queue(ProcessLocal::new(State { completions, pending: Mutex::default(), next_tag: AtomicU64::new(0) })))
    }

    /// It is readable when `turn` has work to do.
    fn fileno(&self) -> PyResult<RawFd> {
        Ok(self.0.get()?.completions.as_fd().as_raw_fd())
    }

    /// Begins the call, and gives its tag.
    fn submit(&self, call: &Call, waiter: Py<PyAny>) -> PyResult<u64> {
        let (state, (abort, running)) = (self.0.get()?, call.begin()?);
        let tag = state.next_tag.fetch_add(1, Relaxed);
        if state.completions.submit(tag, running).is_err() {
            return Err(LimitExceededError::new_err(format!("one event loop is limited to {CALLS_MAX} calls at once")));
        }
        lock(&state.pending).insert(tag, Pending { abort, waiter: Some(waiter) });
        Ok(tag)
    }

    /// Cancels the call, unless it has ended. Then `waiter` is to hear when it has let go of its memory.
    fn cancel(&self, tag: u64, mut waiter: Option<Py<PyAny>>) -> bool {
        let Some(state) = self.0.own() else { return false };
        let mut pending = lock(&state.pending);
        let Some(call) = pending.get_mut(&tag) else { return false };
        call.abort.abort();
        std::mem::swap(&mut call.waiter, &mut waiter);
        true
    }

    /// Polls the calls that were woken, and settles the futures of those that have ended.
    fn turn(&self, py: Python<'_>) -> PyResult<()> {
        let (state, mut outcome) = (self.0.get()?, Ok(()));
        for completion in state.completions.reap(COMPLETIONS_PER_TURN, Some(Duration::ZERO)) {
            let call = lock(&state.pending).remove(&completion.tag);
            if let Some(Pending { abort, waiter: Some(waiter) }) = call {
                let result = completion.output.into_python(py);
                // Ctrl-C can strike within the loop's own code. The other waiters must hear all the same.
                outcome = outcome.and(settle(waiter.bind(py), if abort.is_aborted() { Ok(py.None()) } else { result }));
            }
        }
        outcome
    }

    /// The futures of a loop that was closed too soon lead back here.
    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        let state = self.0.own();
        let pending = state.and_then(|state| state.pending.try_lock().ok());
        pending.iter().flat_map(|pending| pending.values()).try_for_each(|call| visit.call(&call.waiter))
    }
}

fn settle(waiter: &Bound<'_, PyAny>, result: PyResult<Py<PyAny>>) -> PyResult<()> {
    let py = waiter.py();
    if waiter.call_method0(intern!(py, "done"))?.is_truthy()? {
        return Ok(());
    }
    match result {
        Ok(value) => waiter.call_method1(intern!(py, "set_result"), (value,)).map(drop),
        Err(error) => waiter.call_method1(intern!(py, "set_exception"), (error.into_value(py),)).map(drop),
    }
}
