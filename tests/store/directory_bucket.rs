//! `s3_express`, on the built-in server's directory bucket.

use crate::builder;
use crate::support::{self, on_both_drivers};
use futures_util::TryStreamExt;
use object_store::integration as suite;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{ObjectStore, ObjectStoreExt};
use objring::Driver;
use objring::server::Server;

on_both_drivers!(a_store_uses_a_session_and_lists_from_an_offset);

const BUCKET: &str = "fast--use1-az4--x-s3";

async fn a_store_uses_a_session_and_lists_from_an_offset(driver: Driver) {
    let server =
        Server::builder().credentials(support::credentials()).driver(driver).record_requests().start().unwrap();
    let store = builder(&server.endpoint_url(), BUCKET, driver).with_s3_express(true).build().unwrap();
    store.client().create_bucket((BUCKET, "")).await.unwrap();
    suite::put_get_delete_list(&store).await;
    suite::put_opts(&store, true).await;
    suite::multipart(&store, &store).await;

    for number in 0..10 {
        store.put(&format!("folder/{number}").into(), "bytes".into()).await.unwrap();
    }
    let later = store.list_with_offset(Some(&"folder".into()), &"folder/6".into()).try_collect().await.unwrap();
    let from_offset = PaginatedListOptions { offset: Some("folder/6".into()), ..Default::default() };
    for objects in [later, store.list_paginated(Some("folder/"), from_offset).await.unwrap().result.objects] {
        let mut keys: Vec<_> = objects.iter().map(|object| object.location.as_ref()).collect();
        keys.sort_unstable();
        assert_eq!(keys, ["folder/7", "folder/8", "folder/9"]);
    }
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|request| request.target().contains("?session")).count(), 1);
    assert!(requests.last().unwrap().header("x-amz-s3session-token").is_some());
}
