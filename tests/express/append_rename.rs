//! Appending and renaming: what they do, where they are never sent, and what a lost reply leaves.

use crate::stand_ins::{BUCKET, OBJECT, assert_error, built_in, is_create_session, last, verifying};
use crate::support::scripted::Scripted;
use crate::support::{MIB, builder, on_both_drivers};
use objring::server::{ScriptedFault, Server};
use objring::{Bytes, Client, Driver, ErrorKind};

const OTHER: (&str, &str) = (BUCKET, "other");
const OFFSET: &str = "x-amz-write-offset-bytes";

on_both_drivers!(
    an_append_goes_only_at_the_end,
    a_rename_moves_any_key_under_its_conditions,
    neither_is_sent_where_it_might_be_taken_for_a_put,
    a_name_alone_does_not_vouch_for_conditions,
    an_append_whose_reply_is_lost_is_applied_once,
    a_rename_whose_reply_is_lost_is_no_certain_failure,
    an_append_takes_the_kind_of_checksum_that_the_object_has,
    an_append_that_did_not_lengthen_the_object_is_no_success,
);

async fn read(client: &Client, object: (&str, &str)) -> Bytes {
    client.get(object).await.unwrap().bytes().clone()
}

async fn an_append_goes_only_at_the_end(driver: Driver) {
    let (_server, client) = built_in(Server::builder(), driver).await;
    client.append(OBJECT, 0, "one").await.unwrap();
    let written = client.append(OBJECT, 3, vec![b'2'; MIB]).await.unwrap();
    assert_eq!((written.report().bytes(), written.etag()), (MIB as u64, client.head(OBJECT).await.unwrap().etag()));
    for offset in [0, 3, u64::from(u32::MAX)] {
        let error = client.append(OBJECT, offset, "stray").await.unwrap_err();
        assert_error(&error, ErrorKind::PreconditionFailed, "InvalidWriteOffset");
    }
    assert_error(&client.append(OBJECT, 0, "").await.unwrap_err(), ErrorKind::InvalidInput, "at least one byte");
    assert!(read(&client, OBJECT).await == [&b"one"[..], &vec![b'2'; MIB]].concat());
}

