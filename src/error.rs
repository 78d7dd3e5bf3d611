//! The one error type of every call.

#[path = "printable.rs"]
mod printable;

use crate::Location;
use objring_runtime::TaskError;
use objring_runtime::gpu::GpuError;
use printable::is_printable;
use std::sync::Arc;
use std::{fmt, io};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, and where. It displays as one line.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    transient: bool,
    operation: Option<&'static str>,
    location: Option<Location>,
    status: Option<u16>,
    code: Option<String>,
    request_id: Option<String>,
    attempts: u32,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The kinds of failure, sorted by what a caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such key, bucket, version or upload.
    NotFound,
    /// The server refused the credentials, the signature or the access.
    AccessDenied,
    /// A condition did not hold. A conditional write that ends so has written nothing.
    PreconditionFailed,
    /// A conditional read found the object unchanged.
    NotModified,
    /// The range starts past the end of the object.
    InvalidRange,
    /// The call met another one, or the bucket exists already.
    Conflict,
    /// The server kept asking for fewer requests.
    Throttled,
    /// Any other error that the server answered with. See [`Error::code`].
    Service,
    /// The object, or the file being uploaded, was replaced during the transfer.
    ObjectChanged,
    /// The bytes do not match their checksum.
    ChecksumMismatch,
    /// A write may or may not have been applied: its reply was lost.
    OutcomeUnknown,
    /// The name did not resolve, or no address accepted a connection.
    Connect,
    /// The TLS handshake or a record failed.
    Tls,
    /// The proxy refused.
    Proxy,
    /// The connection ended before the reply was complete.
    Disconnected,
    /// A deadline passed: for connecting, for silence or for the whole call.
    TimedOut,
    /// The reply broke the rules of HTTP or S3, or was not what was asked for.
    Protocol,
    /// RDMA failed, or was demanded where it cannot be had.
    Rdma,
    /// A GPU failed or is stuck, or its bytes needed staging where that is forbidden. See [`Error::gpu_code`].
    Gpu,
    /// An argument or a setting is wrong.
    InvalidInput,
    /// A documented limit would be passed.
    LimitExceeded,
    /// Unread results and idle writers have held the memory that the call needs for a stall timeout, and at least 3 s.
    MemoryFull,
    /// The bytes asked for do not fit the buffer.
    BufferTooSmall,
    /// A model's header or index breaks the rules of its format.
    InvalidModel,
    /// No credentials could be had.
    Credentials,
    /// A local file or system call failed.
    Io,
    /// The ring thread that had the call panicked or stopped.
    Stopped,
    /// The client was made before a fork, and this is the child.
    Forked,
    /// The server lacks the call, would ignore a condition of the write, or would take the key for another. Nothing
    /// was changed.
    Unsupported,
    /// The call's [`Control`](crate::Control) was cancelled, or its client was closed.
    Cancelled,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The object or bucket that the call was for.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// The S3 error code, such as `NoSuchKey`. Replies to HEAD carry none.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The server's id for the request that failed.
    pub fn request_id(&self) -> Option<&str> {
        self.0.request_id.as_deref()
    }

    /// The GPU vendor's own code, a `CUresult` or a `hipError_t`, if its library gave one.
    pub fn gpu_code(&self) -> Option<i32> {
        self.0.cause.as_deref()?.downcast_ref::<GpuError>()?.code()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details {
            kind,
            message: message.into(),
            transient: false,
            operation: None,
            location: None,
            status: None,
            code: None,
            request_id: None,
            attempts: 0,
            cause: None,
        }))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::LimitExceeded, message)
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Protocol, message)
    }

    pub(crate) fn caused(kind: ErrorKind, what: impl fmt::Display, cause: impl Into<BoxError>) -> Error {
        let cause: BoxError = cause.into();
        let mut error = Error::new(kind, format!("{what}: {cause}"));
        error.0.cause = Some(cause.into());
        error
    }

    /// Marks a failure that another attempt may not meet.
    pub(crate) fn transient(mut self) -> Error {
        self.0.transient = true;
        self
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.0.transient
    }

    pub(crate) fn answered(mut self, status: u16, code: Option<String>, request_id: Option<String>) -> Error {
        (self.0.status, self.0.code, self.0.request_id) = (Some(status), code, request_id);
        self
    }

    pub(crate) fn after_attempts(mut self, attempts: u32) -> Error {
        self.0.attempts = attempts;
        self
    }

    /// Gives the failure another meaning, and keeps what the server said.
    pub(crate) fn meaning(mut self, kind: ErrorKind, explanation: &str) -> Error {
        self.0.message = format!("{explanation}: {}", self.0.message);
        (self.0.kind, self.0.transient) = (kind, false);
        self
    }

    /// Adds what followed from the failure.
    pub(crate) fn and(mut self, consequence: &str) -> Error {
        self.0.message = format!("{}; {consequence}", self.0.message);
        self
    }

    /// The same failure, for another key of a batch.
    pub(crate) fn moved_to(mut self, location: &Location) -> Error {
        self.0.location = Some(location.clone());
        self
    }

    /// Names the call, unless a step nearer the cause has done so.
    pub(crate) fn during(mut self, operation: &'static str, location: &Location) -> Error {
        if self.0.operation.is_none() {
            (self.0.operation, self.0.location) = (Some(operation), Some(location.clone()));
        }
        self
    }
}

/// Any error, as a credential provider may return it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = &self.0;
        let call = details.operation.zip(details.location.as_ref());
        let mut line = call.map(|(operation, location)| format!("{operation} {location}: ")).unwrap_or_default();
        line += &details.message;
        let notes: Vec<String> = [
            details.status.map(|status| format!("HTTP {status}")),
            details.request_id.as_ref().map(|id| format!("request id {id}")),
            (details.attempts > 1).then(|| format!("{} attempts", details.attempts)),
        ]
        .into_iter()
        .flatten()
        .collect();
        if !notes.is_empty() {
            line += &format!(" ({})", notes.join(", "));
        }
        // Keys and servers' messages may hold line breaks and terminal escapes.
        line.chars()
            .try_for_each(|c| if is_printable(c) { write!(f, "{c}") } else { write!(f, "{}", c.escape_default()) })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<TaskError> for Error {
    fn from(error: TaskError) -> Error {
        Error::new(if error == TaskError::Forked { ErrorKind::Forked } else { ErrorKind::Stopped }, error.to_string())
    }
}

impl From<GpuError> for Error {
    fn from(cause: GpuError) -> Error {
        let mut error = Error::new(ErrorKind::Gpu, cause.to_string());
        error.0.cause = Some(Arc::new(cause));
        error
    }
}

/// Keeps the error inside, for [`io::Error::downcast`].
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        let kind = match error.kind() {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::AccessDenied => io::ErrorKind::PermissionDenied,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::ChecksumMismatch | ErrorKind::Protocol | ErrorKind::InvalidModel => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}
