//! Goes through a bucket's keys, and folds them into common prefixes.

use super::query::Query;
use crate::server::bucket::Bucket;
use crate::server::object::fingerprint;
use crate::server::versions::Versions;
use std::ops::Bound::{Excluded, Included, Unbounded};

/// A key with its versions, or a common prefix.
pub type Entry<'a> = (&'a str, Option<&'a Versions>);

/// The entries that sort after `after`. It jumps over the keys that a common prefix stands for.
pub fn in_key_order<'a>(
    bucket: &'a Bucket,
    query: &'a Query<'a>,
    after: &'a str,
    is_listed: fn(&Versions) -> bool,
) -> impl Iterator<Item = Entry<'a>> {
    let from = if after < query.prefix { Included(query.prefix) } else { Excluded(after) };
    let (mut keys, mut latest) = (bucket.keys.range::<str, _>((from, Unbounded)), after);
    std::iter::from_fn(move || {
        loop {
            let (key, versions) = keys.next()?;
            let rest = key.strip_prefix(query.prefix)?;
            if !is_listed(versions) {
                continue;
            }
            let Some(len) = query.delimiter.and_then(|delimiter| Some(rest.find(delimiter)? + delimiter.len())) else {
                return Some((key.as_str(), Some(versions)));
            };
            let common = &key[..query.prefix.len() + len];
            let beyond = format!("{common}{}", char::MAX);
            keys = bucket.keys.range::<str, _>((Excluded(beyond.as_str().max(key)), Unbounded));
            if common > latest {
                latest = common;
                return Some((common, None));
            }
        }
    })
}

/// A page and one entry more, in an order as arbitrary as a directory bucket's. It reads all under the prefix.
pub fn in_hash_order<'a>(bucket: &'a Bucket, query: &'a Query<'a>, after: &str) -> Vec<Entry<'a>> {
    let start = (!after.is_empty()).then(|| (fingerprint(after), after));
    let placed =
        in_key_order(bucket, query, "", |_| true).map(|(name, versions)| ((fingerprint(name), name), versions));
    let mut later: Vec<_> = placed.filter(|(place, _)| Some(*place) > start).collect();
    if later.len() > query.page_size {
        later.select_nth_unstable_by_key(query.page_size, |(place, _)| *place);
        later.truncate(query.page_size + 1);
    }
    later.sort_unstable_by_key(|(place, _)| *place);
    later.into_iter().map(|((_, name), versions)| (name, versions)).collect()
}
