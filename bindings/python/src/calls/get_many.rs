//! Reads of many objects at once.

use super::arguments::{elements, many, text, wrong_item};
use super::options::Options;
use super::read::{fill_slice, is_past_the_end, no_bytes, refuse_overlap};
use super::slice::Slice;
use crate::data::Data;
use crate::failure::{InvalidInputError, LimitExceededError, Result};
use crate::memory::{Borrower, Export};
use crate::results::Value;
use crate::running::{Call, Feed, Stream};
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, Order};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyString};
use std::sync::Arc;
use tokio::sync::mpsc;

const ITEMS_MAX: usize = 1 << 20;
const CALLS_AT_ONCE: usize = 1024;
/// Of the items whose slice needs the object's size.
const HEADS_AT_ONCE: usize = 64;

struct Wanted {
    url: String,
    slice: Slice,
}

struct WantedFeed {
    /// Both go at the iterator's end. The window bounds the channel.
    ends: Option<(Py<PyIterator>, mpsc::UnboundedSender<Wanted>)>,
    room: usize,
}

pub fn into_new_memory(client: &Client, items: &Bound<'_, PyAny>, window: i128, options: Options) -> Result<Stream> {
    let Ok(window @ 1..=ITEMS_MAX) = usize::try_from(window) else {
        return Err(InvalidInputError::new_err(format!("window is from 1 to {ITEMS_MAX}, not {window}")).into());
    };
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let feed = WantedFeed { ends: Some((many(items)?.unbind(), sender)), room: window };

    let (own, options) = (client.clone(), Arc::new(options));
    let get = move |url: &str| options.get(&own, url);
    let get_again = get.clone();
    let selected = stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(move |Wanted { url, slice }| {
        let get = get.clone();
        async move {
            match slice.select(get(&url)).await {
                Ok(selected) => (Ok(url), selected),
                // A download of no URL fails at once, and keeps the error's place in the order.
                Err(error) => (Err(error), get("")),
            }
        }
    });
    let results = client.batch_stream(selected.buffered(HEADS_AT_ONCE), Order::AsGiven).then(move |(url, outcome)| {
        let is_empty = outcome.as_ref().is_err_and(is_past_the_end);
        let describing = url.as_ref().ok().filter(|_| is_empty).map(|url| no_bytes(get_again(url)));
        async move {
            let data = Data::from(match describing {
                Some(describing) => describing.await?,
                None => url.and(outcome)?,
            });
            let len = data.__len__();
            Ok((Value::new(data), len))
        }
    });
    Ok(Stream::fed(results, feed, window))
}

impl Feed for WantedFeed {
    fn refill(&mut self, py: Python<'_>, taken: usize) -> Result<()> {
        self.room += taken;
        while let Some((items, sender)) = self.ends.as_ref().filter(|_| self.room > 0) {
            match items.bind(py).clone().next() {
                Some(item) => drop(sender.send(Wanted::new(&item?)?)),
                None => self.ends = None,
            }
            self.room -= 1;
        }
        Ok(())
    }
}

impl Wanted {
    fn new(item: &Bound<'_, PyAny>) -> PyResult<Wanted> {
        if item.is_instance_of::<PyString>() {
            return Ok(Wanted { url: item.extract()?, slice: Slice::default() });
        }
        match elements(item).as_deref() {
            Some([url, start, end]) => Ok(Wanted { url: text("a URL", url)?, slice: Slice::new(start, end)? }),
            _ => Err(wrong_item("a URL or (url, start, end)", item)),
        }
    }
}

pub fn into_destinations(
    borrower: &Borrower,
    items: &Bound<'_, PyAny>,
    return_exceptions: bool,
    options: &Options,
) -> Result<Call> {
    let mut wanted = Vec::new();
    for item in many(items)? {
        let item = item?;
        let (url, memory, slice) = match elements(&item).as_deref() {
            Some([url, memory]) => (url.clone(), memory.clone(), Slice::default()),
            Some([url, memory, start, end]) => (url.clone(), memory.clone(), Slice::new(start, end)?),
            _ => return Err(wrong_item("(url, destination) or (url, destination, start, end)", &item).into()),
        };
        if wanted.len() == ITEMS_MAX {
            return Err(LimitExceededError::new_err(format!("one call is limited to {ITEMS_MAX} destinations")).into());
        }
        wanted.push((text("a URL", &url)?, slice, Export::destination(&memory)?));
    }
    refuse_overlap(wanted.iter().map(|(.., export)| export))?;
    let (mut loans, mut fills) = (borrower.loans(), Vec::new());
    for (url, slice, export) in wanted {
        fills.push(fill_slice(items.py(), &mut loans, options.get(&borrower.client, url), slice, export)?);
    }
    let counts = stream::iter(fills).buffered(CALLS_AT_ONCE);
    let counts = counts.map(move |count| if return_exceptions { Ok(count) } else { count.map(Ok) });
    Ok(Call::with_loans(loans, counts.try_collect::<Vec<_>>()))
}
