//! Writes and deletions of many objects. Python's iterator is read between rounds, so it may be of any length.

use super::arguments::{elements, many, text, wrong_item};
use super::options::Options;
use super::write;
use crate::data::Data;
use crate::failure::Result;
use crate::memory::{Borrower, Export, Source};
use crate::process_local::ProcessLocal;
use crate::running::Call;
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Bytes, Location};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList, PyMapping, PyString, PyTuple};
use std::collections::HashSet;
use std::future::ready;
use std::sync::Mutex;

const DELETIONS_PER_ROUND: usize = 10_000;
const PUTS_PER_ROUND: usize = 4096;
const PUTS_AT_ONCE: usize = 1024;
const BYTES_PER_ROUND: u64 = 256 << 20;
/// A larger object has parts enough to be worth a round.
const COPY_MAX_BYTES: usize = 16 << 20;

/// Calls that each take the next items of an iterator.
#[pyclass(frozen, module = "objring._native")]
pub struct Rounds {
    borrower: ProcessLocal<Borrower>,
    items: Py<PyIterator>,
    work: Work,
}

enum Work {
    Delete,
    Put(Box<Puts>),
}

struct Puts {
    options: Options,
    /// Code runs between its items, and may reuse a buffer.
    is_lazy: bool,
    /// An item whose URL the last round had too. It opens the next, so that the later one wins.
    held_back: Mutex<Option<Py<PyAny>>>,
}

impl Rounds {
    pub fn of_puts(borrower: Borrower, items: &Bound<'_, PyAny>, options: Options) -> PyResult<Rounds> {
        let items = items.cast::<PyMapping>().map_or(Ok(items.clone()), |all| all.items().map(Bound::into_any))?;
        let is_lazy = !items.is_instance_of::<PyList>() && !items.is_instance_of::<PyTuple>();
        Rounds::new(borrower, &items, Work::Put(Box::new(Puts { options, is_lazy, held_back: Mutex::default() })))
    }

    pub fn of_deletions(borrower: Borrower, urls: &Bound<'_, PyAny>) -> PyResult<Rounds> {
        Rounds::new(borrower, urls, Work::Delete)
    }

    fn new(borrower: Borrower, items: &Bound<'_, PyAny>, work: Work) -> PyResult<Rounds> {
        Ok(Rounds { borrower: ProcessLocal::new(borrower), items: many(items)?.unbind(), work })
    }
}

#[pymethods]
impl Rounds {
    /// `None` at the end.
    fn next_round(&self, py: Python<'_>) -> Result<Option<Call>> {
        let (borrower, items) = (self.borrower.get()?, self.items.bind(py).clone());
        match &self.work {
            Work::Delete => deletions(borrower, items),
            Work::Put(puts) => puts.next_round(borrower, items),
        }
    }
}

fn deletions(borrower: &Borrower, urls: Bound<'_, PyIterator>) -> Result<Option<Call>> {
    let location = |url: PyResult<Bound<'_, PyAny>>| Ok(text("a URL", &url?)?.parse()?);
    let locations: Vec<Location> = urls.take(DELETIONS_PER_ROUND).map(location).collect::<Result<_>>()?;
    let deleting = |locations| borrower.client.delete_many(locations).try_for_each(|_| ready(Ok(())));
    Ok((!locations.is_empty()).then(|| Call::new(deleting(locations))))
}

impl Puts {
    fn next_round(&self, borrower: &Borrower, items: Bound<'_, PyIterator>) -> Result<Option<Call>> {
        let py = items.py();
        let first = crate::lock(&self.held_back).take().map(|item| Ok(item.into_bound(py)));
        let (mut loans, mut puts, mut locations, mut bytes) = (borrower.loans(), Vec::new(), HashSet::new(), 0);
        for item in first.into_iter().chain(items).take(PUTS_PER_ROUND) {
            let item = item?;
            let Some([url, data]) = elements(&item).and_then(|pair| <[_; 2]>::try_from(pair).ok()) else {
                return Err(wrong_item("(url, data)", &item).into());
            };
            let location: Location = text("a URL", &url)?.parse()?;
            if !locations.insert(location.clone()) {
                *crate::lock(&self.held_back) = Some(item.unbind());
                break;
            }
            let exports = write::exports(&data)?;
            let may_change = self.is_lazy && !is_immutable(&data);
            let can_copy = !exports.iter().any(Export::is_on_gpu)
                && exports.iter().map(Export::len).sum::<usize>() <= COPY_MAX_BYTES;
            let pieces = match may_change && can_copy {
                true => write::lend(py, &mut borrower.loans(), exports)?.iter().map(copied).collect(),
                false => write::lend(py, &mut loans, exports)?,
            };
            bytes += pieces.iter().map(Source::len).sum::<u64>();
            puts.push(write::put(&borrower.client, location, pieces, &self.options));
            if self.is_lazy && bytes >= BYTES_PER_ROUND || may_change && !can_copy {
                break;
            }
        }
        let writing = |puts| stream::iter::<Vec<_>>(puts).buffered(PUTS_AT_ONCE).try_collect::<Vec<_>>();
        Ok((!puts.is_empty()).then(|| Call::with_loans(loans, writing(puts))))
    }
}

fn is_immutable(data: &Bound<'_, PyAny>) -> bool {
    data.is_instance_of::<PyBytes>() || data.is_instance_of::<PyString>() || data.is_instance_of::<Data>()
}

fn copied(piece: &Source) -> Source {
    match piece {
        Source::Host(bytes) => Source::Host(Bytes::copy_from_slice(bytes)),
        Source::Gpu(_) => unreachable!("only the host's bytes are copied"),
    }
}
