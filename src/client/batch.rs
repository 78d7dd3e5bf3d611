//! Many downloads, each with its own range, destination and tag.

use super::{Client, Destination, FillError, Filled, Get, Object, Saved};
use crate::Result;
use crate::engine::fetch::Rank;
use crate::engine::scheduler::Holder;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::sync::watch;

/// The order in which a [`Batch`] gives its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// That of its items. Later ones run meanwhile, and their results wait in up to a quarter of the memory limit.
    AsGiven,
    /// Each as soon as it has ended.
    AsFinished,
}

/// A download with its destination: a [`Get`] alone for new memory, or paired with a buffer or a file's path.
pub trait BatchItem: sealed::Sealed<Self::Output> + Send + 'static {
    /// What the same download would give outside a batch.
    type Output: Send + 'static;
}

mod sealed {
    pub struct Place(pub(super) super::Rank);

    /// What a result counts against while it waits in the batch.
    pub type Held = Option<Box<dyn Send>>;

    pub trait Sealed<T> {
        fn run(self, place: Place) -> impl Future<Output = (T, Held)> + Send;
    }
}

impl BatchItem for Get {
    type Output = Result<Object>;
}

impl sealed::Sealed<Result<Object>> for Get {
    fn run(self, place: sealed::Place) -> impl Future<Output = (Result<Object>, sealed::Held)> + Send {
        self.allocate(Some(place.0)).map(|outcome| match outcome {
            Ok((object, permit)) => (Ok(object), Some(Box::new(permit) as Box<dyn Send>)),
            Err(error) => (Err(error), None),
        })
    }
}

impl<B: Destination> BatchItem for (Get, B) {
    type Output = Result<Filled<B>, FillError<B>>;
}

impl<B: Destination> sealed::Sealed<Result<Filled<B>, FillError<B>>> for (Get, B) {
    fn run(self, _: sealed::Place) -> impl Future<Output = (Result<Filled<B>, FillError<B>>, sealed::Held)> + Send {
        self.0.fill(self.1).map(|outcome| (outcome, None))
    }
}

impl BatchItem for (Get, PathBuf) {
    type Output = Result<Saved>;
}

impl sealed::Sealed<Result<Saved>> for (Get, PathBuf) {
    fn run(self, _: sealed::Place) -> impl Future<Output = (Result<Saved>, sealed::Held)> + Send {
        self.0.to_file(self.1).map(|outcome| (outcome, None))
    }
}

/// A `Stream` of each item's tag and result. One failure does not end the rest. Dropping it cancels all.
#[must_use = "a stream does nothing until it is polled"]
pub struct Batch<'a, T, O>(BoxStream<'a, (T, O)>);

impl Client {
    /// Runs many downloads, each with a tag of yours. It takes items only as it has room for them.
    ///
    #[doc = example_with_client!()]
    /// let words = [("second", 7..12), ("first", 0..5)];
    /// let items = words.map(|(tag, range)| (tag, client.get("s3://test/greeting").range(range)));
    /// let mut batch = client.batch(items, objring::Order::AsGiven);
    /// let (tag, object) = batch.next().await.ok_or("it has two")?;
    /// assert_eq!((tag, &object?.bytes()[..]), ("second", &b"world"[..]));
    /// # Ok(()) }
    /// ```
    pub fn batch<'a, T, D, I>(&self, items: I, order: Order) -> Batch<'a, T, D::Output>
    where
        T: Send + 'a,
        D: BatchItem,
        I: IntoIterator<Item = (T, D), IntoIter: Send + 'a>,
    {
        self.batch_stream(stream::iter(items), order)
    }

    /// As [`Client::batch`], from a stream.
    pub fn batch_stream<'a, T, D>(
        &self,
        items: impl Stream<Item = (T, D)> + Send + 'a,
        order: Order,
    ) -> Batch<'a, T, D::Output>
    where
        T: Send + 'a,
        D: BatchItem,
    {
        let (holder, (given, next), at_once) = (Holder::new(), watch::channel(0), self.tenant.requests_max);
        let calls = items.zip(stream::iter(0..)).map(move |((tag, item), number)| {
            let rank = if order == Order::AsGiven { Rank::InOrder(number, next.clone()) } else { Rank::Among(holder) };
            item.run(sealed::Place(rank)).map(|output| (tag, output))
        });
        let results = match order {
            Order::AsGiven => calls.buffered(at_once).left_stream(),
            Order::AsFinished => calls.buffer_unordered(at_once).right_stream(),
        };
        let hand_over = move |(tag, (output, _held))| {
            given.send_modify(|count| *count += 1);
            (tag, output)
        };
        Batch(results.map(hand_over).fuse().boxed())
    }
}

impl<T, O> Batch<'_, T, O> {
    /// The next tag and result, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<(T, O)> {
        self.0.next().await
    }
}

impl<T, O> Stream for Batch<'_, T, O> {
    type Item = (T, O);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<(T, O)>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T, O> fmt::Debug for Batch<'_, T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").finish_non_exhaustive()
    }
}
