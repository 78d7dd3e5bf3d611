//! Where each call on a directory bucket goes, and what it is signed with.

use crate::signature;
use crate::stand_ins::{
    BUCKET, Cloud, OBJECT, TOKEN, assert_error, built_in, is_create_session, last, sessions_asked, url, verifying,
};
use crate::support::scripted::Scripted;
use crate::support::{KEY_ID, MIB, SECRET, builder, credentials, on_both_drivers};
use futures_util::TryStreamExt;
use objring::server::Server;
use objring::{Addressing, Driver, ErrorKind, Location};
use std::sync::{Arc, Mutex};

const HOST: &str = "logs--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com";

on_both_drivers!(
    objects_are_in_the_zone_and_all_but_copies_use_the_session,
    buckets_are_made_and_deleted_on_the_control_plane,
    without_sessions_the_clients_own_keys_sign,
    a_custom_endpoint_is_never_left,
    a_name_that_aws_cannot_have_is_refused,
    transfers_need_no_md5_and_no_probe,
);

#[test]
fn the_name_tells_a_directory_bucket() {
    let is_directory = |bucket| Location::new(bucket, "a--x-s3").unwrap().is_directory_bucket();
    assert!([BUCKET, "point--usw2-az1--xa-s3"].into_iter().all(is_directory));
    assert!(!["plain", "a-x-s3", "a--x-s3-b", "arn:aws:s3:r:1:accesspoint/a--x-s3"].into_iter().any(is_directory));
}

async fn objects_are_in_the_zone_and_all_but_copies_use_the_session(driver: Driver) {
    let cloud = Cloud::start(verifying);
    let client = cloud.builder(driver).credentials(credentials().session_token("own")).build().unwrap();
    client.put(OBJECT, "hello").await.unwrap();
    client.get(OBJECT).await.unwrap();
    client.list((BUCKET, "")).stream().try_collect::<Vec<_>>().await.unwrap();
    client.copy(OBJECT, (BUCKET, "whole")).await.unwrap();
    client.copy(OBJECT, (BUCKET, "in-parts")).multipart().await.unwrap();
    client.delete_many([OBJECT]).try_collect::<Vec<_>>().await.unwrap();

    let requests = cloud.server.requests();
    assert_eq!((url(&requests[0]), sessions_asked(&cloud.server)), (format!("{HOST}/?session="), 1));
    assert_eq!(requests.iter().filter(|request| request.header("x-amz-copy-source").is_some()).count(), 2);
    for request in &requests {
        assert_eq!((request.header("host"), &*signature::scope(request)), (Some(HOST), "us-west-2/s3express"));
        let is_own = is_create_session(request) || request.header("x-amz-copy-source").is_some();
        let tokens = if is_own { (Some("own"), None) } else { (None, Some("token-0")) };
        assert_eq!((request.header("x-amz-security-token"), request.header(TOKEN)), tokens, "{request:?}");
        assert_eq!(request.header("content-md5"), None);
    }
    assert!(last(&cloud.server).header("x-amz-checksum-crc32").is_some(), "a bulk delete needs a checksum");

    // A session would end the URL's life within five minutes.
    let presigned = signature::presigned(&client.presign(OBJECT).await.unwrap());
    assert_eq!((presigned.header("host"), &*signature::key_id(&presigned)), (Some(HOST), KEY_ID));
    assert!(signature::scope(&presigned) == "us-west-2/s3express" && signature::is_valid(&presigned, SECRET));
}

