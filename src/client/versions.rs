//! The versions of objects.

use super::buckets::whole_bucket;
use super::pager::{PAGE_MAX_ENTRIES, Paged, Pager};
use super::request_builder::{RequestBuilder, call_options};
use super::{Client, Results};
use crate::engine::{Call, inventory};
use crate::location::KEY_MAX_BYTES;
use crate::protocol::s3::inventory::versions::{VersionEntry, VersionListing};
use crate::protocol::s3::inventory::{Marker, Page};
use crate::{Error, IntoLocation, Result};
use futures_util::future::BoxFuture;
use std::sync::Arc;

impl Client {
    /// Lists the versions and delete markers of the keys that start with a prefix: by key, and the newest first.
    ///
    #[doc = example_with_client!()]
    /// client.set_versioning("s3://test", true).await?;
    /// client.put("s3://test/greeting", "goodbye").await?;
    /// let (mut versions, mut sizes) = (client.list_versions("s3://test/greeting").stream(), Vec::new());
    /// while let Some(version) = versions.next().await {
    ///     sizes.push(version?.size());
    /// }
    /// assert_eq!(sizes, [7, 12]);
    /// # Ok(()) }
    /// ```
    pub fn list_versions(&self, prefix: impl IntoLocation) -> ListVersions {
        let request = RequestBuilder::bucket(self, "LIST versions of", prefix);
        ListVersions { request, delimiter: None, page_size: None }
    }

    /// Has the bucket `s3://name` keep versions, or stop making new ones. Those that it has stay.
    pub fn set_versioning(&self, bucket: impl IntoLocation, enabled: bool) -> SetVersioning {
        SetVersioning { request: whole_bucket(self, "SET versioning of", bucket), enabled }
    }
}

/// The options of a listing of versions. A `timeout` applies to each page.
#[must_use = "call `stream`"]
pub struct ListVersions {
    request: RequestBuilder,
    delimiter: Option<String>,
    page_size: Option<u32>,
}

/// The turning on or off of a bucket's versioning.
#[must_use = "a call does nothing until it is awaited"]
pub struct SetVersioning {
    request: RequestBuilder,
    enabled: bool,
}

call_options!(ListVersions, SetVersioning);

impl ListVersions {
    /// Rolls up the keys that have `delimiter` after the prefix, as folders are.
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> ListVersions {
        self.delimiter = Some(delimiter.into()).filter(|delimiter| !delimiter.is_empty());
        self
    }

    /// Asks for this many versions at a time, from 1 to the default of 1,000.
    pub fn page_size(mut self, versions: u32) -> ListVersions {
        self.page_size = Some(versions.clamp(1, PAGE_MAX_ENTRIES));
        self
    }

    /// The entries, fetched a page at a time as they are taken. The stream ends after an error.
    pub fn stream(self) -> Results<'static, VersionEntry> {
        let ListVersions { mut request, delimiter, page_size } = self;
        if delimiter.as_ref().is_some_and(|delimiter| delimiter.len() > KEY_MAX_BYTES) {
            request.refuse(Error::limit(format!("a delimiter is limited to {KEY_MAX_BYTES} bytes")));
        }
        Pager::stream(request.finish().map(|(job, headers)| {
            let prefix = job.location.clone();
            Pager::new(job, VersionListing { prefix, delimiter, page_size, headers })
        }))
    }
}

impl Paged for VersionListing {
    type Entry = VersionEntry;
    type Cursor = Marker;

    async fn fetch(&self, call: &Arc<Call>, marker: Option<Marker>) -> Result<Page<VersionEntry, Marker>> {
        inventory::list_versions(call, self, marker.as_ref()).await
    }
}

impl IntoFuture for SetVersioning {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let enabled = self.enabled;
            job.run(async move |call| inventory::set_versioning(&call, enabled, headers).await).await.map(drop)
        })
    }
}
