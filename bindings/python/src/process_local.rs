//! What a forked child inherits, it must neither use nor drop: a thread that it lacks may hold any lock.

use crate::failure::ForkedError;
use objring::runtime::Process;
use pyo3::PyResult;

/// A value that only the process which made it can reach.
pub struct ProcessLocal<T> {
    /// Taken only by drop.
    value: Option<T>,
    process: Process,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> ProcessLocal<T> {
        ProcessLocal { value: Some(value), process: Process::current() }
    }

    pub fn is_inherited(&self) -> bool {
        self.process.has_forked()
    }

    /// `None` in a child.
    pub fn own(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited())
    }

    pub fn get(&self) -> PyResult<&T> {
        self.own().ok_or_else(forked)
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

pub fn forked() -> pyo3::PyErr {
    ForkedError::new_err("this was begun before a fork, and belongs to the parent process")
}
