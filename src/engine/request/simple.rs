//! The calls that move no object bytes.

use super::attempts::Attempts;
use crate::engine::Call;
use crate::protocol::s3::Request;
use crate::protocol::s3::delete;
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::inventory::folder_of;
use crate::protocol::s3::list::{Listing, Page};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Location, Result};
use std::sync::Arc;

pub(crate) async fn head(call: &Arc<Call>, source: &ObjectRef) -> Result<ObjectInfo> {
    Attempts::new(call, None).exchange(&source.head(), |head, _| source.info_from_head(head)).await
}

/// Sends a request of which only the success matters.
pub(crate) async fn perform(call: &Arc<Call>, request: &Request) -> Result<()> {
    Attempts::new(call, None).commit(request, |_, _| Ok(())).await
}

/// What does not exist counts as deleted.
pub(crate) async fn delete_one(call: &Arc<Call>, at: &Location, version: Option<&str>, headers: Headers) -> Result<()> {
    let conditional = headers.has_write_condition();
    match perform(call, &delete::one(at, version, headers)).await {
        // S3 answers 204 where some others answer 404.
        Err(error) if error.kind() == ErrorKind::NotFound && error.code() != Some("NoSuchBucket") && !conditional => {
            Ok(())
        }
        outcome => outcome,
    }
}

pub(crate) async fn list_page(call: &Arc<Call>, listing: &Listing, token: Option<&str>) -> Result<Page> {
    if listing.prefix.is_directory_bucket() {
        if listing.delimiter.as_deref().is_some_and(|delimiter| delimiter != "/") {
            return Err(Error::new(ErrorKind::Unsupported, "a directory bucket has no other delimiter than '/'"));
        }
        return filter_page(call, listing, folder_of(&listing.prefix)?, token).await;
    }
    if listing.start_after.is_none() {
        return fetch_page(call, listing, token).await;
    }
    let honoured = &call.capabilities().start_after;
    if honoured.get().is_none() && token.is_none() {
        // rclone looks for that very key, in an order of its own, and starts from the top if there is none.
        let beyond = Some(format!("{}{}", listing.prefix.key(), char::MAX));
        let probe = Listing { start_after: beyond, page_size: Some(1), delimiter: None, ..listing.clone() };
        match fetch_page(call, &probe, None).await {
            Ok(page) if page.entries.iter().any(|entry| Some(entry.key()) <= probe.start_after.as_deref()) => {
                honoured.learn(false);
            }
            Err(error) if error.is_transient() => return Err(error),
            _ => {}
        }
    }
    if honoured.get() != Some(false) {
        let page = fetch_page(call, listing, token).await?;
        // With no key under the prefix, the probe could show nothing.
        if !page.entries.is_empty() {
            honoured.learn(true);
        }
        return Ok(page);
    }
    filter_page(call, listing, listing.prefix.clone(), token).await
}

/// Asks for all that is under `prefix`, and keeps what `listing` wants of that.
async fn filter_page(call: &Arc<Call>, listing: &Listing, prefix: Location, token: Option<&str>) -> Result<Page> {
    let mut page = fetch_page(call, &Listing { prefix, start_after: None, ..listing.clone() }, token).await?;
    // AWS leaves out the folder that the start key lies in, and other servers keep it.
    let keeps_folder = !listing.prefix.is_directory_bucket();
    page.entries.retain(|entry| {
        let holds = |start: &str| keeps_folder && entry.is_prefix() && start.starts_with(entry.key());
        let is_after = |start: &str| entry.key() > start || holds(start);
        entry.key().starts_with(listing.prefix.key()) && listing.start_after.as_deref().is_none_or(is_after)
    });
    Ok(page)
}

async fn fetch_page(call: &Arc<Call>, listing: &Listing, token: Option<&str>) -> Result<Page> {
    Attempts::new(call, None).exchange(&listing.request(token), |_, body| listing.parse(body)).await
}
