//! Keys with characters that need encoding.

use crate::prelude::*;

const KEYS: [&str; 7] = ["Ab", "a b", "a%20b", "a+b", "d=1", "x:y", "é"];

on_both_drivers!(
    awkward_keys_reach_the_server_unchanged,
    #[cfg(feature = "server")]
    awkward_keys_pass_a_check_of_signatures,
);

async fn awkward_keys_reach_the_server_unchanged(driver: Driver) {
    let bucket = Bucket::start(driver);
    put_list_get_and_copy(&bucket.client(), "bucket").await;
    assert_eq!(bucket.keys(), KEYS.map(|key| format!("copy/{key}")));
}

#[cfg(feature = "server")]
async fn awkward_keys_pass_a_check_of_signatures(driver: Driver) {
    let server = objring::server::Server::builder().credentials(crate::support::credentials()).start().unwrap();
    put_list_get_and_copy(&crate::support::builder(&server.endpoint_url(), driver).build().unwrap(), "test").await;
}

/// Leaves only the copies.
async fn put_list_get_and_copy(client: &Client, bucket: &str) {
    let list = async || -> Vec<String> {
        client.list((bucket, "")).stream().map_ok(|entry| entry.key().to_owned()).try_collect().await.unwrap()
    };
    for key in KEYS {
        client.put((bucket, key), key).await.unwrap();
    }
    assert_eq!(list().await, KEYS);
    for key in KEYS {
        assert_eq!(client.get((bucket, key)).await.unwrap().bytes(), key);
        client.copy((bucket, key), (bucket, format!("copy/{key}"))).await.unwrap();
        client.delete((bucket, key)).await.unwrap();
        assert_eq!(client.get(format!("s3://{bucket}/copy/{key}")).await.unwrap().bytes(), key);
    }
    assert_eq!(list().await, KEYS.map(|key| format!("copy/{key}")));
}
