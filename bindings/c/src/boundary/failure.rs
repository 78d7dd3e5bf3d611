//! A function's failure: the status is returned, and the message is kept for the calling thread.

use crate::status::Status::{self, *};
use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    pub(crate) status: Status,
    pub(crate) message: String,
}

thread_local!(static LAST_MESSAGE: RefCell<CString> = RefCell::default());

/// Runs the body of an exported function.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> Status {
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return OBJRING_OK,
        Ok(Err(failure)) => failure,
        Err(_) => Failure::new(OBJRING_ERROR_INTERNAL, "objring panicked, and wrote the reason to standard error"),
    };
    let message = CString::new(failure.message.replace('\0', "\\0")).unwrap_or_default();
    // An exit handler runs after its thread's locals are gone.
    let _ = LAST_MESSAGE.try_with(|last| last.replace(message));
    failure.status
}

pub(crate) fn last_message() -> *const c_char {
    LAST_MESSAGE.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"no message is kept while a thread exits".as_ptr())
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Failure {
        Failure { status, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Failure {
        Failure::new(OBJRING_ERROR_INVALID_ARGUMENT, message)
    }

    pub(crate) fn null(name: &str) -> Failure {
        Failure::invalid(format!("{name} is null"))
    }
}

impl From<objring::Error> for Failure {
    fn from(error: objring::Error) -> Failure {
        Failure::new(error.kind().into(), error.to_string())
    }
}

impl From<objring::GpuError> for Failure {
    fn from(error: objring::GpuError) -> Failure {
        objring::Error::from(error).into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::new(OBJRING_ERROR_SYSTEM, error.to_string())
    }
}
