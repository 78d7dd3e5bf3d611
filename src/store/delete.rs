//! Deleting. The trait wants each result in the place of its path, which the client's own stream does not promise.

use super::AmazonS3;
use super::error::{convert, generic};
use super::policy::with_headers;
use crate::protocol::s3::delete::BATCH_MAX_KEYS;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use object_store::Result;
use object_store::path::Path;
use std::collections::HashMap;

const REQUESTS_AT_ONCE: usize = 16;

pub(super) fn in_order(store: AmazonS3, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
    let batches = paths.ready_chunks(if store.policy.bulk_delete { BATCH_MAX_KEYS } else { 1 });
    batches.map(move |batch| delete(store.clone(), batch)).buffered(REQUESTS_AT_ONCE).flat_map(stream::iter).boxed()
}

async fn delete(store: AmazonS3, batch: Vec<Result<Path>>) -> Vec<Result<Path>> {
    let locations: Vec<_> = batch.iter().flatten().filter_map(|path| store.at(path).ok()).collect();
    let errors: Vec<_> = match &locations[..] {
        [only] => with_headers!(store.client.delete(only), store.policy.common).await.err().into_iter().collect(),
        _ => {
            let deleting = store.client.clone().delete_batch(locations, store.policy.common.clone());
            deleting.await.into_iter().filter_map(crate::Result::err).collect()
        }
    };
    let errors: HashMap<_, _> = errors.iter().map(|error| (error.location(), error)).collect();
    let outcome = |path: Result<Path>| {
        let path = path?;
        match errors.get(&Some(&store.at(&path).map_err(generic)?)) {
            Some(&error) => Err(convert(error.clone())),
            None => Ok(path),
        }
    };
    batch.into_iter().map(outcome).collect()
}
