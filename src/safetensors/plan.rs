//! Turns the layouts that are wanted from one file into downloads, in which no byte appears twice. No I/O.
//!
//! A long run that only one placement wants goes straight to its destination. Everything else is fetched in bands
//! that its placements share: small neighbours, tensors that go to several places, and slices of short runs.

use super::layout::Layout;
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
    has_gaps: bool,
}

/// Stretches that are fetched together.
struct Group {
    bytes: Range<u64>,
    direct: bool,
    members: Vec<Stretch>,
}

/// The downloads for `targets`, none of which is empty, in the order of their offsets.
pub(super) fn downloads(targets: Vec<(usize, Layout)>, part_size: u64) -> impl Iterator<Item = Download> {
    let mut stretches: Vec<Stretch> = targets.into_iter().flat_map(stretches).collect();
    stretches.sort_by_key(|stretch| stretch.bytes.start);
    group(stretches).into_iter().flat_map(move |group| group.divide(part_size))
}

/// Whether `layout` can do without bands, at no more than a request for each long run.
pub(super) fn can_go_direct(layout: &Layout) -> bool {
    layout.count == 1 || layout.run >= WORTH_A_REQUEST_BYTES
}

/// The downloads for a target that may not pass through host memory, and so shares none.
pub(super) fn direct_downloads(target: usize, layout: Layout, part_size: u64) -> impl Iterator<Item = Download> {
    (0..layout.count).map(move |nth| layout.nth_run(nth)).flat_map(move |bytes| {
        let members = vec![Stretch { bytes: bytes.clone(), target, has_gaps: false }];
        Group { bytes, direct: true, members }.divide(part_size)
    })
}

fn stretches((target, layout): (usize, Layout)) -> Vec<Stretch> {
    if layout.run.max(layout.stride - layout.run) >= WORTH_A_REQUEST_BYTES && layout.count <= RUNS_MAX {
        (0..layout.count).map(|nth| Stretch { bytes: layout.nth_run(nth), target, has_gaps: false }).collect()
    } else {
        vec![Stretch { bytes: layout.span(), target, has_gaps: layout.count > 1 }]
    }
}

fn group(sorted: Vec<Stretch>) -> Vec<Group> {
    let (mut groups, mut stretches) = (Vec::<Group>::new(), sorted.into_iter().peekable());
    while let Some(stretch) = stretches.next() {
        let Range { start, end } = stretch.bytes;
        let overlaps_last = groups.last().is_some_and(|last| start < last.bytes.end);
        let shared = overlaps_last || stretches.peek().is_some_and(|next| next.bytes.start < end);
        let direct = !shared && !stretch.has_gaps && end - start >= WORTH_A_REQUEST_BYTES;
        match groups.last_mut() {
            Some(last) if overlaps_last || (!direct && last.has_room_at(start)) => {
                last.bytes.end = last.bytes.end.max(end);
                last.members.push(stretch);
            }
            _ => groups.push(Group { bytes: start..end, direct, members: vec![stretch] }),
        }
    }
    groups
}

impl Group {
    fn has_room_at(&self, start: u64) -> bool {
        !self.direct && start - self.bytes.end < WORTH_A_REQUEST_BYTES && self.members.len() < NEIGHBOURS_MAX
    }

    fn divide(self, part_size: u64) -> impl Iterator<Item = Download> {
        let step = if self.direct { part_size * DIRECT_MAX_PARTS } else { part_size.min(BAND_MAX_BYTES) };
        self.bytes.clone().step_by(step as usize).map(move |start| {
            let bytes = start..self.bytes.end.min(start.saturating_add(step));
            let within =
                self.members.iter().filter(|member| member.bytes.start < bytes.end && start < member.bytes.end);
            let mut targets: Vec<usize> = within.map(|member| member.target).collect();
            targets.sort_unstable();
            targets.dedup();
            Download { bytes, direct: self.direct, targets }
        })
    }
}
