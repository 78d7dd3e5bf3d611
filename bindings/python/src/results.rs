//! The engine's results, as Python's objects. Most are the classes of `objring._results`.

use crate::calls::{Model, OpenObject};
use crate::data::Data;
use crate::failure::Result;
use objring::bulk::Summary;
use objring::{BucketEntry, ListEntry, ObjectInfo, Snapshot, VersionEntry, Written};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyType};

/// A result that was made without the GIL, and becomes an object once that is held.
pub trait ToPython: Send + 'static {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>>;
}

/// Any such result.
pub struct Value(Box<Conversion>);

type Conversion = dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send;

impl Value {
    pub fn new(result: impl ToPython) -> Value {
        Value(Box::new(|py| result.to_python(py)))
    }
}

impl ToPython for Value {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.0(py)
    }
}

impl ToPython for () {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(py.None())
    }
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let items: PyResult<Vec<_>> = self.into_iter().map(|item| item.to_python(py)).collect();
        PyList::new(py, items?)?.into_py_any(py)
    }
}

/// A failure becomes an exception that is given, not raised.
impl<T: ToPython> ToPython for Result<T> {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.map_or_else(|failure| Ok(PyErr::from(failure).into_value(py).into_any()), |result| result.to_python(py))
    }
}

macro_rules! as_they_are {
    ($($result:ty),*) => {$(
        impl ToPython for $result {
            fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
                self.into_py_any(py)
            }
        }
    )*};
}

as_they_are!(u64, String, Py<PyBytes>, Data, Model, OpenObject);

macro_rules! as_classes {
    ($($result:ty => $class:literal, |$it:ident| $fields:expr;)*) => {$(
        impl ToPython for $result {
            fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
                static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
                let $it = &self;
                CLASS.import(py, "objring._results", $class)?.call1($fields).map(Bound::unbind)
            }
        }
    )*};
}

as_classes! {
    ObjectInfo => "ObjectInfo", |info| (
        info.location().to_string(), info.location().key(), info.size(), info.etag(), info.last_modified(),
        info.version_id(), info.content_type(), info.content_encoding(), info.storage_class(), info.metadata(),
    );
    Written => "Written", |written| (written.location().to_string(), written.etag(), written.version_id());
    ListEntry => "ListEntry", |entry| (
        entry.location().to_string(), entry.key(), entry.is_prefix(), entry.size(), entry.etag(),
        entry.last_modified(), entry.storage_class(),
    );
    VersionEntry => "VersionEntry", |entry| (
        entry.location().to_string(), entry.key(), entry.is_prefix(), entry.size(), entry.etag(),
        entry.last_modified(), entry.storage_class(), entry.version_id(), entry.is_latest(), entry.is_delete_marker(),
    );
    BucketEntry => "BucketEntry", |bucket| (bucket.name(), bucket.created());
    Summary => "SyncSummary", |summary| (summary.transferred, summary.unchanged, summary.deleted, summary.bytes);
}

pub fn counters<'py>(py: Python<'py>, snapshot: &Snapshot) -> PyResult<Bound<'py, PyDict>> {
    let counters = PyDict::new(py);
    macro_rules! copy {
        ($($field:ident)*) => { $(counters.set_item(stringify!($field), snapshot.$field)?;)* };
    }
    copy!(calls failed_calls calls_active calls_waiting requests_active requests_waiting retries throttled hedges);
    copy!(connections connections_opened bytes_received bytes_sent bytes_copied memory_used memory_peak memory_limit);
    counters.set_item("threads", snapshot.rings.len())?;
    for (name, quantile) in [("latency_p50", 0.5), ("latency_p99", 0.99)] {
        counters.set_item(name, snapshot.call_latency.quantile(quantile).as_secs_f64())?;
    }
    Ok(counters)
}
