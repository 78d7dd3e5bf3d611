//! Where an object's bytes are, and whether they can serve.

use super::{buffer_protocol, dlpack};
use crate::failure::InvalidTypeError;
use objring::GpuVendor;
use pyo3::exceptions::PyException;
use pyo3::intern;
use pyo3::prelude::*;

/// One run of bytes, which stays in place for as long as `keeper` lives.
pub struct Export {
    pub(super) keeper: Py<PyAny>,
    pub(super) address: usize,
    pub(super) len: usize,
    pub(super) gpu: Option<(GpuVendor, usize)>,
    pub(super) is_writable: bool,
}

impl Export {
    pub fn source(object: &Bound<'_, PyAny>) -> PyResult<Export> {
        Export::new(object).map_err(|cause| refusal(object, "source", cause))
    }

    pub fn destination(object: &Bound<'_, PyAny>) -> PyResult<Export> {
        let writable = Export::new(object).and_then(|export| match export.is_writable {
            true => Ok(export),
            false => Err(InvalidTypeError::new_err("it is read-only")),
        });
        writable.map_err(|cause| refusal(object, "destination", cause))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_on_gpu(&self) -> bool {
        self.gpu.is_some() && self.len > 0
    }

    /// Whether two of them share a byte.
    pub fn overlap<'a>(exports: impl Iterator<Item = &'a Export>) -> bool {
        let mut runs: Vec<_> = exports.filter(|it| it.len > 0).map(|it| (it.address, it.len)).collect();
        runs.sort_unstable();
        runs.windows(2).any(|pair| pair[1].0 - pair[0].0 < pair[0].1)
    }

    fn new(object: &Bound<'_, PyAny>) -> PyResult<Export> {
        // An array on a GPU may have the buffer protocol, only to refuse it.
        let by_buffer = buffer_protocol::is_supported(object).then(|| buffer_protocol::export(object));
        match by_buffer {
            Some(Ok(export)) => Ok(export),
            Some(Err(error)) if error.is_instance_of::<InvalidTypeError>(object.py()) => Err(error),
            _ if object.hasattr(intern!(object.py(), "__dlpack__"))? => dlpack::export(object),
            Some(Err(error)) => Err(error),
            None => Err(InvalidTypeError::new_err("it has neither the buffer protocol nor DLPack")),
        }
    }
}

pub(super) fn not_contiguous() -> PyErr {
    InvalidTypeError::new_err("it is strided, not C-contiguous")
}

fn refusal(object: &Bound<'_, PyAny>, role: &str, cause: PyErr) -> PyErr {
    let py = object.py();
    match object.get_type().name() {
        Ok(name) if cause.is_instance_of::<PyException>(py) => {
            InvalidTypeError::new_err(format!("this {name} cannot be a {role}: {}", cause.value(py)))
        }
        _ => cause,
    }
}
