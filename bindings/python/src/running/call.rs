//! A call that has not begun, and what every way of running one does at its end.

use super::blocking;
use crate::failure::{ClosedError, Failure, Result};
use crate::lock;
use crate::memory::Loans;
use crate::process_local::ProcessLocal;
use crate::results::{ToPython, Value};
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use futures_util::{FutureExt, TryFutureExt};
use objring::Control;
use pyo3::prelude::*;
use std::sync::Mutex;
use std::time::Duration;

/// Longer than a GPU's copy may take before it counts as stuck.
const RETURN_PATIENCE: Duration = Duration::from_secs(30);
const STUCK_PATIENCE: Duration = Duration::from_secs(1);

/// A call, to be run once.
#[pyclass(frozen, generic, module = "objring._native")]
pub struct Call {
    work: ProcessLocal<Mutex<Option<Work>>>,
    control: Option<Control>,
}

struct Work {
    future: BoxFuture<'static, Result<Value>>,
    loans: Option<Loans>,
}

/// The end of a call. Nothing can touch its memory any more, and a Python thread is to release that.
pub struct Ended {
    /// `None` after a cancel.
    outcome: Option<Result<Value>>,
    loans: Option<Loans>,
}

impl Call {
    pub fn new<T, E>(future: impl Future<Output = std::result::Result<T, E>> + Send + 'static) -> Call
    where
        T: ToPython,
        E: Into<Failure>,
    {
        Call::of(future.map(|outcome| outcome.map(Value::new).map_err(Into::into)).boxed(), None)
    }

    /// A call whose future holds the buffers of `loans`, and whose result does not.
    pub fn with_loans<T: ToPython>(loans: Loans, future: impl Future<Output = Result<T>> + Send + 'static) -> Call {
        Call::of(loans.ready().and_then(|()| future).map_ok(Value::new).boxed(), Some(loans))
    }

    /// Lets `progress` tell what `control` sees.
    pub fn watched_by(self, control: Control) -> Call {
        Call { control: Some(control), ..self }
    }

    fn of(future: BoxFuture<'static, Result<Value>>, loans: Option<Loans>) -> Call {
        Call { work: ProcessLocal::new(Mutex::new(Some(Work { future, loans }))), control: None }
    }

    /// The future ends, after an abort too, only once the memory is back.
    pub(super) fn begin(&self) -> PyResult<(AbortHandle, impl Future<Output = Ended> + Send + use<>)> {
        let work = lock(self.work.get()?).take();
        let Work { future, loans } = work.ok_or_else(|| ClosedError::new_err("the call has been run already"))?;
        let (abort, registration) = AbortHandle::new_pair();
        let running = async move {
            let outcome = Abortable::new(future, registration).await.ok();
            if let Some(loans) = &loans {
                let is_stuck = matches!(&outcome, Some(Err(failure)) if failure.may_keep_memory());
                loans.returned(if is_stuck { STUCK_PATIENCE } else { RETURN_PATIENCE }).await;
            }
            Ended { outcome, loans }
        };
        Ok((abort, running))
    }
}

#[pymethods]
impl Call {
    /// Runs it on this thread. `progress` is called now and then, and at a good end.
    #[pyo3(signature = (progress = None))]
    fn wait(&self, py: Python<'_>, progress: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        let report = || progress.map_or(Ok(()), |progress| progress.call1(self.progress()).map(drop));
        let (abort, running) = self.begin()?;
        let ended = blocking::wait(py, running, &abort, || py.check_signals().and_then(|()| report()))?;
        let result = ended.into_python(py)?;
        report().map(|()| result)
    }

    /// The bytes that have moved, and those to move if that is known.
    fn progress(&self) -> (u64, Option<u64>) {
        self.control.as_ref().map(Control::progress).map_or((0, None), |progress| (progress.bytes, progress.total))
    }
}

impl Ended {
    pub(super) fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        drop(self.loans);
        self.outcome.map_or_else(|| Ok(py.None()), |outcome| outcome?.to_python(py))
    }
}
