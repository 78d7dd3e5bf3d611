//! Writes of one object from memory: all at once, or bit by bit for a file.

use super::arguments::elements;
use super::options::{Options, apply};
use crate::failure::{ClosedError, Failure, Result};
use crate::lock;
use crate::memory::{Borrower, Export, Loans, Source};
use crate::process_local::ProcessLocal;
use crate::running::Call;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use objring::{Client, Location, Payload, Writer, Written};
use pyo3::prelude::*;
use pyo3::types::PyString;
use std::sync::{Arc, Mutex};

/// A file copies a GPU's bytes to the host in pieces of this size.
const GPU_PIECE_BYTES: usize = 8 << 20;

/// The pieces of what `put` was given.
pub fn exports(data: &Bound<'_, PyAny>) -> PyResult<Vec<Export>> {
    if let Ok(text) = data.cast::<PyString>() {
        return Ok(vec![Export::source(text.encode_utf8()?.as_any())?]);
    }
    elements(data).unwrap_or_else(|| vec![data.clone()]).iter().map(Export::source).collect()
}

pub fn lend(py: Python<'_>, loans: &mut Loans, exports: Vec<Export>) -> Result<Vec<Source>> {
    exports.into_iter().map(|export| loans.source(py, export)).collect()
}

pub fn put(
    client: &Client,
    at: Location,
    pieces: Vec<Source>,
    options: &Options,
) -> BoxFuture<'static, Result<Written>> {
    let on_host = |piece: &Source| if let Source::Host(bytes) = piece { Some(bytes.clone()) } else { None };
    let whole: Option<Payload> = match &pieces[..] {
        [Source::Gpu(bytes)] => Some(bytes.clone().into()),
        pieces => pieces.iter().map(on_host).collect(),
    };
    let creates = options.creates();
    let failure = move |error| Failure::of_write(error, creates);
    if let Some(payload) = whole {
        return apply!(client.put(at, payload), options; conditions, attributes).into_future().map_err(failure).boxed();
    }
    // One payload cannot join a GPU's bytes to others.
    let upload = apply!(client.upload(at), options; conditions, attributes);
    let writing = async move {
        let mut writer = upload.exact_size(pieces.iter().map(Source::len).sum()).writer()?;
        for piece in pieces {
            match piece {
                Source::Host(bytes) => writer.put_bytes(bytes).await?,
                Source::Gpu(bytes) => writer.put_bytes(bytes).await?,
            }
        }
        writer.finish().await
    };
    writing.map_err(failure).boxed()
}

/// An object that is open for writing.
#[pyclass(frozen, module = "objring._native")]
pub struct Upload(ProcessLocal<Arc<State>>);

struct State {
    borrower: Borrower,
    location: Location,
    creates: bool,
    slot: Mutex<Slot>,
}

enum Slot {
    Ready(Box<Writer>),
    /// A write has the writer, and gives it back only if it succeeds. So an object never lacks a piece.
    Taken,
    Aborted,
}

impl Upload {
    pub fn start(borrower: Borrower, location: Location, size: Option<u64>, options: &Options) -> Result<Upload> {
        let upload = apply!(borrower.client.upload(&location), options; conditions, attributes);
        let writer = size.into_iter().fold(upload, objring::Upload::exact_size).writer()?;
        let (creates, slot) = (options.creates(), Mutex::new(Slot::Ready(Box::new(writer))));
        Ok(Upload(ProcessLocal::new(Arc::new(State { borrower, location, creates, slot }))))
    }
}

#[pymethods]
impl Upload {
    #[getter]
    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// Copies the bytes, since the caller of a file's `write` may reuse them at once.
    fn write(&self, data: &Bound<'_, PyAny>) -> Result<Call> {
        let state = Arc::clone(self.0.get()?);
        let mut loans = state.borrower.loans();
        let source = loans.source(data.py(), Export::source(data)?)?;
        let mut writer = state.take()?;
        Ok(Call::with_loans(loans, async move {
            copy(&mut writer, &source).await.map_err(|error| Failure::of_write(error, state.creates))?;
            if let slot @ Slot::Taken = &mut *lock(&state.slot) {
                *slot = Slot::Ready(writer);
            }
            Ok(source.len())
        }))
    }

    fn finish(&self) -> Result<Call> {
        let state = self.0.get()?;
        let creates = state.creates;
        Ok(Call::new(state.take()?.finish().map_err(move |error| Failure::of_write(error, creates))))
    }

    /// In a forked child, it leaves the parent's upload alone.
    fn abort(&self) {
        if let Some(state) = self.0.own() {
            *lock(&state.slot) = Slot::Aborted;
        }
    }
}

impl State {
    fn take(&self) -> PyResult<Box<Writer>> {
        let mut slot = lock(&self.slot);
        match std::mem::replace(&mut *slot, Slot::Aborted) {
            Slot::Ready(writer) => {
                *slot = Slot::Taken;
                Ok(writer)
            }
            _ => {
                Err(ClosedError::new_err(format!("{} is not written: a write failed or was cancelled", self.location)))
            }
        }
    }
}

async fn copy(writer: &mut Writer, source: &Source) -> objring::Result<()> {
    match source {
        Source::Host(bytes) => writer.put(bytes).await,
        Source::Gpu(bytes) => {
            for start in (0..bytes.len()).step_by(GPU_PIECE_BYTES) {
                let piece = bytes.slice(start..bytes.len().min(start + GPU_PIECE_BYTES));
                writer.put_bytes(piece.read().await?).await?;
            }
            Ok(())
        }
    }
}
