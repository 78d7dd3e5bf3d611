//! What the caller asks for.

use crate::boundary::Growable;
use crate::buffer::BufferHandle;
use crate::client::Pair;
use crate::listing::ListingHandle;
use std::ffi::{c_char, c_void};
use std::mem::offset_of;

/// What a request does.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(non_camel_case_types, reason = "they are C's names")]
pub enum Operation {
    /// Reads a whole object to the front of `data`. If it has over `length` bytes: OBJRING_ERROR_BUFFER_TOO_SMALL.
    OBJRING_GET = 1,
    /// Reads `length` bytes from `offset` into `data`, or fewer if the object ends first.
    OBJRING_GET_RANGE = 2,
    /// Fills each of `slices` whole, all from one version of the object. Near slices share a request.
    OBJRING_GET_SCATTER = 3,
    /// Writes an object from the `length` bytes at `data`, which it does not change.
    OBJRING_PUT = 4,
    /// Gives an object's size, ETag, version and time.
    OBJRING_HEAD = 5,
    /// Deletes an object. It is no error if there is none.
    OBJRING_DELETE = 6,
    /// Fetches the next page of `listing`.
    OBJRING_LIST = 7,
}

/// One piece of a scattered get. Slices may overlap in the object, and not in memory.
#[repr(C)]
pub struct Slice {
    /// Where it starts in the object.
    pub offset: u64,
    /// Where it goes.
    pub data: *mut c_void,
    /// Its bytes.
    pub length: usize,
}

/// A request. Start from OBJRING_REQUEST_INIT: zero is every field's default, and a field that the operation has no
/// use for must stay zero.
///
/// The structure, its text and its arrays are copied when it is submitted. The memory at `data`, or that of the slices,
/// is objring's until the completion.
#[repr(C)]
pub struct Request {
    /// sizeof(objring_request).
    pub struct_size: usize,
    /// The caller's own. It comes back in the completion, and need not be unique.
    pub tag: u64,
    /// An objring_operation.
    pub operation: u32,
    /// Where `data` or the slices are: OBJRING_HOST or OBJRING_GPU(n). With `buffer` it need not be set.
    pub memory: u32,
    /// The bucket's name.
    pub bucket: *const c_char,
    /// The object's key. It is never decoded or normalised.
    pub key: *const c_char,
    /// A host or device pointer.
    pub data: *mut c_void,
    /// The bytes at `data`.
    pub length: usize,
    /// For OBJRING_GET_RANGE: where the range starts in the object.
    pub offset: u64,
    /// The registered buffer within which `data` or all slices lie, if there is one.
    pub buffer: *mut BufferHandle,
    /// For OBJRING_GET_SCATTER: up to 65,536 slices.
    pub slices: *const Slice,
    /// The number of slices.
    pub slice_count: usize,
    /// For OBJRING_LIST, which takes nothing else but a tag.
    pub listing: *mut ListingHandle,
    /// For OBJRING_PUT: a cudaStream_t, CUstream or hipStream_t of `stream_gpu`, whose work so far must finish before
    /// the bytes are read. NULL is the legacy default stream; the per-thread one is refused. Work that takes
    /// over 20 s fails the put. Keep the stream until the completion, which waits for that work even after a cancel.
    pub stream: *mut c_void,
    /// OBJRING_GPU(n) to wait for `stream`, which is that GPU's. With zero, nothing is waited for.
    pub stream_gpu: u32,
    /// A deadline for the whole request, with its waits and retries. Zero is the client's "call-timeout", or none.
    pub timeout_ms: u32,
    /// For a get, head or delete: this version of the object.
    pub version_id: *const c_char,
    /// For a get, head or put: go ahead only if the object has this ETag.
    pub if_match: *const c_char,
    /// For a get, head or put: go ahead only if it does not. With "*", only if there is no object.
    pub if_none_match: *const c_char,
    /// More HTTP headers, such as "content-type" or "x-amz-meta-owner". They are signed.
    pub headers: *const Pair,
    /// The number of headers.
    pub header_count: usize,
}

// SAFETY: it starts with its size, and has only numbers and raw pointers.
unsafe impl Growable for Request {
    const NAME: &str = "objring_request";
    const MIN_BYTES: usize = offset_of!(Request, buffer);
}

impl Request {
    pub(crate) fn new(operation: Operation, bucket: *const c_char, key: *const c_char) -> Request {
        // SAFETY: zero is valid for numbers and raw pointers.
        let zero: Request = unsafe { std::mem::zeroed() };
        Request { struct_size: size_of::<Request>(), operation: operation as u32, bucket, key, ..zero }
    }
}