async fn a_rename_moves_any_key_under_its_conditions(driver: Driver) {
    let (_server, client) = built_in(Server::builder(), driver).await;
    client.put(OBJECT, "bystander").await.unwrap();
    for key in ["a b+%41?é/c", &format!("{BUCKET}/key"), "/key"] {
        client.put((BUCKET, key), key.to_owned()).await.unwrap();
        client.rename((BUCKET, key), OTHER).await.unwrap();
        assert_eq!(read(&client, OTHER).await, key);
        assert_eq!(client.head((BUCKET, key)).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    let rename = || client.rename(OBJECT, OTHER);
    for refused in [rename().if_none_match("*"), rename().if_match("0"), rename().source_if_match("0")] {
        assert_eq!(refused.await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
    }
    assert_eq!(client.rename((BUCKET, "missing"), OTHER).await.unwrap_err().kind(), ErrorKind::NotFound);
    let elsewhere = client.rename("s3://else--usw2-az1--x-s3/key", OTHER).await.unwrap_err();
    assert_error(&elsewhere, ErrorKind::InvalidInput, "within one bucket");
    rename().source_if_match(client.head(OBJECT).await.unwrap().etag().unwrap()).await.unwrap();
    assert_eq!(read(&client, OTHER).await, "bystander");
}

async fn neither_is_sent_where_it_might_be_taken_for_a_put(driver: Driver) {
    // It takes any name for a bucket's, and ignores what it does not know.
    let server = Scripted::start(|_, peer| peer.reply(200, &[], "<ListBucketResult></ListBucketResult>"));
    let usual = || builder(&server.url(), driver);
    for client in [usual(), usual().express_sessions(false), usual().anonymous()].map(|each| each.build().unwrap()) {
        for (bucket, reason) in [("plain", "only a directory bucket"), (BUCKET, "has no CreateSession")] {
            assert_error(&client.append((bucket, "a"), 1, "b").await.unwrap_err(), ErrorKind::Unsupported, reason);
            assert_error(
                &client.rename((bucket, "a"), (bucket, "b")).await.unwrap_err(),
                ErrorKind::Unsupported,
                reason,
            );
        }
        for name in [OFFSET, "X-Amz-Rename-Source"] {
            let error = client.put("s3://plain/a", "b").header(name, "1").await.unwrap_err();
            assert_error(&error, ErrorKind::InvalidInput, "set by objring itself");
        }
    }
    assert!(server.requests().iter().all(is_create_session));
}

async fn a_name_alone_does_not_vouch_for_conditions(driver: Driver) {
    let careless = Scripted::start(|_, peer| peer.reply(200, &[("ETag", "\"1\"")], ""));
    let (genuine, _) = built_in(Server::builder(), driver).await;
    let lock = async |url: String| {
        let client = builder(&url, driver).express_sessions(false).build().unwrap();
        client.put((BUCKET, "lock"), "mine").if_none_match("*").await
    };
    assert_error(&lock(careless.url()).await.unwrap_err(), ErrorKind::Unsupported, "cannot honour");
    lock(genuine.endpoint_url()).await.unwrap();
}

async fn an_append_whose_reply_is_lost_is_applied_once(driver: Driver) {
    let (server, client) = built_in(Server::builder(), driver).await;
    client.put(OBJECT, "a").await.unwrap();
    server.inject(ScriptedFault::disconnect().method("PUT").times(1)).unwrap();
    client.append(OBJECT, 1, "b").await.unwrap();
    server.inject(ScriptedFault::lose_reply().method("PUT").times(1)).unwrap();
    assert_eq!(client.append(OBJECT, 2, "c").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(read(&client, OBJECT).await, "abc");
}

async fn a_rename_whose_reply_is_lost_is_no_certain_failure(driver: Driver) {
    let (server, client) = built_in(Server::builder(), driver).await;
    client.put(OBJECT, "moved").await.unwrap();
    server.inject(ScriptedFault::lose_reply().method("PUT").times(1)).unwrap();
    client.rename(OBJECT, OTHER).if_none_match("*").await.unwrap();
    assert_eq!(read(&client, OTHER).await, "moved");

    let forgetful = Scripted::start(|request, peer| match request.number {
        0 => verifying(request, peer),
        1 => peer.reset(),
        _ => peer.refuse(404, "NoSuchKey"),
    });
    let error = builder(&forgetful.url(), driver).build().unwrap().rename(OBJECT, OTHER).await.unwrap_err();
    assert_error(&error, ErrorKind::OutcomeUnknown, "NoSuchKey");
}

async fn an_append_takes_the_kind_of_checksum_that_the_object_has(driver: Driver) {
    const CRC32: &str = "x-amz-checksum-crc32";
    let server = Scripted::start(|request, peer| match request.method.as_str() {
        "HEAD" => peer.reply(200, &[(CRC32, "AAAAAA=="), ("x-amz-checksum-type", "FULL_OBJECT")], ""),
        "PUT" if request.header(CRC32).is_none() => peer.refuse(400, "InvalidRequest"),
        "PUT" => peer.reply(200, &[("x-amz-object-size", "10")], ""),
        _ => verifying(request, peer),
    });
    builder(&server.url(), driver).build().unwrap().append(OBJECT, 1, "123456789").await.unwrap();
    assert_eq!((last(&server).header(CRC32), last(&server).header(OFFSET)), (Some("y/Q5Jg=="), Some("1")));
}

async fn an_append_that_did_not_lengthen_the_object_is_no_success(driver: Driver) {
    // Its one object keeps its five bytes.
    let server = Scripted::start(verifying);
    let error = builder(&server.url(), driver).build().unwrap().append(OBJECT, 5, "more").await.unwrap_err();
    assert_error(&error, ErrorKind::OutcomeUnknown, "has only 5 bytes");
}
