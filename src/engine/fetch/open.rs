//! The first request of a download, which shows the object's size, version and checksum.

use super::range_reader::{Body, RangeReader, Version};
use crate::engine::connection::Reply;
use crate::engine::rdma;
use crate::engine::request::Attempts;
use crate::engine::{Call, probe, request};
use crate::protocol::http::{ByteRange, Head};
use crate::protocol::s3::checksum::{Checksum, RunningChecksum};
use crate::protocol::s3::get::{self, Extent, Identity, ObjectRef};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use objring_runtime::gpu::GpuBytes;
use std::sync::Arc;

/// Which bytes of an object are wanted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Selection {
    Whole,
    Range(ByteRange),
    /// No bytes. The object must still exist.
    Empty,
}

impl Selection {
    pub(crate) fn within(self, size: u64) -> std::ops::Range<u64> {
        match self {
            Selection::Whole => 0..size,
            Selection::Range(range) => range.within(size),
            Selection::Empty => 0..0,
        }
    }
}

/// What a download is to read.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub(crate) source: ObjectRef,
    pub(crate) selection: Selection,
    /// The version to read, if the object has been opened before. It has a size and a strong ETag.
    pub(crate) known: Option<Arc<ObjectInfo>>,
    /// Some of the selected bytes are to be discarded.
    pub(crate) has_gaps: bool,
}

/// A download whose first head has passed its checks.
pub(super) struct Download {
    pub(super) reader: RangeReader,
    pub(super) info: ObjectInfo,
    /// What the wanted bytes must sum to, if they are the whole object.
    pub(super) expected: Option<Checksum>,
}

impl Download {
    pub(super) async fn open(call: &Arc<Call>, wanted: Wanted) -> Result<Download> {
        let Wanted { source, selection, known, has_gaps } = wanted;
        if let Some(info) = known {
            return Download::of_version(call, source, ObjectInfo::clone(&info), selection, has_gaps);
        }
        probe::check_read(call, &source).await?;
        let range = match selection {
            Selection::Whole | Selection::Range(ByteRange::From(0)) => None,
            Selection::Range(range) => Some(range),
            Selection::Empty => {
                let info = Box::pin(request::head(call, &source)).await?;
                return Download::of_version(call, source, info, selection, false);
            }
        };
        let asked_len = range.map(|range| range.within(u64::MAX)).map(|span| span.end - span.start);
        if call.tenant.rdma().is_some_and(|rdma| !has_gaps && rdma.expects(call, asked_len))
            && let Some(download) = Box::pin(Download::open_by_head(call, &source, range)).await?
        {
            return Ok(download);
        }
        Download::open_by_get(call, source, range, has_gaps).await
    }

    /// For a download that may have its first bytes already, and so should not ask for them.
    pub(super) async fn open_without_a_body(call: &Arc<Call>, wanted: Wanted) -> Result<Download> {
        let range = match wanted.selection {
            Selection::Whole if wanted.known.is_none() => None,
            Selection::Range(range) if wanted.known.is_none() => Some(range),
            _ => return Download::open(call, wanted).await,
        };
        probe::check_read(call, &wanted.source).await?;
        match Download::open_by_head(call, &wanted.source, range).await? {
            Some(download) => Ok(download),
            None => Download::open(call, wanted).await,
        }
    }

    async fn open_by_get(
        call: &Arc<Call>,
        source: ObjectRef,
        wanted: Option<ByteRange>,
        has_gaps: bool,
    ) -> Result<Download> {
        let mut attempts = Attempts::new(call, None);
        // A whole object is asked for without a range, since only such a reply carries its checksum.
        let mut asked = wanted.map(|range| first_part(range, call.tenant.tuning.part_size));
        loop {
            let (head, reply) = match attempts.send(&source.get(asked)).await {
                answer if asked.is_some_and(starts_at_zero_if_empty) && suggests_an_empty_object(&answer) => {
                    asked = None;
                    continue;
                }
                // S3 refuses to send over 5 TB in one reply.
                Err(error) if error.status() == Some(405) && asked.is_none() => {
                    return Box::pin(Download::open_by_head(call, &source, wanted)).await.ok().flatten().ok_or(error);
                }
                answer => answer?,
            };
            source.check_condition(&head)?;
            let extent = Extent::of(&head, asked)?;
            let (start, end) = wanted_span(wanted, asked, &extent)?;
            let unframed = head.framing.ends_at_close() && end.is_none();
            let Head { fields, .. } = head;
            let info = ObjectInfo { location: source.location.clone(), size: extent.size, fields };
            let mut identity = Identity::of(&info);
            if identity.etag.is_none() && extent.end < end && asked != wanted {
                // Nothing could pin further parts, so all of it has to come in one reply.
                asked = wanted;
                continue;
            }
            let whole = start == 0 && end == extent.size && source.headers.has_checksum() && !has_gaps;
            let by_rdma =
                !has_gaps && by_rdma(call, &info, &mut identity, wanted.is_none(), end.map(|end| end - start))?;
            let mut reader = RangeReader {
                end,
                body: Some(Body { reply, position: extent.start, end: extent.end }),
                unranged: extent.range_ignored,
                unframed,
                ..RangeReader::new(attempts, Version::new(source, identity, by_rdma), start..start)
            };
            if by_rdma {
                reader.release();
            }
            // The checksum on a reply that holds only the first part may be that of the part.
            let partial = extent.end < end;
            let mut download =
                Download { reader, expected: if whole && !partial { info.checksum() } else { None }, info };
            // SeaweedFS answers a GET of a folder as if it were an empty object, and a HEAD truly.
            let may_be_a_folder = extent.size == Some(0) && download.info.etag() == Some("\"\"");
            if (whole && partial) || may_be_a_folder {
                Box::pin(download.ask_for_more(may_be_a_folder)).await?;
            }
            return Ok(download);
        }
    }

