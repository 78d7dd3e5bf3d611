//! Lists a large prefix in parallel, by folder.
//!
//! A prefix is either paged to its end or split, before any of it has been given out, into its own keys and its
//! folders. So each key comes once, whatever order the server lists in. A folder costs at least one request, so a
//! prefix is split only if its folders are seen to be large.

use super::Results;
use super::pager::{PAGE_MAX_ENTRIES, Paged, Pager, entries_of};
use crate::engine::{Call, request};
use crate::protocol::s3::list::{ListEntry, Listing, Page};
use crate::{Error, ErrorKind, Location, Result};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use std::collections::VecDeque;
use std::sync::Arc;

const REQUESTS_AT_ONCE: usize = 16;
const FEW_FOLDERS: usize = 4;
/// How far down a chain of only children to look for siblings.
const LEVELS_MAX: usize = 8;

impl Paged for Listing {
    type Entry = ListEntry;
    type Cursor = String;

    async fn fetch(&self, call: &Arc<Call>, token: Option<String>) -> Result<Page> {
        request::list_page(call, self, token.as_deref()).await
    }
}

/// `root` has no delimiter and no start key.
pub(super) fn entries(root: Pager<Listing>) -> Results<'static, ListEntry> {
    let waiting = VecDeque::from([Step::Open(root.listing.prefix.clone())]);
    let walk = Walk { root: Arc::new(root), waiting, running: FuturesUnordered::new() };
    entries_of(stream::try_unfold(walk, Walk::next))
}

enum Step {
    /// A prefix of which nothing has been listed.
    Open(Location),
    /// The rest of a prefix that is not split.
    Keys(Pager<Listing>),
    /// The rest of the keys and folders of one that is.
    Level(Pager<Listing>),
}

/// The objects that a step found, and the steps that follow from it.
type Progress = (Vec<ListEntry>, Vec<Step>);

struct Walk {
    root: Arc<Pager<Listing>>,
    /// Nothing is split while it is long, and a level's next page waits behind the folders of its last.
    waiting: VecDeque<Step>,
    running: FuturesUnordered<BoxFuture<'static, Result<Progress>>>,
}

impl Walk {
    async fn next(mut self) -> Result<Option<(Vec<ListEntry>, Walk)>> {
        while self.running.len() < REQUESTS_AT_ONCE
            && let Some(step) = self.waiting.pop_front()
        {
            let may_split = self.waiting.len() < REQUESTS_AT_ONCE;
            self.running.push(take(step, Arc::clone(&self.root), may_split).boxed());
        }
        let Some((objects, steps)) = self.running.next().await.transpose()? else { return Ok(None) };
        for step in steps {
            match step {
                Step::Keys(_) => self.waiting.push_front(step),
                _ => self.waiting.push_back(step),
            }
        }
        Ok(Some((objects, self)))
    }
}

async fn take(step: Step, root: Arc<Pager<Listing>>, may_split: bool) -> Result<Progress> {
    match step {
        Step::Open(prefix) => {
            let (objects, rest) = under(&root, &prefix, None).next().await?;
            if may_split && rest.is_some() {
                match split(&root, prefix, &objects).await {
                    Ok(Some(progress)) => return Ok(progress),
                    // A server or a policy that allows no listing by folder may allow the plain one.
                    Err(error) if error.status().is_none() && error.kind() != ErrorKind::Protocol => return Err(error),
                    _ => {}
                }
            }
            Ok((objects, rest.map(Step::Keys).into_iter().collect()))
        }
        Step::Keys(pager) => {
            let (objects, rest) = pager.next().await?;
            Ok((objects, rest.map(Step::Keys).into_iter().collect()))
        }
        Step::Level(pager) => {
            let prefix = pager.listing.prefix.clone();
            let (entries, rest) = pager.next().await?;
            descend(&prefix, entries, rest)
        }
    }
}

/// The start of `prefix` by folder, in place of its `first` page, if that is worth the requests.
async fn split(root: &Pager<Listing>, mut prefix: Location, first: &[ListEntry]) -> Result<Option<Progress>> {
    let half_a_page = (root.listing.page_size.unwrap_or(PAGE_MAX_ENTRIES) as usize).div_ceil(2);
    for _ in 0..LEVELS_MAX {
        let mut folders: Vec<&str> = first.iter().filter_map(|entry| folder_below(&prefix, entry.key())).collect();
        let keys_in_folders = folders.len();
        folders.dedup();
        if keys_in_folders < half_a_page || folders.len() > FEW_FOLDERS {
            break;
        }
        let (mut entries, mut rest) = under(root, &prefix, Some("/")).next().await?;
        if let ([only], None) = (&entries[..], &rest) {
            prefix = only.location().clone();
            continue;
        }
        if !has_large_folders(root, &entries, half_a_page).await? {
            break;
        }
        if let Some(pager) = rest {
            let (second, after) = pager.next().await?;
            // rclone repeats its folders on every page.
            if second.iter().any(|entry| entries.binary_search_by(|seen| seen.key().cmp(entry.key())).is_ok()) {
                break;
            }
            entries.extend(second);
            rest = after;
        }
        return descend(&prefix, entries, rest).map(Some);
    }
    Ok(None)
}

/// Samples two, since one large folder may come before thousands of tiny ones.
async fn has_large_folders(root: &Pager<Listing>, level: &[ListEntry], enough_keys: usize) -> Result<bool> {
    let folders: Vec<&ListEntry> = level.iter().filter(|entry| entry.is_prefix()).collect();
    if folders.len() <= FEW_FOLDERS {
        return Ok(!folders.is_empty());
    }
    let mut keys = 0;
    for thirds in [2, 1] {
        keys += under(root, folders[folders.len() * thirds / 3].location(), None).next().await?.0.len();
        if keys >= enough_keys {
            return Ok(true);
        }
    }
    Ok(false)
}

fn descend(prefix: &Location, entries: Vec<ListEntry>, rest: Option<Pager<Listing>>) -> Result<Progress> {
    let (folders, objects): (Vec<_>, Vec<_>) = entries.into_iter().partition(ListEntry::is_prefix);
    // Any other would overlap its neighbours, or lead back here.
    if let Some(odd) = folders.iter().find(|folder| folder_below(prefix, folder.key()) != Some(folder.key())) {
        return Err(Error::protocol(format!("'{:.200}' is listed as a folder of it", odd.key())).during("LIST", prefix));
    }
    let folders = folders.iter().map(|folder| Step::Open(folder.location().clone()));
    Ok((objects, folders.chain(rest.map(Step::Level)).collect()))
}

/// `key` up to the first slash after `prefix`.
fn folder_below<'a>(prefix: &Location, key: &'a str) -> Option<&'a str> {
    key.strip_prefix(prefix.key())?.find('/').map(|slash| &key[..=prefix.key().len() + slash])
}

fn under(root: &Pager<Listing>, prefix: &Location, delimiter: Option<&str>) -> Pager<Listing> {
    let (prefix, delimiter) = (prefix.clone(), delimiter.map(str::to_owned));
    Pager::new(root.job.clone(), Listing { prefix, delimiter, ..Listing::clone(&root.listing) })
}
