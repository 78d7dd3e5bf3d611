//! Listing, making and deleting buckets.

use super::pager::{Paged, Pager};
use super::request_builder::{RequestBuilder, call_options};
use super::{Client, List, Results};
use crate::engine::{Call, Job, inventory, request};
use crate::protocol::s3::bucket;
use crate::protocol::s3::inventory::Page;
use crate::protocol::s3::inventory::buckets::{BucketEntry, BucketListing};
use crate::{Error, IntoLocation, Location, Result};
use futures_util::future::BoxFuture;
use futures_util::stream;
use std::sync::Arc;

impl Client {
    /// Lists the account's buckets. AWS leaves out directory buckets.
    ///
    #[doc = example_with_client!()]
    /// let first = client.list_buckets().stream().next().await.transpose()?;
    /// assert_eq!(first.as_ref().map(|bucket| bucket.name()), Some("test"));
    /// # Ok(()) }
    /// ```
    pub fn list_buckets(&self) -> ListBuckets {
        ListBuckets { request: RequestBuilder::bucket(self, "LIST", Location::service()) }
    }

    /// Makes the bucket `s3://name`, in the client's region.
    pub fn create_bucket(&self, bucket: impl IntoLocation) -> CreateBucket {
        CreateBucket { request: whole_bucket(self, "CREATE", bucket) }
    }

    /// Deletes the bucket `s3://name`. One that holds objects or versions stays, with a
    /// [`Conflict`](crate::ErrorKind::Conflict).
    pub fn delete_bucket(&self, bucket: impl IntoLocation) -> DeleteBucket {
        DeleteBucket { request: whole_bucket(self, "DELETE", bucket) }
    }
}

pub(super) fn whole_bucket(client: &Client, operation: &'static str, bucket: impl IntoLocation) -> RequestBuilder {
    let mut request = RequestBuilder::bucket(client, operation, bucket);
    if request.location().is_some_and(|location| !location.key().is_empty()) {
        request.refuse(Error::invalid("a bucket's URL has no key"));
    }
    request
}

/// The options of a listing of buckets. A `timeout` applies to each page.
#[must_use = "call `stream`"]
pub struct ListBuckets {
    request: RequestBuilder,
}

/// The making of a bucket.
#[must_use = "a call does nothing until it is awaited"]
pub struct CreateBucket {
    request: RequestBuilder,
}

/// The deletion of a bucket.
#[must_use = "a call does nothing until it is awaited"]
pub struct DeleteBucket {
    request: RequestBuilder,
}

call_options!(ListBuckets, CreateBucket, DeleteBucket);

impl ListBuckets {
    /// The buckets, fetched a page at a time as they are taken. The stream ends after an error.
    pub fn stream(self) -> Results<'static, BucketEntry> {
        Pager::stream(self.request.finish().map(|(job, headers)| Pager::new(job, BucketListing { headers })))
    }
}

impl Paged for BucketListing {
    type Entry = BucketEntry;
    type Cursor = String;

    async fn fetch(&self, call: &Arc<Call>, token: Option<String>) -> Result<Page<BucketEntry, String>> {
        inventory::list_buckets(call, self, token.as_deref()).await
    }
}

impl DeleteBucket {
    /// Deletes the bucket's objects first, and reports each. The last result is the bucket's own, with an empty key.
    ///
    /// After any failure the bucket is left, with no result. Old versions are never deleted: if there are any, the
    /// last result is a [`Conflict`](crate::ErrorKind::Conflict) that says so.
    pub fn force(self) -> Results<'static, Location> {
        let (job, headers) = match self.request.finish() {
            Ok(call) => call,
            Err(error) => return Results::new(stream::iter([Err(error)])),
        };
        let (client, bucket) = (Client { tenant: Arc::clone(&job.tenant) }, job.location.clone());
        let listing = RequestBuilder::like(Job { operation: "LIST", ..job.clone() }, headers.clone());
        let deletions = client.delete_stream_with(List::new(listing).unordered().stream(), headers.clone());
        let last = Some((DeleteBucket { request: RequestBuilder::like(job, headers) }, bucket));
        Results::new(stream::unfold((deletions, last), |(mut deletions, last)| async move {
            if let Some(result) = deletions.next().await {
                let last = last.filter(|_| result.is_ok());
                return Some((result, (deletions, last)));
            }
            let (deletion, bucket) = last?;
            Some((deletion.await.map(|()| bucket), (deletions, None)))
        }))
    }
}

impl IntoFuture for CreateBucket {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            let location = job.location.clone();
            let create = job.run(async move |call| {
                let request = bucket::create(&location, call.tenant.sender.default_region().await, headers);
                request::perform(&call, &request).await
            });
            create.await.map(drop)
        })
    }
}

impl IntoFuture for DeleteBucket {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            job.run(async move |call| inventory::delete_bucket(&call, headers).await).await.map(drop)
        })
    }
}
