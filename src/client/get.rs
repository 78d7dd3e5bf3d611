//! Reading an object, or only its description.

use super::request_builder::{RequestBuilder, call_options, object_options};
use super::{Client, Destination, FillError, Filled, Object, Ranges, Reader, Saved};
use crate::engine::fetch::{self, Selection};
use crate::engine::limits::Holder;
use crate::engine::{Call, Job, control};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, IntoLocation, Result};
use futures_util::future::BoxFuture;
use objring_runtime::TaskError;
use std::ops::{Bound, Range, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const RANGES_MAX: usize = 65_536;
/// Reading this much takes about as long as a request does.
const DEFAULT_MERGE_GAP_BYTES: u64 = 1 << 20;
/// Servers read offsets as signed numbers.
const OFFSET_MAX: u64 = i64::MAX as u64;

impl Client {
    /// Reads an object. Await the result for its bytes, or choose another destination on [`Get`].
    ///
    #[doc = example_with_client!()]
    /// let object = client.get(("test", "greeting")).range(..5).await?;
    /// assert_eq!((&object.bytes()[..], object.info().size()), (&b"hello"[..], Some(12)));
    ///
    /// let missing = client.get("s3://test/missing").await.unwrap_err();
    /// assert_eq!(missing.kind(), objring::ErrorKind::NotFound);
    /// # Ok(()) }
    /// ```
    pub fn get(&self, object: impl IntoLocation) -> Get {
        let request = RequestBuilder::object(self, "GET", object);
        Get { request, version: None, selection: Selection::Whole, merge_gap: DEFAULT_MERGE_GAP_BYTES }
    }

    /// Asks for an object's size, ETag and metadata.
    pub fn head(&self, object: impl IntoLocation) -> Head {
        Head { request: RequestBuilder::object(self, "HEAD", object), version: None }
    }
}

/// A download. Awaiting it gives an [`Object`], which must fit the memory limit.
#[must_use = "a call does nothing until it is awaited"]
pub struct Get {
    request: RequestBuilder,
    version: Option<String>,
    selection: Selection,
    merge_gap: u64,
}

/// A HEAD request. Awaiting it gives an [`ObjectInfo`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Head {
    request: RequestBuilder,
    version: Option<String>,
}

call_options!(Get, Head);
object_options!(Get, Head);

macro_rules! read_options {
    ($($builder:ident),*) => {$(
        impl $builder {
            /// Reads this version, not the latest.
            pub fn version(mut self, id: impl Into<String>) -> Self {
                self.version = Some(id.into());
                self
            }

            /// Fails with [`ErrorKind::NotModified`] unless the object was written after `time`.
            pub fn if_modified_since(self, time: SystemTime) -> Self {
                self.header("if-modified-since", http_date(time))
            }

            /// Fails with [`ErrorKind::PreconditionFailed`] if the object was written after `time`.
            pub fn if_unmodified_since(self, time: SystemTime) -> Self {
                self.header("if-unmodified-since", http_date(time))
            }
        }
    )*};
}

read_options!(Get, Head);

