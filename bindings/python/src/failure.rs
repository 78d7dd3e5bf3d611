//! The engine's errors, as the classes of `objring._errors`.

use objring::{Error, ErrorKind, GpuError};
use pyo3::import_exception;
use pyo3::prelude::*;
use std::{io, iter};

import_exception!(objring._errors, BufferTooSmallError);
import_exception!(objring._errors, ClosedError);
import_exception!(objring._errors, ForkedError);
import_exception!(objring._errors, InvalidInputError);
import_exception!(objring._errors, InvalidTypeError);
import_exception!(objring._errors, LimitExceededError);
import_exception!(objring._errors, ObjectChangedError);

pub type Result<T> = std::result::Result<T, Failure>;

/// Why a call failed. Making one needs no GIL.
pub enum Failure {
    Engine(Error),
    /// The condition that failed was that there be no object.
    Exists(Error),
    Python(PyErr),
}

impl Failure {
    /// The failure of a write, which `creates` if it was to replace no object.
    pub fn of_write(error: Error, creates: bool) -> Failure {
        if creates && error.kind() == ErrorKind::PreconditionFailed { Failure::Exists(error) } else { error.into() }
    }

    /// Whether the engine may have given memory up to a device or a ring that will never let go of it.
    pub fn may_keep_memory(&self) -> bool {
        use ErrorKind::{Forked, Gpu, Rdma, Stopped};
        matches!(self, Failure::Engine(error) if matches!(error.kind(), Gpu | Rdma | Stopped | Forked))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Engine(error)
    }
}

impl From<GpuError> for Failure {
    fn from(error: GpuError) -> Failure {
        Failure::Engine(error.into())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        error.downcast().map_or_else(|other| Failure::Python(other.into()), Failure::Engine)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<pyo3::CastError<'_, '_>> for Failure {
    fn from(error: pyo3::CastError<'_, '_>) -> Failure {
        Failure::Python(error.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        let (class, error) = match failure {
            Failure::Python(error) => return error,
            Failure::Exists(error) => ("AlreadyExistsError", error),
            Failure::Engine(error) => (class_of(&error), error),
        };
        Python::attach(|py| instance(py, class, &error).map_or_else(|other| other, PyErr::from_value))
    }
}

fn instance<'py>(py: Python<'py>, class: &str, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let instance = py.import("objring._errors")?.getattr(class)?.call1((error.to_string(),))?;
    instance.setattr("url", error.location().map(ToString::to_string))?;
    instance.setattr("status", error.status())?;
    instance.setattr("code", error.code())?;
    instance.setattr("request_id", error.request_id())?;
    if let Some(errno) = local_cause(error).and_then(io::Error::raw_os_error).filter(|_| class.starts_with("Local")) {
        instance.setattr("errno", errno)?;
    }
    Ok(instance)
}

fn class_of(error: &Error) -> &'static str {
    use ErrorKind::*;
    match error.kind() {
        NotFound => "NotFoundError",
        AccessDenied => "PermissionDeniedError",
        Credentials => "CredentialsError",
        PreconditionFailed => "PreconditionError",
        NotModified => "NotModifiedError",
        InvalidRange => "InvalidRangeError",
        Conflict if error.code().is_some_and(|code| code.starts_with("BucketAlready")) => "AlreadyExistsError",
        Conflict => "ConflictError",
        Throttled => "ThrottledError",
        Service | Protocol => "ServiceError",
        ObjectChanged => "ObjectChangedError",
        ChecksumMismatch => "ChecksumMismatchError",
        OutcomeUnknown => "OutcomeUnknownError",
        Connect | Tls | Proxy | Disconnected | Rdma => "NetworkError",
        TimedOut => "TimedOutError",
        Gpu => "GpuError",
        InvalidInput => "InvalidInputError",
        LimitExceeded => "LimitExceededError",
        MemoryFull => "MemoryFullError",
        BufferTooSmall => "BufferTooSmallError",
        InvalidModel => "InvalidModelError",
        Io => match local_cause(error).map(io::Error::kind) {
            Some(io::ErrorKind::NotFound) => "LocalNotFoundError",
            Some(io::ErrorKind::PermissionDenied) => "LocalPermissionError",
            _ => "LocalError",
        },
        Forked => "ForkedError",
        Unsupported => "NotSupportedError",
        Cancelled => "ClosedError",
        _ => "Error",
    }
}

fn local_cause(error: &Error) -> Option<&io::Error> {
    iter::successors(std::error::Error::source(error), |cause| cause.source()).find_map(|cause| cause.downcast_ref())
}
