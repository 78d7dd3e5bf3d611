//! Leaves out of a listing the empty keys that stand for folders, as `7` does beside `7/a`.

use crate::failure::Outcome;
use futures_util::{Stream, StreamExt, stream};
use objring::ListEntry;

/// Keys such as `7-x` sort between the two. So an empty key is held back until the listing has passed where `7/` is.
pub fn without_bare_markers(entries: impl Stream<Item = Outcome<ListEntry>>) -> impl Stream<Item = Outcome<ListEntry>> {
    // Each starts the next, so there are no more of them than a key has bytes.
    let mut held: Vec<ListEntry> = Vec::new();
    entries.map(Some).chain(stream::iter([None])).flat_map(move |next| {
        let mut settled = Vec::new();
        match next {
            Some(Ok(entry)) => {
                while let Some(empty) = held.pop() {
                    match entry.key().strip_prefix(empty.key()).and_then(|rest| rest.bytes().next()) {
                        Some(b'/') => {}
                        Some(..b'/') => {
                            held.push(empty);
                            break;
                        }
                        _ => settled.push(Ok(empty)),
                    }
                }
                if entry.size() == 0 && !entry.key().ends_with('/') {
                    held.push(entry)
                } else {
                    settled.push(Ok(entry))
                }
            }
            // A file made now could be in the way of the next run.
            Some(Err(failure)) => {
                held.clear();
                settled.push(Err(failure));
            }
            None => settled.extend(held.drain(..).rev().map(Ok)),
        }
        stream::iter(settled)
    })
}