impl Get {
    /// Reads only these bytes. A range that runs past the end stops there; one that starts past it is an error.
    ///
    /// An empty range, such as `5..5` or `5..=4`, gives no bytes. One that ends earlier still is an error.
    pub fn range(mut self, range: impl RangeBounds<u64>) -> Get {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.checked_add(1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        match end {
            _ if start > OFFSET_MAX => {
                self.request.refuse(Error::new(ErrorKind::InvalidRange, "the range starts past the end of any object"));
            }
            Some(end) if end < start => self.request.refuse(backwards(&(start..end))),
            Some(end) if end == start => self.selection = Selection::Empty,
            Some(end) if end <= OFFSET_MAX => self.selection = Selection::Range(ByteRange::Bounded { start, end }),
            _ => self.selection = Selection::Range(ByteRange::From(start)),
        }
        self
    }

    /// Reads only the last `len` bytes, or the whole of a shorter object. Zero gives no bytes.
    pub fn suffix(mut self, len: u64) -> Get {
        let len = len.min(OFFSET_MAX);
        self.selection = if len == 0 { Selection::Empty } else { Selection::Range(ByteRange::Suffix(len)) };
        self
    }

    /// For [`Get::ranges`]: ranges at most this far apart are read with one request. The default is 1 MiB.
    pub fn merge_gap(mut self, bytes: u64) -> Get {
        self.merge_gap = bytes;
        self
    }

    /// Verifies this download even if the client's [`verify_downloads`](super::ClientBuilder::verify_downloads) is off.
    ///
    /// What a NIC wrote straight into a GPU is copied back for that.
    pub fn read_back(mut self) -> Get {
        self.request.headers.ask_for_checksum();
        self
    }

    /// Fills the front of `buffer`, on the host or on a GPU. The buffer comes back on failure too.
    ///
    /// It does not count against the memory limit. If the future is dropped, the buffer is freed once the kernel,
    /// the NIC and the GPU have let go of it. On a GPU, the bytes are visible to all work that is launched afterwards.
    ///
    #[doc = example_with_client!()]
    /// let filled = client.get("s3://test/greeting").fill(objring::Buffer::new(4096)).await?;
    /// assert_eq!(filled.bytes(), b"hello, world");
    ///
    /// let failure = client.get("s3://test/missing").fill(filled.into_buffer()).await.unwrap_err();
    /// assert_eq!(failure.into_parts().1.map(|buffer| buffer.len()), Some(4096));
    /// # Ok(()) }
    /// ```
    pub fn fill<B: Destination>(self, buffer: B) -> impl Future<Output = Result<Filled<B>, FillError<B>>> + Send {
        buffer.filled_by(self)
    }

    pub(super) async fn fill_lent<B: Send + 'static, L: Future<Output = Option<B>>, F>(
        self,
        buffer: B,
        lend: impl FnOnce(B) -> (B, L),
        download: impl FnOnce(Arc<Call>, ObjectRef, Selection, B) -> F + Send + 'static,
    ) -> Result<Filled<B>, FillError<B>>
    where
        F: Future<Output = Result<ObjectInfo>> + 'static,
    {
        let selection = self.selection;
        let (job, source) = match source(self.request, self.version) {
            Ok(call) => call,
            Err(error) => return Err(FillError { error, buffer: Some(buffer) }),
        };
        let (lent, loan) = lend(buffer);
        let process = job.tenant.engine.process;
        let forked_before = process.has_forked();
        let outcome = job.run(move |call| download(call, source, selection, lent)).await;
        if process.has_forked() && !forked_before {
            // In a child, a slice that a ring thread held at the fork never comes back.
            return Err(FillError { error: TaskError::Forked.into(), buffer: None });
        }
        match (outcome, loan.await) {
            (Ok((info, report)), Some(buffer)) => Ok(Filled { buffer, info, report }),
            (Ok(_), None) => Err(FillError { error: fetch::forfeited(), buffer: None }),
            (Err(error), buffer) => Err(FillError { error, buffer }),
        }
    }

    /// Opens a stream of the bytes, in order. It reads ahead in parallel, within the memory limit.
    ///
    #[doc = example_with_client!()]
    /// let (mut reader, mut copy) = (client.get("s3://test/greeting").reader().await?, Vec::new());
    /// tokio::io::copy_buf(&mut reader, &mut copy).await?;
    /// assert_eq!(copy, b"hello, world");
    /// # Ok(()) }
    /// ```
    pub async fn reader(self) -> Result<Reader> {
        let selection = self.selection;
        let (job, source) = source(self.request, self.version)?;
        Reader::open(job, source, selection).await
    }

    /// Writes the bytes to a file that gets the name `path` once it is whole and verified, and synced if it replaces one.
    ///
    /// On failure, or if the future is dropped, a file that was at `path` stays as it was. The folder must exist.
    pub fn to_file<P: Into<PathBuf>>(self, path: P) -> impl Future<Output = Result<Saved>> + Send + use<P> {
        let (path, selection) = (path.into(), self.selection);
        async move {
            let (job, source) = source(self.request, self.version)?;
            let (info, report) = job.run(move |call| fetch::to_file(call, source, selection, path)).await?;
            Ok(Saved { info, report })
        }
    }