    /// Learns the size and ETag with no body to cut off. Gives `None` where only a GET can tell what to do.
    async fn open_by_head(call: &Arc<Call>, source: &ObjectRef, wanted: Option<ByteRange>) -> Result<Option<Download>> {
        let info = match request::head(call, source).await {
            // A refusal of HEAD has no body, so the GET is left to fetch its code.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AccessDenied) => return Ok(None),
            info => info?,
        };
        let selection = wanted.map_or(Selection::Whole, Selection::Range);
        if Identity::of(&info).etag.is_none() || info.size.is_none_or(|size| selection.within(size).is_empty()) {
            return Ok(None);
        }
        Download::of_version(call, source.clone(), info, selection, false).map(Some)
    }

    /// A download of a version that is known already, which has no reply open yet.
    fn of_version(
        call: &Arc<Call>,
        source: ObjectRef,
        info: ObjectInfo,
        selection: Selection,
        has_gaps: bool,
    ) -> Result<Download> {
        let (mut identity, size) = (Identity::of(&info), info.size.unwrap_or(0));
        let bytes = selection.within(size);
        if bytes.is_empty() && size > 0 && !matches!(selection, Selection::Empty) {
            return Err(Error::new(ErrorKind::InvalidRange, "the range starts past the end of the object"));
        }
        let (in_one_run, len) = (!has_gaps && !bytes.is_empty(), Some(bytes.end - bytes.start));
        let by_rdma = in_one_run && by_rdma(call, &info, &mut identity, matches!(selection, Selection::Whole), len)?;
        let expected = info.checksum().filter(|_| in_one_run && bytes == (0..size) && source.headers.has_checksum());
        let reader = RangeReader::new(Attempts::new(call, None), Version::new(source, identity, by_rdma), bytes);
        Ok(Download { reader, info, expected })
    }

    /// Finds the way by which the bytes are to reach `memory`.
    pub(super) async fn route_to(&mut self, memory: GpuBytes) -> Result<()> {
        let RangeReader { attempts, version, .. } = &mut self.reader;
        if version.by_rdma {
            let route = rdma::route_of_read(attempts, &version.source.pinned(&version.identity), memory).await?;
            version.gpu_route.get_or_init(|| route);
        }
        Ok(())
    }

    /// The bytes still to come, if the server has said.
    pub(super) fn len(&self) -> Option<u64> {
        self.reader.end.map(|end| end - self.reader.position)
    }

    pub(super) fn call(&self) -> Arc<Call> {
        Arc::clone(&self.reader.attempts.call)
    }

    /// Learns by a HEAD what the first reply did not show: whether there is an object at all, or else its checksum.
    async fn ask_for_more(&mut self, may_be_a_folder: bool) -> Result<()> {
        if may_be_a_folder {
            self.reader.release();
            return request::head(&self.call(), &self.reader.version.source).await.map(drop);
        }
        self.expected = self.head_beside().await?.checksum();
        Ok(())
    }

    /// A HEAD of the same version.
    async fn head_beside(&mut self) -> Result<ObjectInfo> {
        let (call, version) = (self.call(), Arc::clone(&self.reader.version));
        loop {
            let pinned = version.source.pinned(&version.identity);
            let info = self.reader.idle_while(request::head(&call, &pinned)).await;
            match info.map_err(|error| version.identity.explain_refusal(error)) {
                Err(error) if version.identity.goes_on_by_id(&pinned, &error) => {}
                outcome => return outcome,
            }
        }
    }

