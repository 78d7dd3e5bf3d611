//! Reading an object, or only its description.

use super::request_builder::{RequestBuilder, call_options, object_options};
use super::{Client, Object, Ranges, Reader, Saved};
use crate::engine::fetch::{self, FileOptions, Rank, Selection, Wanted};
use crate::engine::scheduler::{BufferPermit, Holder};
use crate::engine::{Job, probe};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, IntoLocation, Result};
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use std::ops::{Bound, Range, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(super) const RANGES_MAX: usize = 65_536;
/// Reading this much takes about as long as a request does.
const DEFAULT_MERGE_GAP_BYTES: u64 = 1 << 20;
/// Servers read offsets as signed numbers.
pub(super) const OFFSET_MAX: u64 = i64::MAX as u64;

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
        Get::new(RequestBuilder::object(self, "GET", object), None, None)
    }

    /// Asks for an object's size, ETag and metadata.
    pub fn head(&self, object: impl IntoLocation) -> Head {
        Head { request: RequestBuilder::object(self, "HEAD", object), version: None }
    }
}

/// A download. Awaiting it gives an [`Object`], which must fit the memory limit.
#[must_use = "a call does nothing until it is awaited"]
pub struct Get {
    pub(super) request: RequestBuilder,
    version: Option<String>,
    pub(super) selection: Selection,
    pub(super) merge_gap: u64,
    /// That of the open object which it reads.
    known: Option<Arc<ObjectInfo>>,
    file: FileOptions,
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
                self.version = self.request.version(id.into());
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
    pub(super) fn new(request: RequestBuilder, version: Option<String>, known: Option<Arc<ObjectInfo>>) -> Get {
        let file = FileOptions::default();
        Get { request, version, selection: Selection::Whole, merge_gap: DEFAULT_MERGE_GAP_BYTES, known, file }
    }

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

    /// For [`Get::ranges`] and [`Get::scatter`]: ranges at most this far apart share a request of up to one part, whose
    /// gaps are discarded. The default is 1 MiB.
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

    /// For [`Get::to_file`]: keeps what has arrived if the call fails, is dropped or is killed, and goes on from there.
    ///
    /// Two hidden files lie beside the target until it is whole. If the object has changed, the download starts over,
    /// and [`Report::restart_reason`](crate::Report::restart_reason) says so. While another call resumes the same
    /// path, this one fails with [`ErrorKind::Conflict`].
    pub fn resume(mut self) -> Get {
        self.file.resume = true;
        self
    }

    /// For [`Get::to_file`]: the file is given the object's Last-Modified, where its file system allows that.
    pub fn object_time(mut self) -> Get {
        self.file.object_time = true;
        self
    }

    /// For [`Get::to_file`]: the file and its folder are synced to the disk before the call returns.
    pub fn durable(mut self) -> Get {
        self.file.durable = true;
        self
    }

    /// For [`Get::to_file`]: whatever is at the path stays, even if it came during the download, and the call then
    /// fails with [`ErrorKind::PreconditionFailed`].
    pub fn create_new(mut self) -> Get {
        self.file.create_new = true;
        self
    }

    /// Opens a stream of the bytes, in order. It reads ahead as far as you keep up, and the memory limit allows.
    ///
    #[doc = example_with_client!()]
    /// let (mut reader, mut copy) = (client.get("s3://test/greeting").reader().await?, Vec::new());
    /// tokio::io::copy_buf(&mut reader, &mut copy).await?;
    /// assert_eq!(copy, b"hello, world");
    /// # Ok(()) }
    /// ```
    pub async fn reader(self) -> Result<Reader> {
        let (job, wanted) = self.finish()?;
        Reader::open(job, wanted).await
    }

