//! Reads of one object into memory: the engine's, a new `bytes`, or the caller's.

use super::arguments::{count, elements, many, wrong_item};
use super::options::Options;
use super::slice::Slice;
use crate::data::Data;
use crate::failure::{BufferTooSmallError, InvalidInputError, LimitExceededError, Result};
use crate::memory::{Borrower, Destination, Export, Loans, NewBytes};
use crate::results::{ToPython, Value};
use crate::running::Call;
use objring::{BoxError, Client, Error, ErrorKind, Get, Location, Object};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

const RANGES_MAX: usize = 65_536;
/// Copying this much costs less than asking Python for memory in the middle of a call.
const COPY_MAX_BYTES: u64 = 256 << 10;

/// An object, and the options of its reads.
pub struct Read {
    pub client: Client,
    pub location: Location,
    pub options: Options,
}

/// Becomes a real `bytes`, by a copy.
struct Copied(Data);

impl Read {
    pub fn get(&self) -> Get {
        self.options.get(&self.client, &self.location)
    }

    pub async fn into_data(self, slice: Slice) -> Result<Data> {
        match slice.select(self.get()).await?.await {
            Err(error) if is_past_the_end(&error) => Ok(no_bytes(self.get()).await?.into()),
            object => Ok(object?.into()),
        }
    }

    pub async fn into_bytes(self, slice: Slice) -> Result<Value> {
        if slice.len_max().is_some_and(|len| len <= COPY_MAX_BYTES) {
            return Ok(Value::new(Copied(self.into_data(slice).await?)));
        }
        let mut object = None;
        // This runs where the call is polled, which is on a Python thread.
        let mut allocate = |len| {
            let new = Python::try_attach(|py| NewBytes::new(py, len).map_err(|error| error.to_string()));
            let new = new.ok_or("the interpreter is exiting")??;
            object = Some(new.object);
            Ok::<_, BoxError>(new.buffer)
        };
        let filled = slice.select(self.get()).await?.fill_with(|_, len| ready(allocate(len))).await;
        match filled.map_err(Error::from) {
            Err(error) if is_past_the_end(&error) => Ok(Value::new(NoBytes)),
            filled => filled.map(|_| Value::new(object.expect("it has been filled"))).map_err(Into::into),
        }
    }

    pub fn ranges(self, ranges: &Bound<'_, PyAny>, merge_gap: Option<u64>) -> Result<Call> {
        let slices = limited(ranges, |range| match elements(range).as_deref() {
            Some([start, end]) => Slice::new(start, end),
            _ => Err(wrong_item("(start, end)", range)),
        })?;
        Ok(Call::new(async move {
            let read = async |get: Get, ranges: Vec<Range<u64>>| {
                let ranges = merge_gap.into_iter().fold(get, Get::merge_gap).ranges(ranges).await?;
                let info = Arc::new(ranges.info().clone());
                Ok(ranges.into_parts().into_iter().map(|part| Data::new(part, Arc::clone(&info))).collect::<Vec<_>>())
            };
            if let Some(ranges) = slices.iter().map(|slice| slice.absolute()).collect() {
                match read(self.get(), ranges).await {
                    Err(error) if is_past_the_end(&error) => {}
                    parts => return parts,
                }
            }
            let object = self.get().open().await?;
            read(object.get(), slices.iter().map(|slice| slice.within(object.size())).collect()).await
        }))
    }

    pub fn scatter(self, borrower: &Borrower, items: &Bound<'_, PyAny>, merge_gap: Option<u64>) -> Result<Call> {
        let exports = limited(items, |item| match elements(item).as_deref() {
            Some([offset, memory]) => Ok((count::<u64>("an offset", offset.extract()?)?, Export::destination(memory)?)),
            _ => Err(wrong_item("(offset, destination)", item)),
        })?;
        refuse_overlap(exports.iter().map(|(_, export)| export))?;
        let (mut loans, mut on_host, mut on_gpus) = (borrower.loans(), Vec::new(), Vec::new());
        for (offset, export) in exports.into_iter().filter(|(_, export)| export.len() > 0) {
            match loans.destination(items.py(), export)? {
                Destination::Host(buffer) => on_host.push((offset, buffer)),
                Destination::Gpu(buffer) => on_gpus.push((offset, buffer)),
            }
        }
        if !on_host.is_empty() && !on_gpus.is_empty() {
            return Err(InvalidInputError::new_err("the destinations must be all on the host, or all on GPUs").into());
        }
        let get = merge_gap.into_iter().fold(self.get(), Get::merge_gap);
        Ok(Call::with_loans(loans, async move {
            Ok(match on_gpus.is_empty() {
                true => get.scatter(on_host).await.map_err(Error::from)?.info().clone(),
                false => get.scatter(on_gpus).await.map_err(Error::from)?.info().clone(),
            })
        }))
    }
}

/// Fills the front of a destination, and gives the count of bytes.
pub fn fill_slice(
    py: Python<'_>,
    loans: &mut Loans,
    get: Get,
    slice: Slice,
    export: Export,
) -> Result<impl Future<Output = Result<u64>> + Send + use<>> {
    if let Some(len) = slice.len_max().filter(|&len| len > export.len() as u64) {
        let message = format!("a range of {len} bytes does not fit a destination of {}", export.len());
        return Err(BufferTooSmallError::new_err(message).into());
    }
    let destination = loans.destination(py, export)?;
    Ok(async move {
        match fill(slice.select(get).await?, destination).await {
            Err(error) if is_past_the_end(&error) => Ok(0),
            count => Ok(count?),
        }
    })
}

pub async fn fill(get: Get, destination: Destination) -> objring::Result<u64> {
    Ok(match destination {
        Destination::Host(buffer) => get.fill(buffer).await?.report().bytes(),
        Destination::Gpu(buffer) => get.fill(buffer).await?.report().bytes(),
    })
}

pub fn refuse_overlap<'a>(destinations: impl Iterator<Item = &'a Export>) -> PyResult<()> {
    match Export::overlap(destinations) {
        true => Err(InvalidInputError::new_err("two destinations share memory")),
        false => Ok(()),
    }
}

pub fn is_past_the_end(error: &Error) -> bool {
    error.kind() == ErrorKind::InvalidRange
}

/// The refusal of a range says nothing of the object, so this asks.
pub fn no_bytes(get: Get) -> impl Future<Output = objring::Result<Object>> + Send {
    get.range(0..0).into_future()
}

fn limited<T>(items: &Bound<'_, PyAny>, read: impl Fn(&Bound<'_, PyAny>) -> PyResult<T>) -> PyResult<Vec<T>> {
    let items: Vec<T> = many(items)?.take(RANGES_MAX + 1).map(|item| read(&item?)).collect::<PyResult<_>>()?;
    match items.len() {
        ..=RANGES_MAX => Ok(items),
        _ => Err(LimitExceededError::new_err(format!("one call is limited to {RANGES_MAX} ranges"))),
    }
}

struct NoBytes;

impl ToPython for NoBytes {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        Ok(PyBytes::new(py, b"").into_any().unbind())
    }
}

impl ToPython for Copied {
    fn to_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.0.__bytes__(py).map(Py::into_any)
    }
}
