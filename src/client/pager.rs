//! Fetches the pages of any listing as they are needed, and ends one that would go round for ever.

use super::Results;
use crate::engine::{Call, Job};
use crate::protocol::s3::inventory::Page;
use crate::{Error, Result};
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use std::sync::Arc;

pub(super) const PAGE_MAX_ENTRIES: u32 = 1000;
/// A caller who has taken this many is likely to want them all, and from then on a page is fetched ahead.
const ENTRIES_BEFORE_FETCHING_AHEAD: usize = 500;

/// What is being listed.
pub(super) trait Paged: Send + Sync + 'static {
    type Entry: Send + 'static;
    type Cursor: Clone + PartialEq + Send + 'static;

    async fn fetch(&self, call: &Arc<Call>, cursor: Option<Self::Cursor>) -> Result<Page<Self::Entry, Self::Cursor>>;
}

pub(super) struct Pager<L: Paged> {
    pub(super) job: Job,
    pub(super) listing: Arc<L>,
    pub(super) cursor: Option<L::Cursor>,
    /// An earlier cursor, renewed at each power of two, which a loop of any length comes back to.
    landmark: Option<L::Cursor>,
    pages: u64,
}

/// A page's entries, and the pager of the rest.
pub(super) type Fetched<L> = (Vec<<L as Paged>::Entry>, Option<Pager<L>>);

impl<L: Paged> Pager<L> {
    pub(super) fn new(job: Job, listing: L) -> Pager<L> {
        Pager { job, listing: Arc::new(listing), cursor: None, landmark: None, pages: 0 }
    }

    pub(super) async fn next(mut self) -> Result<Fetched<L>> {
        let (listing, cursor) = (Arc::clone(&self.listing), self.cursor.clone());
        let (page, _) = self.job.clone().run(async move |call| listing.fetch(&call, cursor).await).await?;
        if page.next.is_some() && (page.next == self.cursor || page.next == self.landmark) {
            let error = Error::protocol("the listing repeats a continuation token, and would never end");
            return Err(error.during(self.job.operation, &self.job.location));
        }
        self.pages += 1;
        if self.pages.is_power_of_two() {
            self.landmark.clone_from(&page.next);
        }
        self.cursor = page.next;
        Ok((page.entries, self.cursor.is_some().then_some(self)))
    }

    /// The entries of all pages. The stream ends after an error.
    pub(super) fn stream(pager: Result<Pager<L>>) -> Results<'static, L::Entry> {
        type Fetch<L> = BoxFuture<'static, Result<Fetched<L>>>;
        let first: Fetch<L> = async { pager?.next().await }.boxed();
        entries_of(stream::try_unfold((Some(first), 0), |(fetch, taken): (Option<Fetch<L>>, usize)| async move {
            let Some(fetch) = fetch else { return Ok(None) };
            let (entries, rest) = fetch.await?;
            let mut next = rest.map(|pager| pager.next().boxed());
            // Once polled, it goes on by itself, on a ring.
            if taken >= ENTRIES_BEFORE_FETCHING_AHEAD
                && let Some(fetched) = next.as_mut().and_then(|fetch| fetch.now_or_never())
            {
                next = Some(future::ready(fetched).boxed());
            }
            let taken = taken.saturating_add(entries.len());
            Ok(Some((entries, (next, taken))))
        }))
    }
}

pub(super) fn entries_of<T: Send + 'static>(
    pages: impl Stream<Item = Result<Vec<T>>> + Send + 'static,
) -> Results<'static, T> {
    Results::new(pages.map_ok(|entries| stream::iter(entries).map(Ok)).try_flatten())
}
