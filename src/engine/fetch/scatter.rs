//! Many ranges of one version of an object, each into memory of its own. Near ones share a request, whose gaps are
//! discarded as they come.

use super::fill::allocate;
use super::open::{Download, Selection, Wanted};
use super::rounds::forfeited;
use crate::data::{Memory, Permit, Slices};
use crate::engine::plan::{Span, merge};
use crate::engine::scheduler::{BufferPermit, Class, Holder};
use crate::engine::{Call, probe};
use crate::protocol::http::ByteRange;
use crate::protocol::s3::get::{self, Identity};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

const SPANS_AT_ONCE: usize = 64;

/// Memory, and the offset in the object of the first byte that it is for.
type Slice = (u64, Memory);

/// The bytes of each of `ranges`, none of which is backwards, in their order.
pub(crate) async fn to_ranges(
    call: Arc<Call>,
    mut wanted: Wanted,
    ranges: Vec<Range<u64>>,
    gap: u64,
) -> Result<(Vec<Bytes>, ObjectInfo, BufferPermit)> {
    let not_empty = ranges.iter().filter(|range| !range.is_empty()).cloned().collect();
    let runs = merge(not_empty, Range::clone, |run, next| next.start <= run.bytes.end);
    let mut runs: Vec<Range<u64>> = runs.into_iter().map(|run| run.bytes).collect();
    let total = |runs: &[Range<u64>]| runs.iter().map(|run| run.end - run.start).sum::<u64>();
    // An end that stands for "the rest" says nothing of the memory needed.
    if total(&runs) > call.scheduler().memory_limit() {
        let info = describe(&call, &wanted).await?;
        let size = check_starts(&ranges, &info)?;
        runs.iter_mut().for_each(|run| run.end = run.end.min(size));
        wanted.known = Some(Arc::new(info)).filter(|info| info.size.is_some() && Identity::of(info).etag.is_some());
    }
    let mut permit = call.reserve(call.need(Holder::default(), Class::Whole, total(&runs))?).await?;
    let (mut rest, loan) = allocate(total(&runs), call.is_enough_for_rdma(total(&runs)))?.lend();
    let slice_of = |run: &Range<u64>| (run.start, Memory::Host(rest.split_to((run.end - run.start) as usize)));
    let slices = runs.iter().map(slice_of).collect();
    drop(rest);
    let info = to_slices(call, wanted, slices, gap).await?;

    let (size, mut all) = (check_starts(&ranges, &info)?, loan.await.ok_or_else(forfeited)?.into_bytes());
    let bodies: Vec<Bytes> = runs.iter().map(|run| all.split_to((run.end - run.start) as usize)).collect();
    let part = |range: &Range<u64>| {
        let index = runs.partition_point(|run| run.end <= range.start);
        let within = |offset: u64| (offset.min(size).min(runs[index].end) - runs[index].start) as usize;
        if range.is_empty() { Bytes::new() } else { bodies[index].slice(within(range.start)..within(range.end)) }
    };
    permit.park();
    Ok((ranges.iter().map(part).collect(), info, permit))
}

