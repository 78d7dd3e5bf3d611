//! Status codes, and the message that goes with the last one.

use crate::boundary::last_message;
use Status::*;
use objring::ErrorKind;
use std::ffi::{c_char, c_int};

/// How a function or a request ended. The numbers never change, and a later release may add more.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, reason = "they are C's names")]
pub enum Status {
    /// Success.
    OBJRING_OK = 0,
    /// A null pointer, a bad length, text that is not UTF-8, or another wrong argument or setting.
    OBJRING_ERROR_INVALID_ARGUMENT = 1,
    /// A documented limit would be passed.
    OBJRING_ERROR_LIMIT_EXCEEDED = 2,
    /// The queue has no room for these requests until completions are reaped.
    OBJRING_ERROR_QUEUE_FULL = 3,
    /// The queue is closed.
    OBJRING_ERROR_CLOSED = 4,
    /// The handle is in use.
    OBJRING_ERROR_BUSY = 5,
    /// The handle was made before a fork, and this is the child.
    OBJRING_ERROR_FORKED = 6,
    /// The library does not match the header that the program was built with.
    OBJRING_ERROR_VERSION = 7,
    /// A bug in objring.
    OBJRING_ERROR_INTERNAL = 8,
    /// The request was cancelled, its queue closed, or its client freed.
    OBJRING_ERROR_CANCELLED = 9,
    /// There is no such key, bucket, version or tag.
    OBJRING_ERROR_NOT_FOUND = 10,
    /// The server refused the credentials, the signature or the access.
    OBJRING_ERROR_ACCESS_DENIED = 11,
    /// A condition did not hold. A put that ends so has written nothing.
    OBJRING_ERROR_PRECONDITION_FAILED = 12,
    /// A conditional read found the object unchanged.
    OBJRING_ERROR_NOT_MODIFIED = 13,
    /// A range starts at or past the end of the object, or a slice runs past it.
    OBJRING_ERROR_INVALID_RANGE = 14,
    /// The bytes do not fit the memory.
    OBJRING_ERROR_BUFFER_TOO_SMALL = 15,
    /// The request met another one.
    OBJRING_ERROR_CONFLICT = 16,
    /// The server kept asking for fewer requests.
    OBJRING_ERROR_THROTTLED = 17,
    /// Any other error that the server answered with.
    OBJRING_ERROR_SERVICE = 18,
    /// The server lacks the call, or would ignore a condition. Nothing was changed.
    OBJRING_ERROR_UNSUPPORTED = 19,
    /// The object was replaced during the transfer.
    OBJRING_ERROR_OBJECT_CHANGED = 20,
    /// The bytes do not match their checksum.
    OBJRING_ERROR_CHECKSUM_MISMATCH = 21,
    /// A write may or may not have been applied: its reply was lost.
    OBJRING_ERROR_OUTCOME_UNKNOWN = 22,
    /// No credentials could be had.
    OBJRING_ERROR_CREDENTIALS = 23,
    /// The name did not resolve, or no address accepted a connection.
    OBJRING_ERROR_CONNECT = 24,
    /// The TLS handshake or a record failed.
    OBJRING_ERROR_TLS = 25,
    /// The proxy refused.
    OBJRING_ERROR_PROXY = 26,
    /// The connection ended before the reply was complete.
    OBJRING_ERROR_DISCONNECTED = 27,
    /// A deadline passed.
    OBJRING_ERROR_TIMED_OUT = 28,
    /// The reply broke the rules of HTTP or S3.
    OBJRING_ERROR_PROTOCOL = 29,
    /// RDMA failed, or was demanded where it cannot be had.
    OBJRING_ERROR_RDMA = 30,
    /// There is no such GPU, it failed or is stuck, or its bytes needed staging where that is forbidden.
    OBJRING_ERROR_GPU = 31,
    /// The client's memory limit stayed used up.
    OBJRING_ERROR_MEMORY_FULL = 32,
    /// A system call failed, as for want of memory, threads or descriptors.
    OBJRING_ERROR_SYSTEM = 33,
}

