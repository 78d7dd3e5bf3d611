//! One version of an object, which a file reads at positions that Python keeps.

use super::read::{Read, fill};
use crate::failure::{ObjectChangedError, Result};
use crate::lock;
use crate::memory::{Borrower, Destination, Export, NewBytes};
use crate::process_local::ProcessLocal;
use crate::results::ToPython;
use crate::running::Call;
use objring::{ErrorKind, ObjectInfo};
use pyo3::prelude::*;
use std::io::SeekFrom;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

/// An object that is open for reading.
#[pyclass(frozen, module = "objring._native")]
pub struct OpenObject {
    info: ObjectInfo,
    state: ProcessLocal<Arc<State>>,
}

struct State {
    borrower: Borrower,
    object: objring::OpenObject,
    /// The clone that reads ahead. A read takes it out, and so loses it if it is cancelled.
    cursor: Mutex<Option<objring::OpenObject>>,
}

impl OpenObject {
    /// Opens the version of `inherited` if there is one, and otherwise what the options ask for.
    pub fn open(borrower: Borrower, read: Read, inherited: Option<&OpenObject>) -> Call {
        let earlier = inherited.map(|object| object.info.clone());
        Call::new(async move {
            let object = match earlier {
                Some(info) => reopen(&read, &info).await?,
                None => read.get().open().await?,
            };
            let info = object.info().clone();
            let state = ProcessLocal::new(Arc::new(State { borrower, object, cursor: Mutex::default() }));
            Result::Ok(OpenObject { info, state })
        })
    }
}

async fn reopen(read: &Read, info: &ObjectInfo) -> Result<objring::OpenObject> {
    let same = || read.get().if_match(info.etag().expect("an object without one is not opened"));
    let is_gone = |kind| matches!(kind, ErrorKind::PreconditionFailed | ErrorKind::NotFound);
    let mut opened = same().open().await;
    if let Some(id) = info.version_id().filter(|_| opened.as_ref().is_err_and(|error| is_gone(error.kind()))) {
        opened = same().version(id).open().await;
    }
    opened.map_err(|error| match is_gone(error.kind()) {
        true => ObjectChangedError::new_err(format!("{} has changed since it was opened", read.location)).into(),
        false => error.into(),
    })
}

#[pymethods]
impl OpenObject {
    #[getter]
    fn info(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.info.clone().to_python(py)
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.state.is_inherited()
    }

    fn read(&self, py: Python<'_>, position: u64, len: usize) -> Result<Call> {
        let state = Arc::clone(self.state.get()?);
        let len = state.available(position, len);
        let NewBytes { object, buffer } = NewBytes::new(py, len)?;
        Ok(Call::new(async move { state.read(position, len, Destination::Host(buffer)).await.map(|()| object) }))
    }

    fn read_into(&self, position: u64, destination: &Bound<'_, PyAny>) -> Result<Call> {
        let (state, export) = (Arc::clone(self.state.get()?), Export::destination(destination)?);
        let (len, mut loans) = (state.available(position, export.len()), state.borrower.loans());
        let destination = loans.destination(destination.py(), export)?;
        Ok(Call::with_loans(loans, async move { state.read(position, len, destination).await.map(|()| len as u64) }))
    }
}

impl State {
    fn available(&self, position: u64, len: usize) -> usize {
        self.object.size().saturating_sub(position).min(len as u64) as usize
    }

    /// Short reads are copied from the read-ahead. Long ones, and those to a GPU, land in place.
    async fn read(&self, position: u64, len: usize, destination: Destination) -> Result<()> {
        match destination {
            _ if len == 0 => {}
            Destination::Host(mut buffer) if len as u64 <= self.borrower.client.part_size() => {
                let cursor = lock(&self.cursor).take();
                let mut cursor = cursor.unwrap_or_else(|| self.object.clone());
                cursor.seek(SeekFrom::Start(position)).await?;
                let outcome = cursor.read_exact(&mut buffer[..len]).await;
                // After a failure too, since it remembers a checksum that did not match.
                *lock(&self.cursor) = Some(cursor);
                outcome?;
            }
            _ => {
                drop(lock(&self.cursor).take());
                fill(self.object.get().range(position..position + len as u64), destination).await?;
            }
        }
        Ok(())
    }
}
