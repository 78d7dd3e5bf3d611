//! `objring.Data`: bytes in the engine's memory, which Python reads in place.

use crate::memory::NewBytes;
use crate::results::ToPython;
use objring::{Bytes, Object, ObjectInfo};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView, PyString, PyType};
use pyo3::{IntoPyObjectExt, ffi, intern};
use std::ffi::c_int;
use std::sync::Arc;

/// A shorter copy takes less time than getting the GIL back may.
const DETACH_FROM_BYTES: usize = 1 << 20;

/// Bytes that were read, with the buffer protocol. They are read-only, equal to the same `bytes`, and pickle.
#[pyclass(frozen, sequence, module = "objring")]
pub struct Data {
    bytes: Bytes,
    origin: Origin,
}

enum Origin {
    Reply(Arc<ObjectInfo>),
    Pickle(Py<PyAny>),
}

impl Data {
    pub fn new(bytes: Bytes, info: Arc<ObjectInfo>) -> Data {
        Data { bytes, origin: Origin::Reply(info) }
    }
}

impl From<Object> for Data {
    fn from(object: Object) -> Data {
        let info = Arc::new(object.info().clone());
        Data::new(object.into_bytes(), info)
    }
}

#[pymethods]
impl Data {
    #[new]
    fn unpickle(data: &[u8], info: Py<PyAny>) -> Data {
        Data { bytes: Bytes::copy_from_slice(data), origin: Origin::Pickle(info) }
    }

    /// The object's URL.
    #[getter]
    fn url(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.origin {
            Origin::Reply(info) => info.location().to_string().into_py_any(py),
            Origin::Pickle(info) => info.getattr(py, "url"),
        }
    }

    /// The object's key.
    #[getter]
    fn key(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.origin {
            Origin::Reply(info) => info.location().key().into_py_any(py),
            Origin::Pickle(info) => info.getattr(py, "key"),
        }
    }

    /// The object's description.
    #[getter]
    fn info(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.origin {
            Origin::Reply(info) => ObjectInfo::clone(info).to_python(py),
            Origin::Pickle(info) => Ok(info.clone_ref(py)),
        }
    }

    /// The bytes as text.
    #[pyo3(signature = (encoding = "utf-8", errors = "strict"))]
    fn decode<'py>(this: &Bound<'py, Data>, encoding: &str, errors: &str) -> PyResult<Bound<'py, PyAny>> {
        this.py().get_type::<PyString>().call1((this, encoding, errors))
    }

    pub fn __len__(&self) -> usize {
        self.bytes.len()
    }

    pub fn __bytes__(&self, py: Python<'_>) -> PyResult<Py<PyBytes>> {
        if self.bytes.len() < DETACH_FROM_BYTES {
            return Ok(PyBytes::new(py, &self.bytes).unbind());
        }
        let NewBytes { object, mut buffer } = NewBytes::new(py, self.bytes.len())?;
        py.detach(|| buffer.copy_from_slice(&self.bytes));
        Ok(object)
    }

    fn __getitem__<'py>(this: &Bound<'py, Data>, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        PyMemoryView::from(this)?.get_item(index)
    }

    fn __eq__<'py>(this: &Bound<'py, Data>, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match other.cast::<PyBytes>() {
            Ok(bytes) => (this.get().bytes == bytes.as_bytes()).into_bound_py_any(this.py()),
            Err(_) => PyMemoryView::from(this)?.call_method1(intern!(this.py(), "__eq__"), (other,)),
        }
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<objring.Data: {} bytes of {}>", self.bytes.len(), self.url(py)?.bind(py).repr()?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyAny>)> {
        Ok((py.get_type::<Data>(), (self.__bytes__(py)?, self.info(py)?).into_bound_py_any(py)?))
    }

    unsafe fn __getbuffer__(this: Bound<'_, Data>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let bytes = &this.get().bytes;
        let (start, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
        // SAFETY: Python gives a view to fill. It is read-only, and holds a reference to the owner of the bytes.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, len, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
