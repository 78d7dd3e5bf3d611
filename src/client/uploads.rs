//! Multipart uploads that were left unfinished, by anyone. Their parts cost money until they are aborted.

use super::pager::{PAGE_MAX_ENTRIES, Paged, Pager};
use super::request_builder::{RequestBuilder, call_options};
use super::{Client, Results};
use crate::engine::inventory::{self, UploadCursor};
use crate::engine::{Call, Job};
use crate::protocol::s3::inventory::Page;
use crate::protocol::s3::inventory::uploads::{UploadEntry, UploadListing};
use crate::{Error, ErrorKind, IntoLocation, Result};
use futures_util::future::{self, BoxFuture};
use futures_util::{StreamExt, stream};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const ABORTS_AT_ONCE: usize = 16;

impl Client {
    /// Lists the unfinished multipart uploads to keys that start with a prefix. Some may still be under way.
    ///
    #[doc = example_with_client!()]
    /// let week = std::time::Duration::from_secs(7 * 24 * 3600);
    /// let mut aborted = client.list_uploads("s3://test/logs/").older_than(week).abort();
    /// while let Some(upload) = aborted.next().await {
    ///     println!("aborted the upload to {}", upload?.location());
    /// }
    /// # Ok(()) }
    /// ```
    pub fn list_uploads(&self, prefix: impl IntoLocation) -> ListUploads {
        ListUploads { request: RequestBuilder::bucket(self, "LIST uploads to", prefix), age: None, page_size: None }
    }

    /// Discards the upload with this id, and its parts. If there is none, most servers say [`ErrorKind::NotFound`].
    pub fn abort_upload(&self, object: impl IntoLocation, id: impl Into<String>) -> AbortUpload {
        AbortUpload::new(RequestBuilder::object(self, "ABORT", object), id.into())
    }
}

/// The options of a listing of uploads. A `timeout` applies to each page, and to each abort.
#[must_use = "call `stream` or `abort`"]
pub struct ListUploads {
    request: RequestBuilder,
    age: Option<Duration>,
    page_size: Option<u32>,
}

/// The aborting of one upload.
#[must_use = "a call does nothing until it is awaited"]
pub struct AbortUpload {
    request: RequestBuilder,
    id: String,
}

call_options!(ListUploads, AbortUpload);

impl ListUploads {
    /// Leaves out those that began less than `age` ago. A server that gives no times is [`ErrorKind::Unsupported`].
    pub fn older_than(mut self, age: Duration) -> ListUploads {
        self.age = Some(age);
        self
    }

    /// Asks for this many uploads at a time, from 1 to 1,000.
    pub fn page_size(mut self, uploads: u32) -> ListUploads {
        self.page_size = Some(uploads.clamp(1, PAGE_MAX_ENTRIES));
        self
    }

    /// The uploads, fetched a page at a time as they are taken. The stream ends after an error.
    pub fn stream(self) -> Results<'static, UploadEntry> {
        Pager::stream(self.pager())
    }

    /// Aborts the uploads, and reports each. One that has ended since it was listed is left out.
    pub fn abort(self) -> Results<'static, UploadEntry> {
        let pager = match self.pager() {
            Ok(pager) => pager,
            Err(error) => return Results::new(stream::iter([Err(error)])),
        };
        let (job, headers) = (pager.job.clone(), pager.listing.listing.headers.clone());
        let aborts = Pager::stream(Ok(pager)).map(move |listed| {
            let (job, headers) = (job.clone(), headers.clone());
            async move {
                let upload = listed?;
                let job = Job { operation: "ABORT", location: upload.location().clone().into_object()?, ..job };
                match AbortUpload::new(RequestBuilder::like(job, headers), upload.id().to_owned()).await {
                    Err(error) if error.kind() == ErrorKind::NotFound && error.code() != Some("NoSuchBucket") => {
                        Ok(None)
                    }
                    outcome => outcome.map(|()| Some(upload)),
                }
            }
        });
        Results::new(aborts.buffered(ABORTS_AT_ONCE).filter_map(|outcome| future::ready(outcome.transpose())))
    }

    fn pager(self) -> Result<Pager<Selection>> {
        let (job, headers) = self.request.finish()?;
        let listing = UploadListing { prefix: job.location.clone(), page_size: self.page_size, headers };
        Ok(Pager::new(job, Selection { listing, age: self.age, now: SystemTime::now() }))
    }
}

struct Selection {
    listing: UploadListing,
    age: Option<Duration>,
    now: SystemTime,
}

impl Paged for Selection {
    type Entry = UploadEntry;
    type Cursor = UploadCursor;

    async fn fetch(&self, call: &Arc<Call>, cursor: Option<UploadCursor>) -> Result<Page<UploadEntry, UploadCursor>> {
        let mut page = inventory::list_uploads(call, &self.listing, cursor.unwrap_or_default()).await?;
        let Some(least) = self.age else { return Ok(page) };
        if page.entries.iter().any(|upload| upload.started().is_none()) {
            return Err(Error::new(ErrorKind::Unsupported, "the server does not say when its uploads began"));
        }
        let age = |upload: &UploadEntry| self.now.duration_since(upload.started()?).ok();
        page.entries.retain(|upload| age(upload).unwrap_or_default() >= least);
        Ok(page)
    }
}

impl AbortUpload {
    fn new(mut request: RequestBuilder, id: String) -> AbortUpload {
        // Without an id, the request would delete the object.
        if id.trim().is_empty() {
            request.refuse(Error::invalid("an upload's id cannot be empty"));
        }
        AbortUpload { request, id }
    }
}

impl IntoFuture for AbortUpload {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, headers) = self.request.finish()?;
            job.run(async move |call| inventory::abort_upload(&call, &self.id, headers).await).await.map(drop)
        })
    }
}