async fn buckets_are_made_and_deleted_on_the_control_plane(driver: Driver) {
    let body = Arc::new(Mutex::new(String::new()));
    let received = Arc::clone(&body);
    let cloud = Cloud::start(move |request, peer| {
        *received.lock().unwrap() = String::from_utf8(peer.body()?.into()).unwrap();
        verifying(request, peer)
    });
    let client = cloud.builder(driver).build().unwrap();
    for (zone, kind) in [("usw2-az1", "AvailabilityZone"), ("usw2-lax1-az1", "LocalZone")] {
        let bucket = format!("a--b--{zone}--x-s3");
        client.create_bucket((&bucket, "")).await.unwrap();
        let location = format!("<Location><Type>{kind}</Type><Name>{zone}</Name></Location>");
        let rest = format!("<Bucket><DataRedundancy>Single{kind}</DataRedundancy><Type>Directory</Type></Bucket>");
        let body = body.lock().unwrap().clone();
        assert!(body.ends_with(&format!("\">{location}{rest}</CreateBucketConfiguration>")), "{body}");
        client.delete_bucket((&bucket, "")).await.unwrap();

        for request in cloud.server.requests().iter().rev().take(2) {
            assert_eq!(url(request), format!("s3express-control.us-west-2.amazonaws.com/{bucket}"));
            assert_eq!(signature::scope(request), "us-west-2/s3express");
        }
    }
    assert_eq!(cloud.server.requests().len(), 4);
}

async fn without_sessions_the_clients_own_keys_sign(driver: Driver) {
    let cloud = Cloud::start(verifying);
    let client = cloud.builder(driver).express_sessions(false).build().unwrap();
    client.get(OBJECT).await.unwrap();
    client.append(OBJECT, 5, "more").await.unwrap();
    let signers: Vec<_> = cloud.server.requests().iter().map(signature::key_id).collect();
    assert_eq!(
        (&signers[..], &*signature::scope(&last(&cloud.server))),
        (&[KEY_ID; 2].map(String::from)[..], "us-west-2/s3express")
    );
}

async fn a_custom_endpoint_is_never_left(driver: Driver) {
    let server = Scripted::start(verifying);
    let address = server.address();
    for (endpoint, addressing, expected) in [
        ("http://store.test", Addressing::Auto, format!("{BUCKET}.store.test/")),
        ("http://store.test", Addressing::Path, format!("store.test/{BUCKET}")),
        ("http://localhost:9000", Addressing::Auto, format!("localhost:9000/{BUCKET}")),
        (&server.url(), Addressing::VirtualHost, format!("{address}/{BUCKET}")),
    ] {
        let builder = builder(endpoint, driver).addressing(addressing).resolver(move |_, _| Ok(vec![address]));
        let client = builder.build().unwrap();
        client.create_bucket((BUCKET, "")).await.unwrap();
        assert_eq!(url(&last(&server)), expected);
        client.get(OBJECT).await.unwrap();
        assert_eq!(url(&last(&server)), format!("{}/key", expected.trim_end_matches('/')));
    }
}

async fn a_name_that_aws_cannot_have_is_refused(driver: Driver) {
    let cloud = Cloud::start(verifying);
    let client = cloud.builder(driver).build().unwrap();
    for bucket in ["no-zone--x-s3", "a.b--usw2-az1--x-s3", "Upper--usw2-az1--x-s3", "a----x-s3"] {
        assert_error(&client.get((bucket, "key")).await.unwrap_err(), ErrorKind::InvalidInput, "NAME--ZONE--x-s3");
    }
    assert_eq!(cloud.server.connections_accepted(), 0);
}

async fn transfers_need_no_md5_and_no_probe(driver: Driver) {
    let (server, client) = built_in(Server::builder(), driver).await;
    let (odd, bytes) = ((BUCKET, "a\\b"), vec![7; 9 * MIB]);
    client.put(odd, bytes.clone()).if_none_match("*").await.unwrap();
    client.put(OBJECT, "small").if_none_match("*").await.unwrap();
    client.copy(odd, OBJECT).await.unwrap();
    assert!(client.get(OBJECT).await.unwrap().bytes() == &bytes);
    client.delete_many([odd, OBJECT]).try_collect::<Vec<_>>().await.unwrap();
    client.delete_bucket((BUCKET, "")).await.unwrap();
    for request in server.requests() {
        assert!(request.header("content-md5").is_none() && !request.target().contains("probe"), "{}", request.target());
    }
}