/// Fills each slice, as far as the object goes. They are loans, and may overlap in the object.
pub(crate) async fn to_slices(
    call: Arc<Call>,
    mut wanted: Wanted,
    mut slices: Vec<Slice>,
    gap: u64,
) -> Result<ObjectInfo> {
    slices.retain(|(_, memory)| memory.len() > 0);
    if slices.iter().any(|(_, memory)| memory.on_gpu().is_some()) {
        call.begin_on_gpu();
    }
    let ranges: Vec<Range<u64>> = slices.iter().map(bytes_of).collect();
    call.expect_bytes(ranges.iter().map(|range| range.end - range.start).sum());
    let (mut by_id, mut hedges_seen) = (None::<Identity>, 0);
    loop {
        let lend = |(offset, memory): Slice| (offset, memory.lend());
        let (lent, loans): (Vec<_>, Vec<_>) =
            slices.into_iter().map(lend).map(|(at, (lent, loan))| ((at, lent), (at, loan))).unzip();
        let first = RefCell::new(None);
        let error = match (read_spans(&call, &wanted, plan(&call, lent, gap), &first).await, &by_id) {
            (Ok(()), _) => {
                let info = match first.into_inner() {
                    Some(info) => info,
                    None => describe(&call, &wanted).await?,
                };
                let size = info.size.unwrap_or(u64::MAX);
                let bytes = ranges.iter().map(|range| range.end.min(size).saturating_sub(range.start)).sum();
                call.trace.update(|report| report.bytes = bytes);
                return Ok(info);
            }
            (Err(error), Some(identity)) => return Err(identity.explain_refusal(error)),
            (Err(error), None) => error,
        };
        // The requests go out before any version is known, so a hedge may be all that met the next one.
        let hedges = call.trace.update(|report| report.hedges);
        let hedged = std::mem::replace(&mut hedges_seen, hedges) != hedges;
        let may_go_on =
            error.kind() == ErrorKind::ObjectChanged && wanted.source.version.is_none() && wanted.known.is_none();
        let Some(identity) = first.into_inner().filter(|_| may_go_on).map(|first| Identity::of(&first)) else {
            return Err(error);
        };
        if identity.goes_on_by_id(&wanted.source, &error) {
            wanted.source = wanted.source.pinned(&identity);
            by_id = Some(identity);
        } else if !hedged {
            return Err(error);
        }
        slices = Vec::new();
        for (offset, loan) in loans {
            slices.push((offset, loan.await.ok_or_else(forfeited)?));
        }
        call.set_progress(0);
    }
}

fn bytes_of((offset, memory): &Slice) -> Range<u64> {
    *offset..offset + memory.len()
}

/// A span with several slices is at most one part, and goes over TCP.
fn plan(call: &Call, slices: Vec<Slice>, gap: u64) -> Vec<Span<Slice>> {
    let by_rdma = |slice: &Slice| call.is_enough_for_rdma(slice.1.len());
    merge(slices, bytes_of, |span, next| {
        let (bytes, near) = (bytes_of(next), span.bytes.end..=span.bytes.end.saturating_add(gap));
        let fits = bytes.end - span.bytes.start <= call.tenant.tuning.part_size;
        near.contains(&bytes.start) && fits && !by_rdma(&span.items[0]) && !by_rdma(next)
    })
}

/// Keeps in `first` what the first reply said of the object. Every other must agree before its bytes land.
async fn read_spans(
    call: &Arc<Call>,
    wanted: &Wanted,
    spans: Vec<Span<Slice>>,
    first: &RefCell<Option<ObjectInfo>>,
) -> Result<()> {
    let read = async |Span { bytes, items }: Span<Slice>| {
        let selection = Selection::Range(ByteRange::Bounded { start: bytes.start, end: bytes.end });
        let mut download =
            Download::open(call, Wanted { selection, has_gaps: items.len() > 1, ..wanted.clone() }).await?;
        match &mut *first.borrow_mut() {
            Some(first) => check_same_version(first, &download.info)?,
            none => *none = Some(download.info.clone()),
        }
        if let Some(buffer) = items[0].1.on_gpu() {
            download.route_to(buffer.view()).await?;
        }
        download.run(Slices::new(items)).await.map(drop)
    };
    stream::iter(spans.into_iter().map(Ok)).try_for_each_concurrent(SPANS_AT_ONCE, read).await
}

async fn describe(call: &Arc<Call>, wanted: &Wanted) -> Result<ObjectInfo> {
    match &wanted.known {
        Some(info) => Ok(ObjectInfo::clone(info)),
        None => probe::describe(call, &wanted.source).await,
    }
}

fn check_same_version(first: &ObjectInfo, other: &ObjectInfo) -> Result<()> {
    let (first, other) = (Identity::of(first), Identity::of(other));
    match first.etag {
        None => Err(Error::protocol("the object has no ETag, so ranges from several replies cannot be matched")),
        etag if etag == other.etag && first.size == other.size => Ok(()),
        _ => Err(get::changed()),
    }
}

/// Gives the object's size, unless a range starts past it.
fn check_starts(ranges: &[Range<u64>], info: &ObjectInfo) -> Result<u64> {
    let size = info.size.unwrap_or(u64::MAX);
    let outside = ranges.iter().find(|range| !range.is_empty() && range.start >= size);
    outside.map_or(Ok(size), |range| Err(past_the_end(range, "starts")))
}

pub(crate) fn past_the_end(range: &Range<u64>, verb: &str) -> Error {
    Error::new(ErrorKind::InvalidRange, format!("the range {range:?} {verb} past the end of the object"))
}
