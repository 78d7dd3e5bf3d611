//! How a request ended: compactly while it waits in a queue, and as the caller reads it.

use crate::boundary::{Failure, Growable, Record, Result, set_fields};
use crate::status::Status::{self, OBJRING_ERROR_CANCELLED, OBJRING_OK};
use objring::runtime::TaskError;
use objring::{Error, GpuPath, ObjectInfo, Report, Transport, Written};
use smallvec::SmallVec;
use std::ffi::{CStr, c_char};
use std::mem::offset_of;
use std::time::{SystemTime, UNIX_EPOCH};

/// The end of a request. Start from OBJRING_COMPLETION_INIT. It holds its own text, so there is nothing to free.
///
/// What does not apply is zero or "". So is text that is too long for its field, except that a message is cut short.
#[repr(C)]
pub struct Completion {
    /// sizeof(objring_completion).
    pub struct_size: usize,
    /// The request's.
    pub tag: u64,
    /// How it ended. After a get that failed, the memory may hold any part of the object.
    pub status: Status,
    /// The HTTP status of a failure that the server answered with.
    pub http_status: u16,
    /// Whether all the bytes were checked against a checksum of the whole object.
    pub verified: bool,
    /// The one exception to "the memory is yours again": a stuck GPU or NIC may still touch it. Neither reuse nor free
    /// it. This comes only with a failure.
    pub memory_retained: bool,
    /// The bytes that were read into memory, or written from it.
    pub bytes: u64,
    /// How many bytes RDMA carried.
    pub rdma_bytes: u64,
    /// For a get, head or put: the size of the whole object, or UINT64_MAX if the server did not say.
    pub object_size: u64,
    /// For a get or head: the object's time, in seconds since 1970.
    pub last_modified: i64,
    /// For OBJRING_LIST: the entries in the page. Zero is the end of the listing.
    pub entry_count: u64,
    /// For a get or put: "tcp", "tls", "rdma-dc", "rdma-rc-v2", "rdma-rc-v3" or "rdma-v1". The text is static.
    pub transport: *const c_char,
    /// For GPU memory: "dma-buf", "region" or "staged". The text is static.
    pub gpu_path: *const c_char,
    /// The object's ETag, with its quotes.
    pub etag: [c_char; 256],
    /// The server's id for the last request of a get or put, or for one that failed.
    pub request_id: [c_char; 256],
    /// The S3 error code, such as "NoSuchKey".
    pub code: [c_char; 128],
    /// What failed and why, in one line. After a success it may say why RDMA was not used, so test `status`.
    pub message: [c_char; 1024],
    /// The object's version, if the bucket keeps versions.
    pub version_id: [c_char; 1032],
}

// SAFETY: it starts with its size, and is never read.
unsafe impl Growable for Completion {
    const NAME: &str = "objring_completion";
    const MIN_BYTES: usize = offset_of!(Completion, rdma_bytes);
}

/// The usual ETag or id needs no allocation, which one thread would make and another free.
type Text = SmallVec<[u8; 48]>;

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) tag: u64,
    pub(crate) error: Option<Cause>,
    pub(crate) memory_retained: bool,
    pub(crate) bytes: u64,
    pub(crate) entry_count: u64,
    verified: bool,
    rdma_bytes: u64,
    object_size: u64,
    last_modified: i64,
    transport: Option<Transport>,
    gpu_path: Option<GpuPath>,
    etag: Text,
    request_id: Text,
    version_id: Box<str>,
    fallback_reason: Box<str>,
}

/// Why a request failed.
pub(crate) enum Cause {
    Error(Error),
    /// Its call was dropped, and so gave no error.
    Cancelled,
}

impl Outcome {
    pub(crate) fn cancelled() -> Outcome {
        Outcome { error: Some(Cause::Cancelled), ..Outcome::default() }
    }

    pub(crate) fn failed(error: Error) -> Outcome {
        Outcome { error: Some(Cause::Error(error)), ..Outcome::default() }
    }

    /// For a call whose task panicked, and so cannot say whether its memory is free.
    pub(crate) fn abandoned(tag: u64) -> Outcome {
        Outcome { tag, memory_retained: true, ..Outcome::failed(TaskError::Stopped.into()) }
    }

    pub(crate) fn found(info: &ObjectInfo) -> Outcome {
        Outcome {
            object_size: info.size().unwrap_or(u64::MAX),
            last_modified: unix_seconds(info.last_modified()),
            etag: text(info.etag()),
            version_id: info.version_id().unwrap_or_default().into(),
            ..Outcome::default()
        }
    }

