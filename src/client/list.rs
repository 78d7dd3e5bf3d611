//! Listing.

use super::request_builder::{RequestBuilder, call_options};
use super::{Client, Results};
use crate::engine::{Job, request};
use crate::location::{IntoLocation, KEY_MAX_BYTES};
use crate::protocol::s3::list::{ListEntry, Listing};
use crate::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::sync::Arc;

impl Client {
    /// Lists the keys that start with a prefix, such as `s3://bucket/logs/`, or all of `s3://bucket`.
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
        List {
            request: RequestBuilder::bucket(self, "LIST", prefix),
            delimiter: None,
            start_after: None,
            page_size: None,
        }
    }
}

/// The options of a listing. A `timeout` applies to each page.
#[must_use = "call `stream`"]
pub struct List {
    request: RequestBuilder,
    delimiter: Option<String>,
    start_after: Option<String>,
    page_size: Option<u32>,
}

call_options!(List);

impl List {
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
        self.page_size = Some(keys.clamp(1, 1000));
        self
    }

    /// The entries, fetched a page at a time as they are taken. The stream ends after an error.
    pub fn stream(self) -> Results<'static, ListEntry> {
        let pages = stream::try_unfold(Some(self.pager()), async |pager: Option<Result<Pager>>| match pager {
            Some(pager) => pager?.next().await.map(|(entries, rest)| Some((entries, rest.map(Ok)))),
            None => Ok(None),
        });
        Results::new(pages.map_ok(|entries| stream::iter(entries).map(Ok)).try_flatten())
    }

    /// The page that `token` stands for, and the token of the next.
    #[cfg(feature = "object_store")]
    pub(crate) async fn page(self, token: Option<String>) -> Result<(Vec<ListEntry>, Option<String>)> {
        let (entries, rest) = Pager { token, ..self.pager()? }.next().await?;
        Ok((entries, rest.and_then(|pager| pager.token)))
    }

    fn pager(mut self) -> Result<Pager> {
        if [&self.delimiter, &self.start_after].into_iter().flatten().any(|text| text.len() > KEY_MAX_BYTES) {
            self.request.refuse(Error::limit(format!("a delimiter or start key is limited to {KEY_MAX_BYTES} bytes")));
        }
        let List { request, delimiter, start_after, page_size } = self;
        request.finish().map(|(job, headers)| {
            let listing =
                Arc::new(Listing { prefix: job.location.clone(), delimiter, start_after, page_size, headers });
            Pager { job, listing, token: None, landmark: None, pages: 0 }
        })
    }
}

struct Pager {
    job: Job,
    listing: Arc<Listing>,
    token: Option<String>,
    /// An earlier token, renewed at each power of two, which a loop of any length comes back to.
    landmark: Option<String>,
    pages: u64,
}

impl Pager {
    async fn next(mut self) -> Result<(Vec<ListEntry>, Option<Pager>)> {
        let (listing, token) = (Arc::clone(&self.listing), self.token.clone());
        let fetch = self.job.clone().run(async move |call| request::list_page(&call, &listing, token.as_deref()).await);
        let (page, _) = fetch.await?;
        if page.next.is_some() && [&self.token, &self.landmark].contains(&&page.next) {
            let error = Error::protocol("the listing repeats a continuation token, and would never end");
            return Err(error.during(self.job.operation, &self.job.location));
        }
        self.pages += 1;
        if self.pages.is_power_of_two() {
            self.landmark.clone_from(&page.next);
        }
        self.token = page.next;
        Ok((page.entries, self.token.is_some().then_some(self)))
    }
}
