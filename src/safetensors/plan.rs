//! Turns the layouts that are wanted from one file into downloads, in which no byte appears twice. No I/O.
//!
//! A long run that only one placement wants goes straight to its destination. Everything else is fetched in bands
//! that its placements share: small neighbours, tensors that go to several places, and slices of short runs.

use super::layout::Layout;
use crate::engine::plan::{Span, cut, merge};
use std::ops::Range;

/// A run this long is worth a request of its own, and so is skipping a gap this long.
const WORTH_A_REQUEST_BYTES: u64 = 256 << 10;
const BAND_MAX_BYTES: u64 = 8 << 20;
/// Each piece of a band may need an allocation before the band can start.
const NEIGHBOURS_MAX: usize = 4096;
/// A slice of more runs than this is planned as one stretch, however long they are.
const RUNS_MAX: u64 = 65_536;
/// A tensor of any size takes its turns under the limit on what is under way.
const DIRECT_MAX_PARTS: u64 = 8;

/// One call to the client.
pub(super) struct Download {
    pub(super) bytes: Range<u64>,
    /// It has one target, which wants every byte.
    pub(super) direct: bool,
    pub(super) targets: Vec<usize>,
}

/// Bytes that are fetched without a break for one target.
struct Stretch {
    bytes: Range<u64>,
    target: usize,
    /// It is long and has no gaps, and no other wants any of its bytes.
    direct: bool,
}

/// The downloads for `targets`, none of which is empty, in the order of their offsets.
pub(super) fn downloads(targets: Vec<(usize, Layout)>, part_size: u64) -> impl Iterator<Item = Download> {
    let mut stretches: Vec<Stretch> = targets.into_iter().flat_map(stretches).collect();
    stretches.sort_by_key(|stretch| stretch.bytes.start);
    let mut reached = 0;
    for at in 0..stretches.len() {
        let Range { start, end } = stretches[at].bytes;
        let shared = start < reached || stretches.get(at + 1).is_some_and(|next| next.bytes.start < end);
        stretches[at].direct &= !shared && end - start >= WORTH_A_REQUEST_BYTES;
        reached = reached.max(end);
    }
    merge(stretches, |stretch| stretch.bytes.clone(), joins).into_iter().flat_map(move |span| divide(span, part_size))
}

/// Whether `layout` can do without bands, at no more than a request for each long run.
pub(super) fn can_go_direct(layout: &Layout) -> bool {
    layout.count == 1 || layout.run >= WORTH_A_REQUEST_BYTES
}

/// The downloads for a target that may not pass through host memory, and so shares none.
pub(super) fn direct_downloads(target: usize, layout: Layout, part_size: u64) -> impl Iterator<Item = Download> {
    (0..layout.count).map(move |nth| layout.nth_run(nth)).flat_map(move |bytes| {
        let items = vec![Stretch { bytes: bytes.clone(), target, direct: true }];
        divide(Span { bytes, items }, part_size)
    })
}

fn stretches((target, layout): (usize, Layout)) -> Vec<Stretch> {
    if layout.run.max(layout.stride - layout.run) >= WORTH_A_REQUEST_BYTES && layout.count <= RUNS_MAX {
        (0..layout.count).map(|nth| Stretch { bytes: layout.nth_run(nth), target, direct: true }).collect()
    } else {
        vec![Stretch { bytes: layout.span(), target, direct: layout.count == 1 }]
    }
}

fn joins(span: &Span<Stretch>, next: &Stretch) -> bool {
    let is_near = next.bytes.start < span.bytes.end + WORTH_A_REQUEST_BYTES && span.items.len() < NEIGHBOURS_MAX;
    next.bytes.start < span.bytes.end || (is_near && !next.direct && !span.items[0].direct)
}

fn divide(Span { bytes, items }: Span<Stretch>, part_size: u64) -> impl Iterator<Item = Download> {
    let direct = items[0].direct;
    let step = if direct { part_size * DIRECT_MAX_PARTS } else { part_size.min(BAND_MAX_BYTES) };
    cut(bytes, step).map(move |bytes| {
        let within = items.iter().filter(|item| item.bytes.start < bytes.end && bytes.start < item.bytes.end);
        let mut targets: Vec<usize> = within.map(|item| item.target).collect();
        targets.sort_unstable();
        targets.dedup();
        Download { bytes, direct, targets }
    })
}
