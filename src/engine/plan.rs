//! The one planner of ranges: it merges those that are near, and cuts those that are long. No I/O.

use std::ops::Range;

/// Bytes that are fetched without a break, and the items that want them.
pub(crate) struct Span<T> {
    pub(crate) bytes: Range<u64>,
    pub(crate) items: Vec<T>,
}

/// Gathers items into spans, in the order of their offsets. `joins` says whether the next goes into the last span.
pub(crate) fn merge<T>(
    mut items: Vec<T>,
    bytes_of: impl Fn(&T) -> Range<u64>,
    joins: impl Fn(&Span<T>, &T) -> bool,
) -> Vec<Span<T>> {
    items.sort_by_key(|item| bytes_of(item).start);
    let mut spans: Vec<Span<T>> = Vec::new();
    for item in items {
        let bytes = bytes_of(&item);
        match spans.last_mut() {
            Some(last) if joins(last, &item) => {
                last.bytes.end = last.bytes.end.max(bytes.end);
                last.items.push(item);
            }
            _ => spans.push(Span { bytes, items: vec![item] }),
        }
    }
    spans
}

/// The first piece of `bytes` that has at most `step` of them.
pub(crate) fn first_piece(bytes: &Range<u64>, step: u64) -> Range<u64> {
    bytes.start..bytes.end.min(bytes.start.saturating_add(step))
}

#[cfg(feature = "safetensors")]
pub(crate) fn cut(bytes: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    bytes.clone().step_by(step as usize).map(move |start| first_piece(&(start..bytes.end), step))
}