    /// Writes the bytes to a file that gets the name `path` once it is whole and verified, and synced if it replaces one.
    ///
    /// On failure, or if the future is dropped, a file that was at `path` stays as it was. The folder must exist.
    pub fn to_file<P: Into<PathBuf>>(mut self, path: P) -> impl Future<Output = Result<Saved>> + Send + use<P> {
        let (path, options) = (path.into().into(), std::mem::take(&mut self.file));
        async move {
            let (job, wanted) = self.finish()?;
            let (info, report) = job.run(move |call| fetch::to_file(call, wanted, path, options)).await?;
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
        self.check_ranges(&ranges, "ranges");
        async move {
            let (gap, (job, wanted)) = (self.merge_gap, self.finish()?);
            let ((parts, info, _held), report) =
                job.run(move |call| fetch::to_ranges(call, wanted, ranges, gap)).await?;
            Ok(Ranges { parts, info, report })
        }
    }

    pub(super) fn check_ranges(&mut self, ranges: &[Range<u64>], method: &str) {
        if ranges.len() > RANGES_MAX {
            self.request.refuse(Error::limit(format!("one call is limited to {RANGES_MAX} ranges")));
        } else if let Some(range) = ranges.iter().find(|range| range.end < range.start) {
            self.request.refuse(backwards(range));
        } else if !matches!(self.selection, Selection::Whole) {
            self.request.refuse(Error::invalid(format!("`{method}` cannot be combined with `range` or `suffix`")));
        }
    }

    /// `rank` is its place in the stream that this download is one of. The result counts until the permit is dropped.
    pub(super) async fn allocate(self, rank: Option<Rank>) -> Result<(Object, BufferPermit)> {
        Ok(self.allocate_up_to(rank, u64::MAX).await?.expect("no length is over that"))
    }

    /// Declines a body that may be over `len_max`, or over a quarter of the memory limit.
    #[cfg(feature = "object_store")]
    pub(crate) fn up_to(self, len_max: u64) -> impl Future<Output = Result<Option<Object>>> + Send {
        let share = self.request.tenant.engine.scheduler.memory_limit() / 4;
        self.allocate_up_to(None, len_max.min(share)).map_ok(|whole| whole.map(|(object, _held)| object))
    }

    async fn allocate_up_to(self, rank: Option<Rank>, len_max: u64) -> Result<Option<(Object, BufferPermit)>> {
        let (selection, in_stream, (job, wanted)) = (self.selection, rank.is_some(), self.finish()?);
        let rank = rank.unwrap_or(Rank::Among(Holder::default()));
        let work = move |call| fetch::to_new_buffer(call, wanted, rank, len_max);
        // A stream bounds its own calls, and they wait for memory for as long as nobody reads it.
        let (whole, report) = if in_stream { job.start(work)?.await? } else { job.run(work).await? };
        let start = |info: &ObjectInfo| info.size().map_or(0, |size| selection.within(size).start);
        Ok(whole.map(|(bytes, info, held)| (Object { bytes, start: start(&info), info, report }, held)))
    }

    pub(super) fn finish(mut self) -> Result<(Job, Wanted)> {
        if self.file != FileOptions::default() {
            self.request.refuse(Error::invalid("`resume`, `object_time`, `durable` and `create_new` need `to_file`"));
        }
        if let Some(info) = &self.known {
            let is_other = self.version.as_deref().zip(info.version_id()).is_some_and(|(asked, open)| asked != open);
            if is_other || self.request.headers.iter().any(|(name, _)| headers::is_condition(name)) {
                self.request.refuse(Error::invalid("an open object's version is settled: give conditions to `open`"));
            }
        }
        let (job, source) = source(self.request, self.version)?;
        Ok((job, Wanted { source, selection: self.selection, known: self.known, has_gaps: false }))
    }
}

impl IntoFuture for Get {
    type Output = Result<Object>;
    type IntoFuture = BoxFuture<'static, Result<Object>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.allocate(None).map_ok(|(object, _held)| object))
    }
}

impl IntoFuture for Head {
    type Output = Result<ObjectInfo>;
    type IntoFuture = BoxFuture<'static, Result<ObjectInfo>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (job, source) = source(self.request, self.version)?;
            Ok(job.run(async move |call| probe::describe(&call, &source).await).await?.0)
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
