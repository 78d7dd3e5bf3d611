//! A real `bytes` that the engine fills before Python gets to see it.

use objring::Buffer;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::ptr::NonNull;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// `object` must be given to no one while `buffer` is being written.
pub struct NewBytes {
    pub object: Py<PyBytes>,
    pub buffer: Buffer,
}

impl NewBytes {
    pub fn new(py: Python<'_>, len: usize) -> PyResult<NewBytes> {
        // `bytes(len)` takes its zeros from `calloc`, which touches no page of a large block.
        let object = py.get_type::<PyBytes>().call1((len,))?.cast_into::<PyBytes>()?.unbind();
        // SAFETY: it is a `bytes`, and this thread is attached.
        let start = NonNull::new(unsafe { ffi::PyBytes_AsString(object.as_ptr()) }.cast::<u8>());
        let start = start.ok_or_else(|| PyErr::fetch(py))?;
        ask_for_huge_pages(start, len);
        // SAFETY: the object is new, unless it is empty, so nothing else reads its `len` zeros. The owner keeps it
        // alive. If a ring drops that, pyo3 leaves the count for a Python thread to lower, and takes no GIL.
        let buffer = unsafe { Buffer::from_raw_parts(start, len, object.clone_ref(py)) };
        Ok(NewBytes { object, buffer })
    }
}

/// Faults of small pages would cost more than receiving the bytes does.
fn ask_for_huge_pages(start: NonNull<u8>, len: usize) {
    let skipped = start.align_offset(HUGE_PAGE_BYTES);
    let whole = len.saturating_sub(skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if whole > 0 {
        // SAFETY: the range lies within the block, and the advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).as_ptr().cast(), whole, libc::MADV_HUGEPAGE) };
    }
}
