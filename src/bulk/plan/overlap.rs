//! Refuses folders of which one lies in the other.

use crate::bulk::place::{Place, between_paths, contains};
use crate::bulk::settings::{Settings, endpoint_of};
use crate::{Client, Error, ListEntry, Location, Result};
use futures_util::{StreamExt, TryStreamExt};

const ENTRIES_COMPARED: u32 = 100;

/// Tells whether the two are in one bucket of one store.
pub(in crate::bulk) async fn check_overlap(
    settings: &Settings,
    source: &Place,
    destination: &Place,
    is_sync: bool,
) -> Result<bool> {
    let (from, to) = match (source, destination) {
        (Place::Path(_), Place::Path(_)) => return Err(between_paths()),
        (Place::S3(from), Place::S3(to)) if contains(from, to) || contains(to, from) => (from, to),
        _ => return Ok(false),
    };
    let mut doubt = "";
    let endpoint = |client: &Client| endpoint_of(client, from);
    if let Some(other) = settings.source_client.as_ref().filter(|other| endpoint(other) != endpoint(&settings.client)) {
        // A replica looks like its original. Between equal prefixes nothing can be lost by taking them for two.
        if from == to || !list_alike(other, &settings.client, from).await {
            return Ok(false);
        }
        doubt = " (the two endpoints list the same objects and times, and are taken for one store)";
    }
    let verb = match is_sync {
        true => "sync",
        false if settings.remove_source => "move",
        false => "copy",
    };
    // A copy in place is the way to change the attributes of a whole folder.
    let why = match (from == to, contains(from, to)) {
        (false, true) => format!("cannot {verb} {from} into {to}, which is inside it"),
        (true, _) if verb != "copy" => format!("cannot {verb} {from} onto itself"),
        (false, false) if is_sync => format!("cannot sync {from} to {to}: the source is inside its destination"),
        _ => return Ok(true),
    };
    Err(Error::invalid(why + doubt))
}

/// Whether two endpoints seem to be names of one store.
async fn list_alike(one: &Client, other: &Client, folder: &Location) -> bool {
    let first = async |client: &Client| {
        let entries = client.list(folder).page_size(ENTRIES_COMPARED).stream().take(ENTRIES_COMPARED as usize);
        let facts = |entry: ListEntry| (entry.key().to_owned(), entry.etag().map(str::to_owned), entry.last_modified());
        entries.map_ok(facts).try_collect::<Vec<_>>().await.unwrap_or_default()
    };
    let entries = first(one).await;
    !entries.is_empty() && entries == first(other).await
}