    pub(crate) fn written(written: &Written) -> Outcome {
        let (etag, version_id) = (text(written.etag()), written.version_id().unwrap_or_default().into());
        Outcome { object_size: written.report().bytes(), etag, version_id, ..Outcome::default() }
            .moved(written.report())
    }

    pub(crate) fn moved(self, report: &Report) -> Outcome {
        Outcome {
            bytes: report.bytes(),
            rdma_bytes: report.rdma_bytes(),
            verified: report.verified().is_some(),
            transport: Some(report.transport()),
            gpu_path: report.gpu_path(),
            request_id: text(report.request_id()),
            fallback_reason: report.fallback_reason().unwrap_or_default().into(),
            ..self
        }
    }

    pub(crate) fn into_result(self) -> Result {
        self.error.map_or(Ok(()), |cause| Err(cause.failure()))
    }

    /// Touches only the bytes that it must, since the structure is large and mostly empty.
    pub(crate) fn write(&self, record: &Record<Completion>) {
        let failure = self.error.as_ref().map(Cause::failure);
        let error = if let Some(Cause::Error(error)) = &self.error { Some(error) } else { None };
        record.begin();
        set_fields!(
            record,
            Completion {
                tag: self.tag,
                status: failure.as_ref().map_or(OBJRING_OK, |failure| failure.status),
                http_status: error.and_then(Error::status).unwrap_or(0),
                verified: self.verified,
                memory_retained: self.memory_retained,
                bytes: self.bytes,
                rdma_bytes: self.rdma_bytes,
                object_size: self.object_size,
                last_modified: self.last_modified,
                entry_count: self.entry_count,
                transport: self.transport.map_or(c"", transport_name).as_ptr(),
                gpu_path: self.gpu_path.map_or(c"", gpu_path_name).as_ptr(),
            }
        );
        let request_id = error.and_then(Error::request_id).map_or(&self.request_id[..], str::as_bytes);
        record.set_text(offset_of!(Completion, etag)..offset_of!(Completion, request_id), &self.etag);
        record.set_text(offset_of!(Completion, request_id)..offset_of!(Completion, code), request_id);
        let code = error.and_then(Error::code).unwrap_or_default();
        record.set_text(offset_of!(Completion, code)..offset_of!(Completion, message), code.as_bytes());
        write_message(record, failure.as_ref().map_or(&*self.fallback_reason, |failure| &failure.message));
        record.set_text(offset_of!(Completion, version_id)..size_of::<Completion>(), self.version_id.as_bytes());
    }
}

impl Cause {
    fn failure(&self) -> Failure {
        match self {
            Cause::Error(error) => error.clone().into(),
            Cause::Cancelled => Failure::new(OBJRING_ERROR_CANCELLED, "the call was cancelled"),
        }
    }
}

/// The completion of a blocking call that was refused before it began.
pub(crate) fn write_refusal(record: &Record<Completion>, tag: u64, failure: &Failure) {
    Outcome { tag, ..Outcome::default() }.write(record);
    set_fields!(record, Completion { status: failure.status });
    write_message(record, &failure.message);
}

pub(crate) fn unix_seconds(time: Option<SystemTime>) -> i64 {
    time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_secs() as i64)
}

fn write_message(record: &Record<Completion>, message: &str) {
    let field = offset_of!(Completion, message)..offset_of!(Completion, version_id);
    let fitting = &message[..message.floor_char_boundary(field.len() - 1)];
    record.set_text(field, fitting.as_bytes());
}

fn text(text: Option<&str>) -> Text {
    Text::from_slice(text.unwrap_or_default().as_bytes())
}

fn transport_name(transport: Transport) -> &'static CStr {
    match transport {
        Transport::Tcp => c"tcp",
        Transport::Tls => c"tls",
        Transport::RdmaDc => c"rdma-dc",
        Transport::RdmaRcV2 => c"rdma-rc-v2",
        Transport::RdmaRcV3 => c"rdma-rc-v3",
        Transport::RdmaV1 => c"rdma-v1",
        _ => c"unknown",
    }
}

fn gpu_path_name(path: GpuPath) -> &'static CStr {
    match path {
        GpuPath::DmaBuf => c"dma-buf",
        GpuPath::Region => c"region",
        GpuPath::Staged => c"staged",
        _ => c"unknown",
    }
}
