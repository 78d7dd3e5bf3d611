//! Listing. A prefix is a whole folder, except in a listing by pages.

use super::AmazonS3;
use super::error::convert;
use super::policy::with_headers;
use crate::{List, ListEntry};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::{DELIMITER, Path};
use object_store::{ListResult, ObjectMeta, Result};
use std::future::ready;
use std::time::SystemTime;

pub(super) fn objects(store: &AmazonS3, folder: Option<&Path>, after: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
    let (list, is_wanted) = starting_after(store, in_folder(store, folder), after.to_string());
    let entries = list.stream().try_filter(move |entry| ready(is_wanted(entry)));
    entries.map(|entry| describe(&entry.map_err(convert)?)).boxed()
}

pub(super) async fn one_level(store: &AmazonS3, folder: Option<&Path>) -> Result<ListResult> {
    let entries: Vec<_> =
        in_folder(store, folder).delimiter(DELIMITER).stream().try_collect().await.map_err(convert)?;
    sort_out(&entries)
}

#[async_trait]
impl PaginatedListStore for AmazonS3 {
    async fn list_paginated(&self, prefix: Option<&str>, opts: PaginatedListOptions) -> Result<PaginatedListResult> {
        let list = with_prefix(self, prefix.unwrap_or_default())
            .delimiter(opts.delimiter.unwrap_or_default())
            .page_size(opts.max_keys.and_then(|keys| keys.try_into().ok()).unwrap_or(u32::MAX));
        let (list, is_wanted) = starting_after(self, list, opts.offset.unwrap_or_default());
        let (mut entries, page_token) = list.page(opts.page_token).await.map_err(convert)?;
        entries.retain(is_wanted);
        Ok(PaginatedListResult { result: sort_out(&entries)?, page_token })
    }
}

/// A directory bucket has no order to start in, so all of it is listed, and the test picks out what follows `offset`.
fn starting_after(store: &AmazonS3, list: List, offset: String) -> (List, impl Fn(&ListEntry) -> bool + use<>) {
    let (list, offset) =
        if store.bucket.is_directory_bucket() { (list, Some(offset)) } else { (list.start_after(offset), None) };
    (list, move |entry: &ListEntry| offset.as_deref().is_none_or(|offset| entry.key() > offset))
}

fn in_folder(store: &AmazonS3, folder: Option<&Path>) -> List {
    let folder = folder.filter(|folder| !folder.is_root());
    with_prefix(store, &folder.map(|folder| format!("{folder}{DELIMITER}")).unwrap_or_default())
}

fn with_prefix(store: &AmazonS3, prefix: &str) -> List {
    with_headers!(store.client.list(store.bucket.with_key(prefix)), store.policy.common)
}

fn sort_out(entries: &[ListEntry]) -> Result<ListResult> {
    let prefixes = entries.iter().filter(|entry| entry.is_prefix()).map(|entry| Path::parse(entry.key()));
    let mut common_prefixes: Vec<Path> = prefixes.collect::<Result<_, _>>()?;
    // A prefix may end one page and begin the next.
    common_prefixes.sort();
    common_prefixes.dedup();
    let objects = entries.iter().filter(|entry| !entry.is_prefix()).map(describe).collect::<Result<_>>()?;
    Ok(ListResult { common_prefixes, objects, extensions: Default::default() })
}

fn describe(entry: &ListEntry) -> Result<ObjectMeta> {
    Ok(ObjectMeta {
        location: Path::parse(entry.key())?,
        last_modified: entry.last_modified().unwrap_or(SystemTime::UNIX_EPOCH).into(),
        size: entry.size(),
        e_tag: entry.etag().map(str::to_owned),
        version: None,
    })
}
