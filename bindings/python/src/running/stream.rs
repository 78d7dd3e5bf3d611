//! Many results, which Python takes a handful at a time.

use super::Call;
use crate::failure::{ClosedError, Failure, Result};
use crate::lock;
use crate::process_local::ProcessLocal;
use crate::results::{ToPython, Value};
use futures_util::stream::BoxStream;
use futures_util::{Stream as RustStream, StreamExt};
use objring::Results;
use pyo3::prelude::*;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

const HANDFUL_MAX: usize = 256;
/// What Python has taken no longer counts against the memory limit.
const HANDFUL_MAX_BYTES: usize = 8 << 20;

/// Draws a stream's work from a Python iterator, which only a Python thread may advance.
pub trait Feed: Send {
    /// Tops up, now that `taken` more results are gone.
    fn refill(&mut self, py: Python<'_>, taken: usize) -> Result<()>;
}

/// Results in order. Closing it cancels what is under way.
#[pyclass(frozen, module = "objring._native")]
pub struct Stream(ProcessLocal<Arc<Mutex<Option<State>>>>);

struct State {
    /// Each with the bytes that it holds.
    results: BoxStream<'static, Result<(Value, usize)>>,
    feed: Option<Box<dyn Feed>>,
    handful_max: usize,
    last_handful: usize,
    /// It is raised once the results before it have been taken.
    failure: Option<Failure>,
}

impl Stream {
    /// A handful stays within a `page`, since looking past its end would request the next.
    pub fn of<T: ToPython>(results: Results<'static, T>, page: Option<u32>) -> Stream {
        let most = page.map_or(HANDFUL_MAX, |entries| (entries as usize).clamp(1, HANDFUL_MAX));
        Stream::new(results.map(|result| Ok((Value::new(result?), 0))).boxed(), None, most)
    }

    /// Most of the `window` of items stays under way while Python works through a handful.
    pub fn fed<S>(results: S, feed: impl Feed + 'static, window: usize) -> Stream
    where
        S: RustStream<Item = Result<(Value, usize)>> + Send + 'static,
    {
        Stream::new(results.fuse().boxed(), Some(Box::new(feed)), (window / 4).clamp(1, HANDFUL_MAX))
    }

    fn new(results: BoxStream<'static, Result<(Value, usize)>>, feed: Option<Box<dyn Feed>>, most: usize) -> Stream {
        let state = State { results, feed, handful_max: most, last_handful: 0, failure: None };
        Stream(ProcessLocal::new(Arc::new(Mutex::new(Some(state)))))
    }
}

#[pymethods]
impl Stream {
    /// A call that waits for one result, and gives it with those that are ready. At the end it gives none.
    fn take(&self, py: Python<'_>, return_exceptions: bool) -> Result<Call> {
        let slot = Arc::clone(self.0.get()?);
        let state = lock(&slot).take();
        let mut state = state.ok_or_else(|| ClosedError::new_err("the iterator is closed"))?;
        if let Some(failure) = state.failure.take() {
            return Err(failure);
        }
        if let Some(feed) = &mut state.feed {
            feed.refill(py, state.last_handful)?;
        }
        Ok(Call::new(async move {
            let handful = poll_fn(|cx| state.poll_handful(cx, return_exceptions)).await?;
            *lock(&slot) = Some(state);
            Result::Ok(handful)
        }))
    }

    fn close(&self) {
        let state = self.0.own().and_then(|slot| lock(slot).take());
        drop(state);
    }
}

impl State {
    fn poll_handful(&mut self, cx: &mut Context<'_>, return_exceptions: bool) -> Poll<Result<Vec<Result<Value>>>> {
        let (mut handful, mut bytes) = (Vec::new(), 0);
        while handful.len() < self.handful_max && bytes < HANDFUL_MAX_BYTES && self.failure.is_none() {
            match self.results.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok((value, len)))) => {
                    handful.push(Ok(value));
                    bytes += len;
                }
                Poll::Ready(Some(Err(failure))) if return_exceptions => handful.push(Err(failure)),
                Poll::Ready(Some(Err(failure))) if handful.is_empty() => return Poll::Ready(Err(failure)),
                Poll::Ready(Some(Err(failure))) => self.failure = Some(failure),
                Poll::Pending if handful.is_empty() => return Poll::Pending,
                Poll::Pending | Poll::Ready(None) => break,
            }
        }
        self.last_handful = handful.len();
        Poll::Ready(Ok(handful))
    }
}
