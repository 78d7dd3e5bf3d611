//! Listing objects, and adding them up.

use super::pager::{PAGE_MAX_ENTRIES, Pager};
use super::request_builder::{RequestBuilder, call_options};
use super::{Client, Results, walk};
use crate::location::{IntoLocation, KEY_MAX_BYTES};
use crate::protocol::s3::list::{ListEntry, Listing};
use crate::{Error, Result};
use futures_util::TryStreamExt;
use futures_util::future::{self, BoxFuture};

impl Client {
    /// Lists the keys that start with a prefix, such as `s3://bucket/logs/`, or all of `s3://bucket`.
    ///
    /// They come in the order of their bytes, except from a directory bucket, which has no order.
    ///
    #[doc = example_with_client!()]
    /// let (mut entries, mut keys) = (client.list("s3://test/gr").stream(), Vec::new());
    /// while let Some(entry) = entries.next().await {
    ///     keys.push(entry?.key().to_owned());
    /// }
    /// assert_eq!(keys, ["greeting"]);
    /// # Ok(()) }
    /// ```
    pub fn list(&self, prefix: impl IntoLocation) -> List {
        List::new(RequestBuilder::bucket(self, "LIST", prefix))
    }

    /// Counts the objects whose keys start with a prefix, and their bytes. Old versions and parts are not counted.
    ///
    #[doc = example_with_client!()]
    /// let usage = client.usage("s3://test").await?;
    /// assert_eq!((usage.objects(), usage.bytes()), (1, 12));
    /// # Ok(()) }
    /// ```
    pub fn usage(&self, prefix: impl IntoLocation) -> GetUsage {
        GetUsage { request: RequestBuilder::bucket(self, "LIST", prefix) }
    }
}

/// The options of a listing. A `timeout` applies to each page.
#[must_use = "call `stream`"]
pub struct List {
    request: RequestBuilder,
    delimiter: Option<String>,
    start_after: Option<String>,
    page_size: Option<u32>,
    is_unordered: bool,
}

/// The adding up of a prefix. Awaiting it gives a [`Usage`]. A `timeout` applies to each page of its listing.
#[must_use = "a call does nothing until it is awaited"]
pub struct GetUsage {
    request: RequestBuilder,
}

/// What a prefix holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    objects: u64,
    bytes: u64,
}

call_options!(List, GetUsage);

impl List {
    pub(super) fn new(request: RequestBuilder) -> List {
        List { request, delimiter: None, start_after: None, page_size: None, is_unordered: false }
    }

    /// Rolls up the keys that have `delimiter` after the prefix, as folders are.
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> List {
        self.delimiter = Some(delimiter.into()).filter(|delimiter| !delimiter.is_empty());
        self
    }

    /// Leaves out the keys up to and including this one.
    pub fn start_after(mut self, key: impl Into<String>) -> List {
        self.start_after = Some(key.into()).filter(|key| !key.is_empty());
        self
    }

    /// Asks for this many keys at a time, from 1 to the default of 1,000.
    pub fn page_size(mut self, keys: u32) -> List {
        self.page_size = Some(keys.clamp(1, PAGE_MAX_ENTRIES));
        self
    }

    /// Gives up the order, so that large folders can be listed in parallel, by up to 16 requests. Each key comes once.
    ///
    /// With a delimiter or a start key, it changes nothing.
    pub fn unordered(mut self) -> List {
        self.is_unordered = true;
        self
    }

    /// The entries, fetched a page at a time as they are taken. The stream ends after an error.
    ///
    /// Once over 500 have been taken, the next page is fetched while the last is being read.
    pub fn stream(self) -> Results<'static, ListEntry> {
        let in_parallel = self.is_unordered && self.delimiter.is_none() && self.start_after.is_none();
        match self.pager() {
            Ok(pager) if in_parallel => walk::entries(pager),
            pager => Pager::stream(pager),
        }
    }

    /// The page that `token` stands for, and the token of the next.
    #[cfg(feature = "object_store")]
    pub(crate) async fn page(self, token: Option<String>) -> Result<(Vec<ListEntry>, Option<String>)> {
        let mut pager = self.pager()?;
        pager.cursor = token;
        let (entries, rest) = pager.next().await?;
        Ok((entries, rest.and_then(|pager| pager.cursor)))
    }

    fn pager(mut self) -> Result<Pager<Listing>> {
        if [&self.delimiter, &self.start_after].into_iter().flatten().any(|text| text.len() > KEY_MAX_BYTES) {
            self.request.refuse(Error::limit(format!("a delimiter or start key is limited to {KEY_MAX_BYTES} bytes")));
        }
        let List { request, delimiter, start_after, page_size, .. } = self;
        let (job, headers) = request.finish()?;
        let prefix = job.location.clone();
        Ok(Pager::new(job, Listing { prefix, delimiter, start_after, page_size, headers }))
    }
}

impl Usage {
    /// The number of objects.
    pub fn objects(&self) -> u64 {
        self.objects
    }

    /// The sum of their sizes.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl IntoFuture for GetUsage {
    type Output = Result<Usage>;
    type IntoFuture = BoxFuture<'static, Result<Usage>>;

    fn into_future(self) -> Self::IntoFuture {
        let add = |sum: Usage, entry: ListEntry| {
            future::ok(Usage { objects: sum.objects + 1, bytes: sum.bytes.saturating_add(entry.size()) })
        };
        Box::pin(List::new(self.request).unordered().stream().try_fold(Usage::default(), add))
    }
}
