//! Streams of many calls. They take input only as they have room, and one failure does not end the rest.

use super::{Client, Object, Written};
use crate::engine::delete;
use crate::engine::fetch::Rank;
use crate::engine::scheduler::Holder;
use crate::protocol::s3::delete::BATCH_MAX_KEYS;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::payload::Payload;
use crate::{IntoLocation, Location, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryFutureExt};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

const DELETE_BATCHES_AT_ONCE: usize = 4;

/// A `Stream` of results. Dropping it cancels whatever is under way.
#[must_use = "a stream does nothing until it is polled"]
pub struct Results<'a, T>(BoxStream<'a, Result<T>>);

impl<'a, T> Results<'a, T> {
    pub(crate) fn new(results: impl Stream<Item = Result<T>> + Send + 'a) -> Results<'a, T> {
        Results(results.fuse().boxed())
    }

    /// The next result, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.0.next().await
    }
}

impl<T> Stream for Results<'_, T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Results<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Results").finish_non_exhaustive()
    }
}

impl Client {
    /// Reads many objects, and gives each as it finishes. Both a result and an error name their location.
    ///
    #[doc = example_with_client!()]
    /// let (mut results, mut bytes) = (client.get_many(["s3://test/greeting", "s3://test/missing"]), 0);
    /// while let Some(result) = results.next().await {
    ///     match result {
    ///         Ok(object) => bytes += object.bytes().len(),
    ///         Err(error) => assert_eq!(error.location().map(|at| at.key()), Some("missing")),
    ///     }
    /// }
    /// assert_eq!(bytes, 12);
    /// # Ok(()) }
    /// ```
    pub fn get_many<'a, I>(&self, objects: I) -> Results<'a, Object>
    where
        I: IntoIterator<Item: IntoLocation, IntoIter: Send + 'a>,
    {
        self.get_stream(stream::iter(objects))
    }

    /// As [`Client::get_many`], from a stream such as a listing.
    pub fn get_stream<'a>(&self, objects: impl Stream<Item: IntoLocation> + Send + 'a) -> Results<'a, Object> {
        let (client, holder) = (self.clone(), Holder::new());
        let gets = objects
            .map(move |object| client.get(object).allocate(Some(Rank::Among(holder))).map_ok(|(object, _held)| object));
        Results::new(gets.buffer_unordered(self.tenant.requests_max))
    }

    /// Writes many objects, and reports each as it finishes.
    pub fn put_many<'a, I, L, P>(&self, objects: I) -> Results<'a, Written>
    where
        I: IntoIterator<Item = (L, P), IntoIter: Send + 'a>,
        L: IntoLocation,
        P: Into<Payload>,
    {
        self.put_stream(stream::iter(objects))
    }

    /// As [`Client::put_many`], from a stream.
    pub fn put_stream<'a, L, P>(&self, objects: impl Stream<Item = (L, P)> + Send + 'a) -> Results<'a, Written>
    where
        L: IntoLocation,
        P: Into<Payload>,
    {
        let client = self.clone();
        let puts = objects.map(move |(object, bytes)| client.put(object, bytes).into_future());
        Results::new(puts.buffer_unordered(self.tenant.requests_max))
    }

    /// Deletes many objects, hundreds with each request, and reports each one.
    pub fn delete_many<'a, I>(&self, objects: I) -> Results<'a, Location>
    where
        I: IntoIterator<Item: IntoLocation, IntoIter: Send + 'a>,
    {
        self.delete_stream(stream::iter(objects))
    }

    /// As [`Client::delete_many`], from a stream such as a listing.
    pub fn delete_stream<'a>(&self, objects: impl Stream<Item: IntoLocation> + Send + 'a) -> Results<'a, Location> {
        self.delete_stream_with(objects, Headers::default())
    }

    pub(super) fn delete_stream_with<'a>(
        &self,
        objects: impl Stream<Item: IntoLocation> + Send + 'a,
        headers: Headers,
    ) -> Results<'a, Location> {
        let client = self.clone();
        let checked = objects.map(|object| object.into_location().and_then(Location::into_object));
        let batches = checked.ready_chunks(BATCH_MAX_KEYS).map(move |batch| {
            let (valid, malformed): (Vec<_>, Vec<_>) = batch.into_iter().partition(Result::is_ok);
            let deleting = client.clone().delete_batch(valid.into_iter().flatten().collect(), headers.clone());
            async move { malformed.into_iter().chain(deleting.await) }
        });
        Results::new(batches.buffer_unordered(DELETE_BATCHES_AT_ONCE).flat_map(stream::iter))
    }

    /// Gives a result for each key, in any order. Each error has its key's location.
    pub(crate) async fn delete_batch(self, mut batch: Vec<Location>, headers: Headers) -> Vec<Result<Location>> {
        batch.sort_by(|one, other| one.bucket().cmp(other.bucket()));
        let buckets: Vec<Vec<Location>> =
            batch.chunk_by(|one, other| one.bucket() == other.bucket()).map(Vec::from).collect();
        let mut results = Vec::new();
        for keys in buckets {
            let (job, owned, headers) = (self.call("DELETE", keys[0].clone()), keys.clone(), headers.clone());
            match job.run(async move |call| Ok(delete::batch(&call, owned, &headers).await)).await {
                Ok((outcomes, _)) => results.extend(outcomes),
                Err(error) => results.extend(keys.iter().map(|key| Err(error.clone().moved_to(key)))),
            }
        }
        results
    }
}
