//! An object that is pinned to one version, and read at any offset.

use super::request_builder::RequestBuilder;
use super::{Destination, FillError, Filled, Get, Reader};
use crate::engine::{Job, probe};
use crate::protocol::s3::checksum::{Checksum, RunningChecksum};
use crate::protocol::s3::get::{Identity, ObjectRef};
use crate::protocol::s3::headers;
use crate::{Error, ObjectInfo, Result};
use bytes::{Buf, Bytes};
use futures_util::future::BoxFuture;
use std::fmt;
use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};

/// Fewer bytes cost a request as much.
const FETCH_MIN_BYTES: u64 = 4096;
/// While reads follow one another, each request asks for this many times what they have had.
const AHEAD_PER_BYTE_READ: u64 = 8;

/// One version of an object: [`read_at`](OpenObject::read_at) any offset, or use it as an [`AsyncRead`] and [`AsyncSeek`].
///
/// After a seek it fetches only what is read. Read-ahead grows while reads follow one another, up to that of a
/// [`Reader`]. Reading from the start to the end with no seek verifies the object's checksum.
///
/// If the object is replaced, reads go on by version id where the bucket keeps versions, and otherwise fail with
/// [`ObjectChanged`](crate::ErrorKind::ObjectChanged). A clone has the same version, and a position of its own.
///
#[doc = example_with_client!()]
/// use tokio::io::{AsyncReadExt, AsyncSeekExt};
///
/// let mut object = client.get("s3://test/greeting").open().await?;
/// assert_eq!(object.read_at(7, objring::Buffer::new(3)).await?.bytes(), b"wor");
///
/// let mut tail = String::new();
/// object.seek(std::io::SeekFrom::End(-5)).await?;
/// object.read_to_string(&mut tail).await?;
/// assert_eq!(tail, "world");
/// # Ok(()) }
/// ```
pub struct OpenObject {
    job: Job,
    source: ObjectRef,
    info: Arc<ObjectInfo>,
    position: u64,
    /// The bytes from the position on that have come.
    ready: Bytes,
    /// Where the reads began that have followed one another.
    run_start: u64,
    /// Of all that has come, for as long as that began at the start of the object.
    checksum: Option<RunningChecksum>,
    /// The lock is never taken. It only makes the object `Sync`.
    fetching: Mutex<Fetching>,
}

#[derive(Default)]
enum Fetching {
    #[default]
    Nothing,
    Opening(BoxFuture<'static, Result<Reader>>),
    Reading(Box<Reader>),
    /// The object is damaged, which the next read must not hide.
    Mismatch(Error),
}

impl Get {
    /// Opens the object, with one HEAD, to read that version of it many times. Its options apply to each read.
    pub async fn open(mut self) -> Result<OpenObject> {
        self.check_ranges(&[], "open");
        let (job, wanted) = self.finish()?;
        let (asked, mut source) = (wanted.source.clone(), wanted.source);
        let describing = async move |call| {
            let info = probe::describe(&call, &asked).await?;
            match Identity::of(&info).etag.and(info.size) {
                Some(_) => Ok(Arc::new(info)),
                None => {
                    Err(Error::protocol("the object has no strong ETag or no size, so its reads cannot be matched"))
                }
            }
        };
        let info = match wanted.known {
            Some(info) => info,
            None => job.clone().run(describing).await?.0,
        };
        source.headers = source.headers.filtered(|name| !headers::is_condition(name));
        Ok(OpenObject::new(job, source, info))
    }
}

impl OpenObject {
    fn new(job: Job, source: ObjectRef, info: Arc<ObjectInfo>) -> OpenObject {
        let (ready, fetching) = (Bytes::new(), Mutex::default());
        let mut object = OpenObject { job, source, info, position: 0, ready, run_start: 0, checksum: None, fetching };
        object.jump_to(0);
        object
    }

    /// The object's location, ETag and metadata.
    pub fn info(&self) -> &ObjectInfo {
        &self.info
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.info.size.expect("an object without one is not opened")
    }

    /// A download of this version, for any range and destination. It cannot take conditions.
    pub fn get(&self) -> Get {
        let request = RequestBuilder::like(self.job.clone(), self.source.headers.clone());
        Get::new(request, self.source.version.clone(), Some(Arc::clone(&self.info)))
    }

