//! What every exported function does at its edge: it checks pointers, and turns failures and panics into a status.

mod failure;
mod pointers;
mod sized;

pub(crate) use failure::{Failure, Result, guard, last_message};
pub(crate) use pointers::{Handle, Span, array, create, handle, optional_text, output, text};
pub(crate) use sized::{Growable, Record, read_array, set_fields};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported where it happened, and must not fail every later call.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
