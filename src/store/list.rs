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
use std::time::SystemTime;

pub(super) fn objects(store: &AmazonS3, folder: Option<&Path>, after: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
    let entries = in_folder(store, folder).start_after(after.as_ref()).stream();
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
            .start_after(opts.offset.unwrap_or_default())
            .page_size(opts.max_keys.and_then(|keys| keys.try_into().ok()).unwrap_or(u32::MAX));
        let (entries, page_token) = list.page(opts.page_token).await.map_err(convert)?;
        Ok(PaginatedListResult { result: sort_out(&entries)?, page_token })
    }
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
