//! Our errors as object_store's.

use crate::{BoxError, Error, ErrorKind};
use object_store::Error as StoreError;

pub(super) fn generic(source: impl Into<BoxError>) -> StoreError {
    StoreError::Generic { store: "objring", source: source.into() }
}

pub(super) fn not_supported(message: String) -> StoreError {
    StoreError::NotSupported { source: message.into() }
}

/// A 409 stays generic: it means that a write met another, and not that the object exists.
pub(super) fn convert(error: Error) -> StoreError {
    let (kind, status, path, source) = (error.kind(), error.status(), path_of(&error), Box::new(error));
    match kind {
        ErrorKind::NotFound => StoreError::NotFound { path, source },
        ErrorKind::PreconditionFailed => StoreError::Precondition { path, source },
        ErrorKind::NotModified => StoreError::NotModified { path, source },
        ErrorKind::Unsupported => StoreError::NotSupported { source },
        ErrorKind::AccessDenied if status != Some(401) => StoreError::PermissionDenied { path, source },
        ErrorKind::AccessDenied | ErrorKind::Credentials => StoreError::Unauthenticated { path, source },
        _ => generic(source as BoxError),
    }
}

/// For a write that wanted there to be no object.
pub(super) fn of_creating(error: Error) -> StoreError {
    match error.kind() {
        ErrorKind::PreconditionFailed | ErrorKind::NotModified => {
            StoreError::AlreadyExists { path: path_of(&error), source: Box::new(error) }
        }
        _ => convert(error),
    }
}

/// For a write that named an ETag. S3 answers 404 if the object is gone, where the trait wants a failed condition.
pub(super) fn of_updating(error: Error) -> StoreError {
    match error.kind() {
        ErrorKind::NotFound if matches!(error.code(), None | Some("NoSuchKey")) => {
            StoreError::Precondition { path: path_of(&error), source: Box::new(error) }
        }
        _ => convert(error),
    }
}

fn path_of(error: &Error) -> String {
    error.location().map(|location| location.key().to_owned()).unwrap_or_default()
}
