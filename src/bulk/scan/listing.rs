//! A prefix's objects, listed by a task on a ring and read from the planner's thread.

use super::entry::Entry;
use super::sorter::Sorter;
use crate::bulk::settings::{Side, with_headers};
use crate::{Error, ErrorKind, List, Location, Result};
use futures_util::{StreamExt, future};
use objring_runtime::Task;
use std::convert::Infallible;
use std::pin::pin;
use tokio::sync::mpsc;

const ENTRIES_PER_BATCH: usize = 1000;

/// Closed once the caller has dropped the run.
#[derive(Clone)]
pub(in crate::bulk) struct Liveness(pub(in crate::bulk) mpsc::Sender<Infallible>);

pub(in crate::bulk) struct Listing {
    /// An empty batch is the end. Without one, the listing was cut off.
    batches: Option<mpsc::Receiver<Vec<Result<Entry>>>>,
    batch: std::vec::IntoIter<Result<Entry>>,
    _task: Task<()>,
}

impl Liveness {
    pub(in crate::bulk) fn check(&self) -> Result<()> {
        if self.0.is_closed() { Err(cut_off()) } else { Ok(()) }
    }
}

impl Listing {
    /// In the server's order, or if that is not needed, in parallel.
    pub(in crate::bulk) fn start(side: &Side, folder: &Location, is_ordered: bool, liveness: &Liveness) -> Listing {
        let list = with_headers(side.client.list(folder), &side.bucket_headers(), List::header);
        let (list, folder, liveness) =
            (if is_ordered { list } else { list.unordered() }, folder.clone(), liveness.clone());
        let (sender, batches) = mpsc::channel(1);
        let ring = side.client.rings().next().expect("there is at least one");
        let _task = ring.spawn(async move || {
            let stray = || Error::protocol("the server listed a key outside the prefix").during("LIST", &folder);
            let entries = list.stream().map(|entry| Entry::listed(&entry?, folder.key()).ok_or_else(stray));
            let mut batches = entries.ready_chunks(ENTRIES_PER_BATCH);
            let forward = async {
                while let Some(batch) = batches.next().await {
                    sender.send(batch).await?;
                }
                sender.send(Vec::new()).await
            };
            future::select(pin!(forward), pin!(liveness.0.closed())).await;
        });
        Listing { batches: Some(batches), batch: Vec::new().into_iter(), _task }
    }

    /// Reads it all first. Directory buckets list in no order, and some servers in that of folders.
    pub(in crate::bulk) fn sorted(mut self) -> Result<impl Iterator<Item = Result<Entry>>> {
        let mut sorter = Sorter::new();
        self.try_for_each(|entry| sorter.push(entry?))?;
        let mut last = None::<String>;
        // A key that is listed twice would be matched once, and then deleted.
        let is_new = move |entry: &Result<Entry>| match (entry, &mut last) {
            (Ok(entry), Some(last)) if *last == entry.name => false,
            (Ok(entry), last) => {
                last.get_or_insert_default().clone_from(&entry.name);
                true
            }
            (Err(_), _) => true,
        };
        Ok(sorter.finish()?.filter(is_new))
    }
}

impl Iterator for Listing {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        if self.batch.len() == 0 {
            self.batch = self.batches.as_mut()?.blocking_recv().unwrap_or_else(|| vec![Err(cut_off())]).into_iter();
        }
        let next = self.batch.next();
        if !matches!(next, Some(Ok(_))) {
            (self.batches, self.batch) = (None, Vec::new().into_iter());
        }
        next
    }
}

fn cut_off() -> Error {
    Error::new(ErrorKind::Cancelled, "the run was cut off")
}
