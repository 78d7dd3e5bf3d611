//! Many ranges of one object. Near ones are read as one, and all must come from the same version.

use super::open::{Download, Selection};
use crate::engine::limits::Reservation;
use crate::engine::{Call, control};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::get::{self, Identity, ObjectRef};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::ops::Range;
use std::sync::Arc;

const SPANS_AT_ONCE: usize = 64;

/// The bytes of each of `ranges`, none of which is backwards, in their order.
pub(crate) async fn to_ranges(
    call: Arc<Call>,
    mut source: ObjectRef,
    ranges: Vec<Range<u64>>,
    gap: u64,
) -> Result<(Vec<Bytes>, ObjectInfo, Reservation)> {
    let (mut first, mut hedges_seen) = (None, 0);
    loop {
        let error = match read_ranges(&call, &source, &ranges, gap, &mut first).await {
            Err(error) if error.kind() == ErrorKind::ObjectChanged && source.version.is_none() => error,
            outcome => return outcome,
        };
        let hedges = call.trace.update(|report| {
            report.bytes = 0;
            report.hedges
        });
        // The requests go out before any version is known, so a hedge may be all that met the next one.
        let hedged = std::mem::replace(&mut hedges_seen, hedges) != hedges;
        let Some(identity) = first.take().map(|first| Identity::of(&first)) else { return Err(error) };
        if identity.goes_on_by_id(&source, &error) {
            source = source.pinned(&identity);
            let again = Box::pin(read_ranges(&call, &source, &ranges, gap, &mut first)).await;
            return again.map_err(|error| identity.explain_refusal(error));
        }
        if !hedged {
            return Err(error);
        }
    }
}

/// Keeps in `first` what the first reply said of the object.
async fn read_ranges(
    call: &Arc<Call>,
    source: &ObjectRef,
    ranges: &[Range<u64>],
    gap: u64,
    first: &mut Option<ObjectInfo>,
) -> Result<(Vec<Bytes>, ObjectInfo, Reservation)> {
    let mut spans = merge(ranges, gap);
    // An end that stands for "the rest" says nothing of the memory needed.
    if total_len(&spans) > call.tenant.engine.memory.limit() {
        let info = control::describe(call, source).await?;
        let size = info.size().unwrap_or(u64::MAX);
        if let Some(range) = ranges.iter().find(|range| !range.is_empty() && range.start >= size) {
            return Err(past_the_end(range));
        }
        spans.iter_mut().for_each(|span| span.end = span.end.min(size));
        *first = Some(info);
    }
    let total = total_len(&spans);
    let mut reservation = call.reserve(total, None, false).await?;
    let mut room = reservation.allocate(total)?;

    let read = |span: &Range<u64>| {
        let (buffer, source) = (room.split_to((span.end - span.start) as usize), source.clone());
        let selection = Selection::Range(ByteRange::Bounded { start: span.start, end: span.end });
        async move {
            let mut download = Download::open(call, source, selection).await?;
            Ok::<(Bytes, ObjectInfo), Error>((download.fill_new(buffer).await?.into_bytes(), download.info))
        }
    };
    let mut reads = stream::iter(&spans).map(read).buffered(SPANS_AT_ONCE);
    let mut bodies = Vec::with_capacity(spans.len());
    while let Some((bytes, info)) = reads.try_next().await? {
        bodies.push(bytes);
        match first {
            // They were sent before any ETag was known, so they are compared afterwards.
            Some(first) => check_same_version(first, &info)?,
            None => *first = Some(info),
        }
    }
    let info = match first.take() {
        Some(info) => info,
        None => control::describe(call, source).await?,
    };
    let slices = ranges.iter().map(|range| slice(range, &spans, &bodies)).collect::<Result<_>>()?;
    reservation.set_parked(true);
    Ok((slices, info, reservation))
}

/// Sorted, disjoint spans that cover every range that is not empty.
fn merge(ranges: &[Range<u64>], gap: u64) -> Vec<Range<u64>> {
    let mut sorted: Vec<Range<u64>> = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    sorted.sort_by_key(|range| range.start);
    sorted.dedup_by(|next, span| {
        let near = next.start <= span.end.saturating_add(gap);
        if near {
            span.end = span.end.max(next.end);
        }
        near
    });
    sorted
}

fn total_len(spans: &[Range<u64>]) -> u64 {
    spans.iter().map(|span| span.end - span.start).sum()
}

fn check_same_version(first: &ObjectInfo, other: &ObjectInfo) -> Result<()> {
    let (first, other) = (Identity::of(first), Identity::of(other));
    match first.etag {
        None => Err(Error::protocol("the object has no ETag, so ranges from several replies cannot be matched")),
        etag if etag == other.etag && first.size == other.size => Ok(()),
        _ => Err(get::changed()),
    }
}

fn slice(range: &Range<u64>, spans: &[Range<u64>], bodies: &[Bytes]) -> Result<Bytes> {
    if range.is_empty() {
        return Ok(Bytes::new());
    }
    let index = spans.partition_point(|span| span.end <= range.start);
    let (start, end) = ((range.start - spans[index].start) as usize, (range.end - spans[index].start) as usize);
    match &bodies[index] {
        body if start < body.len() => Ok(body.slice(start..end.min(body.len()))),
        _ => Err(past_the_end(range)),
    }
}

fn past_the_end(range: &Range<u64>) -> Error {
    Error::new(ErrorKind::InvalidRange, format!("the range {range:?} starts past the end of the object"))
}