/// The name of a status, such as "OBJRING_ERROR_NOT_FOUND", or "unknown". The text is static.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub extern "C" fn objring_status_name(status: c_int) -> *const c_char {
    let name = match status {
        0 => c"OBJRING_OK",
        1 => c"OBJRING_ERROR_INVALID_ARGUMENT",
        2 => c"OBJRING_ERROR_LIMIT_EXCEEDED",
        3 => c"OBJRING_ERROR_QUEUE_FULL",
        4 => c"OBJRING_ERROR_CLOSED",
        5 => c"OBJRING_ERROR_BUSY",
        6 => c"OBJRING_ERROR_FORKED",
        7 => c"OBJRING_ERROR_VERSION",
        8 => c"OBJRING_ERROR_INTERNAL",
        9 => c"OBJRING_ERROR_CANCELLED",
        10 => c"OBJRING_ERROR_NOT_FOUND",
        11 => c"OBJRING_ERROR_ACCESS_DENIED",
        12 => c"OBJRING_ERROR_PRECONDITION_FAILED",
        13 => c"OBJRING_ERROR_NOT_MODIFIED",
        14 => c"OBJRING_ERROR_INVALID_RANGE",
        15 => c"OBJRING_ERROR_BUFFER_TOO_SMALL",
        16 => c"OBJRING_ERROR_CONFLICT",
        17 => c"OBJRING_ERROR_THROTTLED",
        18 => c"OBJRING_ERROR_SERVICE",
        19 => c"OBJRING_ERROR_UNSUPPORTED",
        20 => c"OBJRING_ERROR_OBJECT_CHANGED",
        21 => c"OBJRING_ERROR_CHECKSUM_MISMATCH",
        22 => c"OBJRING_ERROR_OUTCOME_UNKNOWN",
        23 => c"OBJRING_ERROR_CREDENTIALS",
        24 => c"OBJRING_ERROR_CONNECT",
        25 => c"OBJRING_ERROR_TLS",
        26 => c"OBJRING_ERROR_PROXY",
        27 => c"OBJRING_ERROR_DISCONNECTED",
        28 => c"OBJRING_ERROR_TIMED_OUT",
        29 => c"OBJRING_ERROR_PROTOCOL",
        30 => c"OBJRING_ERROR_RDMA",
        31 => c"OBJRING_ERROR_GPU",
        32 => c"OBJRING_ERROR_MEMORY_FULL",
        33 => c"OBJRING_ERROR_SYSTEM",
        _ => c"unknown",
    };
    name.as_ptr()
}

/// Why the last function that failed on this thread did so, in one line. The text lasts until the next one fails.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub extern "C" fn objring_last_error() -> *const c_char {
    last_message()
}

impl From<ErrorKind> for Status {
    fn from(kind: ErrorKind) -> Status {
        match kind {
            ErrorKind::InvalidInput => OBJRING_ERROR_INVALID_ARGUMENT,
            ErrorKind::LimitExceeded => OBJRING_ERROR_LIMIT_EXCEEDED,
            ErrorKind::Forked => OBJRING_ERROR_FORKED,
            ErrorKind::Cancelled => OBJRING_ERROR_CANCELLED,
            ErrorKind::NotFound => OBJRING_ERROR_NOT_FOUND,
            ErrorKind::AccessDenied => OBJRING_ERROR_ACCESS_DENIED,
            ErrorKind::PreconditionFailed => OBJRING_ERROR_PRECONDITION_FAILED,
            ErrorKind::NotModified => OBJRING_ERROR_NOT_MODIFIED,
            ErrorKind::InvalidRange => OBJRING_ERROR_INVALID_RANGE,
            ErrorKind::BufferTooSmall => OBJRING_ERROR_BUFFER_TOO_SMALL,
            ErrorKind::Conflict => OBJRING_ERROR_CONFLICT,
            ErrorKind::Throttled => OBJRING_ERROR_THROTTLED,
            ErrorKind::Service => OBJRING_ERROR_SERVICE,
            ErrorKind::Unsupported => OBJRING_ERROR_UNSUPPORTED,
            ErrorKind::ObjectChanged => OBJRING_ERROR_OBJECT_CHANGED,
            ErrorKind::ChecksumMismatch => OBJRING_ERROR_CHECKSUM_MISMATCH,
            ErrorKind::OutcomeUnknown => OBJRING_ERROR_OUTCOME_UNKNOWN,
            ErrorKind::Credentials => OBJRING_ERROR_CREDENTIALS,
            ErrorKind::Connect => OBJRING_ERROR_CONNECT,
            ErrorKind::Tls => OBJRING_ERROR_TLS,
            ErrorKind::Proxy => OBJRING_ERROR_PROXY,
            ErrorKind::Disconnected => OBJRING_ERROR_DISCONNECTED,
            ErrorKind::TimedOut => OBJRING_ERROR_TIMED_OUT,
            ErrorKind::Protocol => OBJRING_ERROR_PROTOCOL,
            ErrorKind::Rdma => OBJRING_ERROR_RDMA,
            ErrorKind::Gpu => OBJRING_ERROR_GPU,
            ErrorKind::MemoryFull => OBJRING_ERROR_MEMORY_FULL,
            ErrorKind::Io => OBJRING_ERROR_SYSTEM,
            _ => OBJRING_ERROR_INTERNAL,
        }
    }
}