    /// Fills `buffer` with the bytes from `offset` on, as [`Get::fill`] does. At or past the end there are none.
    ///
    /// It leaves the position as it is, and any number of these futures can run at once.
    pub fn read_at<B: Destination>(
        &self,
        offset: u64,
        buffer: B,
    ) -> impl Future<Output = Result<Filled<B>, FillError<B>>> + Send + use<B> {
        let (memory, start) = (buffer.into_memory(), offset.min(self.size()));
        self.get().range(start..self.size().min(start + memory.len())).fill(B::from_memory(memory))
    }

    fn expected(&self) -> Option<Checksum> {
        self.info.checksum().filter(|_| self.source.headers.has_checksum())
    }

    fn fetching(&mut self) -> &mut Fetching {
        self.fetching.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn jump_to(&mut self, position: u64) {
        (self.position, self.run_start, self.ready, *self.fetching()) =
            (position, position, Bytes::new(), Fetching::Nothing);
        self.checksum = self.expected().filter(|_| position == 0).map(|whole| RunningChecksum::new(whole.algorithm()));
    }

    /// Makes `ready` hold some bytes, of which `wanted` are to be read.
    fn poll_ready(&mut self, cx: &mut Context<'_>, wanted: u64) -> Poll<Result<()>> {
        while self.ready.is_empty() {
            let next = match self.fetching() {
                Fetching::Nothing => Ok(Fetching::Opening(Box::pin(self.next_range(wanted).reader()))),
                Fetching::Opening(opening) => {
                    ready!(opening.as_mut().poll(cx)).map(|reader| Fetching::Reading(reader.into()))
                }
                Fetching::Reading(reader) => match ready!(reader.poll_chunk(cx)) {
                    Ok(Some(chunk)) => match self.check(&chunk) {
                        Ok(()) => {
                            self.ready = chunk;
                            break;
                        }
                        Err(error) => Ok(Fetching::Mismatch(error)),
                    },
                    ended => ended.map(|_| Fetching::Nothing),
                },
                Fetching::Mismatch(error) => return Poll::Ready(Err(error.clone())),
            };
            // After a failure, the next read asks again.
            *self.fetching() = Fetching::Nothing;
            *self.fetching() = next?;
        }
        Poll::Ready(Ok(()))
    }

    fn next_range(&self, wanted: u64) -> Get {
        let earned = (self.position - self.run_start).saturating_mul(AHEAD_PER_BYTE_READ);
        let is_sequential = earned > self.job.tenant.tuning.part_size;
        let len = if is_sequential { u64::MAX } else { earned.max(wanted).max(FETCH_MIN_BYTES) };
        self.get().range(self.position..self.size().min(self.position.saturating_add(len)))
    }

    fn check(&mut self, chunk: &[u8]) -> Result<()> {
        self.checksum.iter_mut().for_each(|checksum| checksum.update(chunk));
        let is_last = self.position + chunk.len() as u64 == self.size();
        let Some((expected, found)) = self.expected().zip(self.checksum).filter(|_| is_last) else { return Ok(()) };
        expected.verify(found.finish()).map_err(|error| error.during(self.job.operation, &self.job.location))
    }
}

impl AsyncRead for OpenObject {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.position < self.size() && into.remaining() > 0 {
            ready!(self.poll_ready(cx, into.remaining() as u64))?;
            let count = self.ready.len().min(into.remaining());
            into.put_slice(&self.ready.split_to(count));
            self.position += count as u64;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncSeek for OpenObject {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        let position = position.ok_or_else(|| Error::invalid("the seek is to before the start of the object"))?;
        match position.checked_sub(self.position).filter(|skipped| *skipped <= self.ready.len() as u64) {
            Some(skipped) => {
                self.ready.advance(skipped as usize);
                self.position = position;
            }
            None => self.jump_to(position),
        }
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Poll::Ready(Ok(self.position))
    }
}

/// The clone is at the start of the object.
impl Clone for OpenObject {
    fn clone(&self) -> OpenObject {
        OpenObject::new(self.job.clone(), self.source.clone(), Arc::clone(&self.info))
    }
}

impl fmt::Debug for OpenObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenObject").field("info", &self.info).field("position", &self.position).finish_non_exhaustive()
    }
}