    /// Reads many ranges, in any order and overlapping or not, from one version of the object.
    ///
    #[doc = example_with_client!()]
    /// let ranges = client.get("s3://test/greeting").ranges([7..12, 0..5]).await?;
    /// assert_eq!(ranges.parts(), ["world", "hello"]);
    /// # Ok(()) }
    /// ```
    pub fn ranges<I>(mut self, ranges: I) -> impl Future<Output = Result<Ranges>> + Send + use<I>
    where
        I: IntoIterator<Item = Range<u64>>,
    {
        let ranges: Vec<Range<u64>> = ranges.into_iter().take(RANGES_MAX + 1).collect();
        if ranges.len() > RANGES_MAX {
            self.request.refuse(Error::limit(format!("one call is limited to {RANGES_MAX} ranges")));
        } else if let Some(range) = ranges.iter().find(|range| range.end < range.start) {
            self.request.refuse(backwards(range));
        } else if !matches!(self.selection, Selection::Whole) {
            self.request.refuse(Error::invalid("`ranges` cannot be combined with `range` or `suffix`"));
        }
        async move {
            let gap = self.merge_gap;
            let (job, source) = source(self.request, self.version)?;
            let ((parts, info, _held), report) =
                job.run(move |call| fetch::to_ranges(call, source, ranges, gap)).await?;
            Ok(Ranges { parts, info, report })
        }
    }

    /// `holder` stands for the stream that this download is one of.
    pub(super) async fn allocate(self, holder: Option<Holder>) -> Result<Object> {
        Ok(self.allocate_up_to(holder, u64::MAX).await?.expect("no length is over that"))
    }

    /// Declines a body that may be over `len_max`, or over a quarter of the memory limit.
    #[cfg(feature = "object_store")]
    pub(crate) fn up_to(self, len_max: u64) -> impl Future<Output = Result<Option<Object>>> + Send {
        let share = self.request.tenant.engine.memory.limit() / 4;
        self.allocate_up_to(None, len_max.min(share))
    }

    async fn allocate_up_to(self, holder: Option<Holder>, len_max: u64) -> Result<Option<Object>> {
        let selection = self.selection;
        let (job, source) = source(self.request, self.version)?;
        let in_stream = holder.is_some();
        let work = move |call| fetch::to_new_buffer(call, source, selection, holder, len_max);
        // A stream bounds its own calls, and they wait for memory for as long as nobody reads it.
        let (whole, report) = if in_stream { job.start(work)?.await? } else { job.run(work).await? };
        let start = |info: &ObjectInfo| info.size().map_or(0, |size| selection.within(size).start);
        Ok(whole.map(|(bytes, info, _held)| Object { bytes, start: start(&info), info, report }))
    }
}

impl IntoFuture for Get {
    type Output = Result<Object>;
    type IntoFuture = BoxFuture<'static, Result<Object>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.allocate(None))
    }
}

impl IntoFuture for Head {
    type Output = Result<ObjectInfo>;
    type IntoFuture = BoxFuture<'static, Result<ObjectInfo>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, source) = source(self.request, self.version)?;
            Ok(job.run(async move |call| control::describe(&call, &source).await).await?.0)
        })
    }
}

fn source(request: RequestBuilder, version: Option<String>) -> Result<(Job, ObjectRef)> {
    let (job, mut headers) = request.finish()?;
    if job.tenant.tuning.verify_downloads {
        headers.ask_for_checksum();
    }
    let source = ObjectRef { location: job.location.clone(), version, headers };
    Ok((job, source))
}

fn backwards(range: &Range<u64>) -> Error {
    Error::invalid(format!("the range {range:?} ends before it starts"))
}

/// An HTTP date lies between the years 1970 and 9999.
fn http_date(time: SystemTime) -> String {
    const YEAR_9999: Duration = Duration::from_secs(253_370_764_800);
    httpdate::fmt_http_date(time.clamp(SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH + YEAR_9999))
}
