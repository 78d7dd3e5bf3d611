//! At the exit, cancels every call and lets uploads be aborted.
//!
//! That comes after the interpreter has ended. So exit handlers can use a client, and no daemon thread sees an error.

use crate::lock;
use crate::process_local::ProcessLocal;
use crate::running::block_on;
use futures_util::FutureExt;
use futures_util::future::join_all;
use objring::Client;
use pyo3::exceptions::PyRuntimeError;
use pyo3::{PyResult, Python, ffi};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(5);

/// A client stays while Python has it, and after that while it is cleaning up.
static CLIENTS: Mutex<Vec<(ProcessLocal<Client>, Weak<()>)>> = Mutex::new(Vec::new());

/// Says that Python has a client.
pub struct Enrolment(Option<Arc<()>>);

pub fn install_handler(_attached: Python<'_>) -> PyResult<()> {
    // SAFETY: this thread is attached, and the handler uses nothing of Python's.
    match unsafe { ffi::Py_AtExit(Some(close_all)) } {
        0 => Ok(()),
        _ => Err(PyRuntimeError::new_err("the interpreter has no room for objring's exit handler")),
    }
}

impl Enrolment {
    pub fn new(client: &Client) -> Enrolment {
        let held = Arc::new(());
        lock(&CLIENTS).push((ProcessLocal::new(client.clone()), Arc::downgrade(&held)));
        Enrolment(Some(held))
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.0 = None;
        let is_done = |(client, held): &mut (ProcessLocal<Client>, Weak<()>)| {
            client.own().is_none_or(|client| held.strong_count() == 0 && client.idle().now_or_never().is_some())
        };
        // They are dropped outside the lock, since that joins their rings.
        let done: Vec<_> = lock(&CLIENTS).extract_if(.., is_done).collect();
        drop(done);
    }
}

extern "C" fn close_all() {
    let Ok(clients) = CLIENTS.try_lock() else { return };
    let own = clients.iter().filter_map(|(client, _)| client.own());
    block_on(join_all(own.map(|client| client.close(PATIENCE))));
}
