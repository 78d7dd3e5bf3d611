//! Leaves out of a listing the empty keys that stand for folders, as `7` does beside `7/a`.

use super::entry::Entry;
use crate::Result;

/// Keys such as `7-x` sort between the two. So an empty key is held back until the listing has passed where `7/` is,
/// and what came meanwhile goes first.
pub(in crate::bulk) fn without_bare_markers(
    entries: impl Iterator<Item = Result<Entry>>,
) -> impl Iterator<Item = Result<Entry>> {
    // Each starts the next, so there are no more of them than a key has bytes.
    let mut held: Vec<Entry> = Vec::new();
    entries.map(Some).chain([None]).flat_map(move |next| {
        let mut settled = Vec::new();
        match next {
            Some(Ok(entry)) => {
                while let Some(empty) = held.pop() {
                    match entry.name.strip_prefix(&empty.name).and_then(|rest| rest.bytes().next()) {
                        Some(b'/') => {}
                        Some(..b'/') => {
                            held.push(empty);
                            break;
                        }
                        _ => settled.push(Ok(empty)),
                    }
                }
                if entry.size == 0 && !entry.is_marker() { held.push(entry) } else { settled.push(Ok(entry)) }
            }
            // A file made now could be in the way of the next run.
            Some(Err(error)) => {
                held.clear();
                settled.push(Err(error));
            }
            None => settled.extend(held.drain(..).rev().map(Ok)),
        }
        settled
    })
}
