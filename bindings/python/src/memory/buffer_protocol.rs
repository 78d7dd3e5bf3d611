//! Exports by the buffer protocol.

use super::export::{Export, not_contiguous};
use crate::failure::InvalidTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::ffi::{CStr, c_char};

pub fn is_supported(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the object is alive, and this thread is attached.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) == 1 }
}

/// The keeper is a `memoryview` that no other code has, and so none can release. It also stops a resize.
pub fn export(object: &Bound<'_, PyAny>) -> PyResult<Export> {
    let (keeper, mut view) = (PyMemoryView::from(object)?, ffi::Py_buffer::new());
    // SAFETY: the view is used only once it has been filled, stays in place, and is released once. A `memoryview`
    // that is asked for its format gives one.
    let (address, len, is_writable, is_contiguous, has_objects) = unsafe {
        if ffi::PyObject_GetBuffer(keeper.as_ptr(), &mut view, ffi::PyBUF_FULL_RO) != 0 {
            return Err(PyErr::fetch(object.py()));
        }
        let is_contiguous = ffi::PyBuffer_IsContiguous(&view, b'C' as c_char) == 1;
        let has_objects = holds_objects(CStr::from_ptr(view.format).to_bytes());
        let found = (view.buf.expose_provenance(), view.len as usize, view.readonly == 0, is_contiguous, has_objects);
        ffi::PyBuffer_Release(&mut view);
        found
    };
    if has_objects {
        return Err(InvalidTypeError::new_err("it holds pointers to Python objects, not data"));
    }
    if !is_contiguous {
        return Err(not_contiguous());
    }
    Ok(Export { keeper: keeper.into_any().unbind(), address, len, gpu: None, is_writable })
}

/// The names of a structure's fields stand between colons.
fn holds_objects(format: &[u8]) -> bool {
    format.split(|&letter| letter == b':').step_by(2).any(|codes| codes.contains(&b'O'))
}
