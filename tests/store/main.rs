//! `objring::store`, through object_store's traits.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod client_options;
mod directory_bucket;
mod environment;
mod integration;
mod options;
mod sharing;

use object_store::{Error, Result};
use objring::store::AmazonS3Builder;
use objring::{Client, Driver};

/// A builder for the bucket `name` at `endpoint`, which reads nothing from the environment.
fn builder(endpoint: &str, name: &str, driver: Driver) -> AmazonS3Builder {
    AmazonS3Builder::new()
        .with_client(Client::builder().driver(driver).threads(2))
        .with_endpoint(endpoint)
        .with_allow_http(true)
        .with_bucket_name(name)
        .with_access_key_id(support::KEY_ID)
        .with_secret_access_key(support::SECRET)
}

#[track_caller]
fn failure<T>(result: Result<T>) -> Error {
    result.err().expect("it succeeded")
}
