//! The host and path that a bucket and a key turn into. Each request's signature is checked on the way.

use crate::stand_ins::{Cloud, assert_error, everything_to, last_url, verifying};
use crate::support::scripted::Scripted;
use crate::support::{builder, on_both_drivers};
use objring::Addressing::{Auto, Path, VirtualHost};
use objring::{Driver, ErrorKind};

on_both_drivers!(
    keys_are_encoded_once_and_never_normalised,
    other_endpoints_use_the_path_unless_told_otherwise,
    the_big_clouds_use_the_host_unless_the_name_cannot_be_one,
    a_malformed_endpoint_or_region_is_refused,
);

async fn keys_are_encoded_once_and_never_normalised(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).probe_server(false).build().unwrap();
    let cases = [
        ("a b+c", "a%20b%2Bc"),
        ("50%/a%20b", "50%25/a%2520b"),
        ("d=1/x?y#z", "d%3D1/x%3Fy%23z"),
        ("\u{e9}e\u{301}", "%C3%A9e%CC%81"),
        ("/a//b/../c/./", "/a//b/../c/./"),
        ("Ab-._~:*", "Ab-._~%3A%2A"),
        ("a\r\nb", "a%0D%0Ab"),
    ];
    for (key, encoded) in cases {
        client.copy(("bucket", key), ("bucket", key)).await.unwrap();
        let request = server.requests().pop().unwrap();
        assert_eq!(request.target, format!("/bucket/{encoded}"));
        assert_eq!(request.header("x-amz-copy-source").unwrap().trim_start_matches('/'), format!("bucket/{encoded}"));
    }
    client.get(("bucket", "k".repeat(1024))).await.unwrap();
    assert_error(&client.get(("bucket", "k".repeat(1025))).await.unwrap_err(), ErrorKind::LimitExceeded, "1024");
}

async fn other_endpoints_use_the_path_unless_told_otherwise(driver: Driver) {
    let server = Scripted::start(verifying);
    let (literal, by_address) = (server.url(), format!("{}/bucket/key", server.address()));
    let cases = [
        ("http://store.test:9000", Auto, "bucket", "store.test:9000/bucket/key"),
        ("http://store.test:80/", Auto, "bucket", "store.test/bucket/key"),
        (" HTTP://Store.TEST:443 ", Auto, "bucket", "store.test:443/bucket/key"),
        ("http://store.test/gateway/", Auto, "bucket", "store.test/gateway/bucket/key"),
        ("http://store.test", VirtualHost, "bucket", "bucket.store.test/key"),
        ("http://store.test", VirtualHost, "my.bucket", "my.bucket.store.test/key"),
        (&literal, VirtualHost, "bucket", &by_address),
    ];
    for (endpoint, addressing, bucket, url) in cases {
        let builder = builder(endpoint, driver).addressing(addressing).resolver(everything_to(server.address()));
        builder.build().unwrap().get((bucket, "key")).await.unwrap();
        assert_eq!(last_url(&server), url);
    }
}

async fn the_big_clouds_use_the_host_unless_the_name_cannot_be_one(driver: Driver) {
    let cloud = Cloud::start(verifying);
    let aws = || cloud.builder(driver);
    let cases = [
        (aws(), "bucket", "bucket.s3.us-east-1.amazonaws.com/key"),
        (aws().region("EU-West-1"), "bucket", "bucket.s3.eu-west-1.amazonaws.com/key"),
        (aws().region("cn-north-1"), "bucket", "bucket.s3.cn-north-1.amazonaws.com.cn/key"),
        (aws().addressing(Path), "bucket", "s3.us-east-1.amazonaws.com/bucket/key"),
        (aws(), "my.bucket", "s3.us-east-1.amazonaws.com/my.bucket/key"),
        (aws().addressing(VirtualHost), "my.bucket", "s3.us-east-1.amazonaws.com/my.bucket/key"),
        (aws(), "Old_Name", "s3.us-east-1.amazonaws.com/Old_Name/key"),
        (aws().endpoint("HTTPS://storage.googleapis.com:443/"), "bucket", "bucket.storage.googleapis.com/key"),
    ];
    for (builder, bucket, url) in cases {
        builder.build().unwrap().get((bucket, "key")).await.unwrap();
        assert_eq!(last_url(&cloud.server), url);
    }
}

async fn a_malformed_endpoint_or_region_is_refused(driver: Driver) {
    let cases = [
        (builder("store.test:9000", driver), "must start with http"),
        (builder("http://store.test:99999", driver), "port"),
        (builder("http://store.test/?x", driver), "query"),
        (builder("http://user:hush@store.test", driver), "password"),
        (builder("http://store.test", driver).region("a.test/"), "not a region"),
    ];
    for (builder, reason) in cases {
        let error = builder.build().unwrap_err();
        assert_error(&error, ErrorKind::InvalidInput, reason);
        assert!(!error.to_string().contains("hush"));
    }
}
