//! `objring._native`, on which the Python package is built.
//!
//! An [`Engine`](calls::Engine) turns Python's arguments into a [`Call`](running::Call): a future of the Rust client
//! that has not begun. `Client` waits for it on its own thread, and `AsyncClient` submits it to its loop's queue. Either
//! way only Python's threads poll it, and rings never touch Python: they get bare addresses, as [`memory`] lends them.

mod calls;
mod data;
mod exit;
mod failure;
mod memory;
mod process_local;
mod results;
mod running;
mod server;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::calls::{Engine, Model, OpenObject, Rounds, Upload};
    #[pymodule_export]
    use super::data::Data;
    #[pymodule_export]
    use super::running::{Call, Queue, Stream};
    #[pymodule_export]
    use super::server::{Fault, LoggedRequest, Server};

    #[pymodule_export]
    const VERSION: &str = objring::VERSION;

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::exit::install_handler(module.py())
    }
}

/// No Python code may run under one of these locks, since it could hand the GIL to a thread that then waits here.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