    /// Whether every interruption can be resumed where it happened.
    pub(super) fn is_resumable(&self) -> bool {
        self.reader.version.identity.etag.is_some() && self.reader.end.is_some()
    }

    /// The last step before the last bytes are handed over. `checksum` covers all `len` of them.
    pub(super) async fn verify(&mut self, len: u64, checksum: Option<Checksum>) -> Result<()> {
        if let Some(expected) = self.expected {
            let verified = expected.verify(checksum.unwrap_or_else(|| Checksum::of(expected.algorithm(), [])));
            self.reader.cut_off = verified.is_err() && self.reader.unframed;
            verified?;
        } else if self.reader.unframed
            && let Some(size) = Box::pin(self.head_beside()).await?.size.filter(|&size| size != len)
        {
            self.reader.cut_off = true;
            return Err(Error::new(
                ErrorKind::Disconnected,
                format!("the connection closed after {len} of {size} bytes"),
            ));
        }
        Ok(())
    }

    /// Notes that `len` bytes have been verified and delivered.
    pub(super) fn conclude(&mut self, len: u64) {
        self.info.size = self.info.size.or(self.reader.end.filter(|_| len > 0 || self.reader.delivered));
        self.reader.attempts.call.tenant.endpoint.limit.transferred(len);
        self.reader.attempts.call.trace.update(|report| {
            report.bytes += len;
            report.verified = self.expected.map(|expected| expected.algorithm());
        });
    }

    pub(super) fn new_checksum(&self) -> Option<RunningChecksum> {
        self.expected.map(|expected| RunningChecksum::new(expected.algorithm()))
    }
}

/// Whether a download of `len` bytes is offered to RDMA.
fn by_rdma(call: &Call, info: &ObjectInfo, identity: &mut Identity, is_whole: bool, len: Option<u64>) -> Result<bool> {
    let rdma = call.tenant.rdma();
    if let (Some(rdma), true, Some(size)) = (rdma, is_whole, len) {
        rdma.note_size(size);
    }
    let worthwhile = call.wants_rdma(len.unwrap_or(u64::MAX));
    match rdma.filter(|_| worthwhile) {
        Some(rdma) if identity.etag.is_none() || len.is_none() => {
            rdma.fall_back(call, "the object has no ETag or size to check its parts against").map(|()| false)
        }
        Some(_) => {
            identity.last_modified = info.header("last-modified").map(str::to_owned);
            Ok(true)
        }
        None => Ok(false),
    }
}

fn first_part(range: ByteRange, part_size: u64) -> ByteRange {
    let (start, end) = match range {
        ByteRange::Bounded { start, end } => (start, end),
        ByteRange::From(start) => (start, u64::MAX),
        ByteRange::Suffix(_) => return range,
    };
    ByteRange::Bounded { start, end: end.min(start.saturating_add(part_size)) }
}

fn starts_at_zero_if_empty(range: ByteRange) -> bool {
    matches!(range, ByteRange::Bounded { start: 0, .. } | ByteRange::Suffix(_))
}

/// An empty object satisfies no range. MinIO and Garage say so with a 206 whose Content-Range has the size 0.
fn suggests_an_empty_object(answer: &Result<(Head, Reply)>) -> bool {
    match answer {
        Ok((head, _)) => head.fields.get("content-range").is_some_and(|range| range.ends_with("/0")),
        Err(error) => error.kind() == ErrorKind::InvalidRange,
    }
}

/// The offsets to deliver, given what the first reply holds.
fn wanted_span(wanted: Option<ByteRange>, asked: Option<ByteRange>, extent: &Extent) -> Result<(u64, Option<u64>)> {
    let Some(wanted) = wanted else { return Ok((0, extent.size)) };
    // Some servers answer a range with a 200 and only those bytes, so a bare 200 counts only where both readings agree.
    let unambiguous = match (asked, extent.size) {
        // rclone refuses a suffix that is longer than the object.
        (None, Some(size)) if matches!(wanted, ByteRange::Suffix(len) if size <= len) => true,
        (None, size) if size != Some(0) => return Err(get::changed()),
        _ if !extent.range_ignored => true,
        (Some(ByteRange::Bounded { start: 0, end }), Some(size)) => size != end || asked == Some(wanted),
        (Some(ByteRange::Suffix(len)), Some(size)) => size < len,
        _ => false,
    };
    match extent.size.filter(|_| unambiguous).map(|size| wanted.within(size)) {
        Some(span) => Ok((span.start, Some(span.end))),
        None => Err(Error::protocol("the server ignored the range")),
    }
}
