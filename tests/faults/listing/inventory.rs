//! Buckets, versions, tags and uploads, on servers that take these calls for others.

use super::{page, serving};
use crate::prelude::*;

on_both_drivers!(
    an_ignored_query_is_no_empty_answer_and_changes_nothing,
    a_server_that_only_pretends_to_have_tags_keeps_its_object,
    versioning_that_is_not_kept_is_an_error,
    markers_that_go_round_are_an_error,
    buckets_come_in_pages,
    whoever_may_not_read_must_trust_the_server,
    a_failed_deletion_keeps_the_bucket,
    bad_input_sends_nothing,
);

const TAGGING: &str = "<Tagging><TagSet><Tag><Key>a</Key><Value>1</Value></Tag></TagSet></Tagging>";

#[track_caller]
fn lacks<T>(result: Result<T, Error>, feature: &str) {
    let message = failure(result, ErrorKind::Unsupported).to_string();
    assert!(message.contains(&format!("the server does not support {feature}")), "{message}");
}

fn only_read(bucket: &Bucket) -> bool {
    bucket.server.requests().iter().all(|request| request.method == "GET")
}

async fn an_ignored_query_is_no_empty_answer_and_changes_nothing(driver: Driver) {
    // An object may look like its own tags, and be larger than any document.
    for object in [TAGGING.to_owned(), "x".repeat(9 * MIB)] {
        let bucket = Bucket::scripted(driver, move |turn| match turn.key().is_empty() {
            true => turn.peer.reply(200, &[], page(&[], "<KeyCount>0</KeyCount>")),
            false => turn.peer.reply(200, &[("etag", "\"1\"")], &object),
        });
        let client = bucket.client();
        lacks(client.tags(OBJECT).await, "object tags");
        lacks(client.set_tags(OBJECT, [("b", "2")]).await, "object tags");
        lacks(client.set_tags(OBJECT, [("", ""); 0]).await, "object tags");
        lacks(client.abort_upload(OBJECT, "id").await, "listing an upload's parts");
        lacks(client.set_versioning("s3://bucket", true).await, "versioning");
        lacks(client.list_versions("s3://bucket").stream().next().await.unwrap(), "listing versions");
        lacks(client.list_uploads("s3://bucket").stream().next().await.unwrap(), "listing uploads");
        lacks(client.list_buckets().stream().next().await.unwrap(), "listing buckets");
        assert!(only_read(&bucket));
    }
}

/// The scripted bucket answers that there are no tags, and takes their PUT for an object's.
async fn a_server_that_only_pretends_to_have_tags_keeps_its_object(driver: Driver) {
    let bucket = Bucket::start(driver).holding(SMALL);
    lacks(bucket.client().set_tags(OBJECT, [("a", "1")]).await, "object tags");
    assert_same(&bucket.bytes(KEY), &object(1, SMALL));
    assert_eq!(bucket.keys(), [KEY]);
}

async fn versioning_that_is_not_kept_is_an_error(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        turn.peer.body()?;
        turn.peer.reply(200, &[], "<VersioningConfiguration/>")
    });
    lacks(bucket.client().set_versioning("s3://bucket", true).await, "versioning");
}

async fn markers_that_go_round_are_an_error(driver: Driver) {
    for markers in [&[""][..], &["same"], &["1", "2", "3"]] {
        let pages = |root| {
            let page =
                |key| format!("<{root}><IsTruncated>true</IsTruncated><NextKeyMarker>{key}</NextKeyMarker></{root}>");
            serving(driver, markers.iter().map(page).collect())
        };
        let (versions, uploads) = (pages("ListVersionsResult"), pages("ListMultipartUploadsResult"));
        failure(versions.client().list_versions("s3://bucket").stream().next().await.unwrap(), ErrorKind::Protocol);
        failure(uploads.client().list_uploads("s3://bucket/p").stream().next().await.unwrap(), ErrorKind::Protocol);
    }
}

async fn buckets_come_in_pages(driver: Driver) {
    let page = |name: &str, token: &str| {
        let buckets = format!("<Buckets><Bucket><Name>{name}</Name><BucketRegion>r</BucketRegion></Bucket></Buckets>");
        format!(
            "<ListAllMyBucketsResult>{buckets}<ContinuationToken>{token}</ContinuationToken></ListAllMyBucketsResult>"
        )
    };
    let account = serving(driver, vec![page("one", "next"), page("two", "")]);
    let buckets: Vec<_> = account.client().list_buckets().stream().try_collect().await.unwrap();
    let seen: Vec<_> = buckets.iter().map(|bucket| (bucket.name(), bucket.region())).collect();
    assert_eq!(seen, [("one", Some("r")), ("two", Some("r"))]);
    let second = &account.server.requests()[1];
    assert_eq!((second.path(), second.query("continuation-token")), ("/", Some("next")));

    let endless = serving(driver, vec![page("one", "same")]);
    failure(endless.client().list_buckets().stream().try_collect::<Vec<_>>().await, ErrorKind::Protocol);
}

async fn whoever_may_not_read_must_trust_the_server(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.request.method.as_str() {
        "GET" => turn.refuse(403, "AccessDenied"),
        _ => turn.peer.body().and_then(|_| turn.peer.reply(200, &[], "")),
    });
    let changes = async |client: Client| {
        [
            client.set_tags(OBJECT, [("a", "1")]).await,
            client.abort_upload(OBJECT, "id").await,
            client.set_versioning("s3://bucket", true).await,
            client.delete_bucket("s3://bucket").await,
        ]
    };
    changes(bucket.client()).await.into_iter().for_each(|refused| drop(failure(refused, ErrorKind::AccessDenied)));
    assert!(only_read(&bucket));
    changes(bucket.builder().probe_server(false).build().unwrap()).await.into_iter().for_each(Result::unwrap);
}

async fn a_failed_deletion_keeps_the_bucket(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::DeleteMany => turn.refuse(403, "InvalidAccessKeyId"),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    let results: Vec<_> = bucket.client().delete_bucket("s3://bucket").force().collect().await;
    let [result] = results.try_into().unwrap();
    assert_eq!(failure(result, ErrorKind::AccessDenied).location().unwrap().key(), KEY);
    assert_eq!(bucket.count(Call::Delete), 0);
}

async fn bad_input_sends_nothing(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for result in [
        client.abort_upload(OBJECT, "").await,
        client.abort_upload("s3://bucket", "id").await,
        client.delete_bucket(OBJECT).await,
        client.delete_bucket("s3://bucket/logs/").force().next().await.unwrap().map(drop),
        client.set_versioning(OBJECT, true).await,
        client.set_tags("s3://bucket", [("a", "1")]).await,
        client.set_tags(OBJECT, [("", "1")]).await,
        client.set_tags(OBJECT, [("a", "1"), ("a", "2")]).await,
        client.set_tags(OBJECT, [("a", "line\n")]).await,
        client.set_tags(OBJECT, [("a", "1")]).version("").await,
    ] {
        failure(result, ErrorKind::InvalidInput);
    }
    assert!(bucket.server.requests().is_empty());
}
