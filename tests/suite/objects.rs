//! Calls on single, small objects.

use crate::site::{Kind, Site};
use crate::support::content::{assert_same, object};
use crate::support::{KEY_ID, assert_at_rest};
use objring::{Buffer, Credentials, ErrorKind, Transport};
use std::time::{Duration, SystemTime};

pub async fn an_object_comes_back_with_its_attributes(site: Site) {
    let (client, at, bytes) = (&site.client, site.at("doc"), object(1, 70_001));
    let put = client.put(&at, bytes.clone()).content_type("text/plain").metadata("Owner", "a value");
    let written = put.header("Cache-Control", "max-age=60").storage_class("standard").await.unwrap();
    assert_eq!(written.report().bytes(), 70_001);

    let read = client.get(&at).await.unwrap();
    assert_same(read.bytes(), &bytes);
    assert_same(&site.signed_curl(&format!("test/{}", at.key())), &bytes);
    let transport = if site.kind == Kind::MinioTls { Transport::Tls } else { Transport::Tcp };
    assert_eq!((read.report().attempts(), read.report().transport()), (1, transport));
    for info in [read.info(), &client.head(&at).await.unwrap()] {
        assert_eq!((info.size(), info.etag()), (Some(70_001), written.etag()));
        assert_eq!((info.content_type(), info.header("cache-control")), (Some("text/plain"), Some("max-age=60")));
        assert_eq!(info.metadata()["owner"], "a value");
        assert!(info.last_modified().unwrap() > SystemTime::now() - Duration::from_secs(3600));
    }

    client.delete(&at).await.unwrap();
    assert_eq!(client.head(&at).await.unwrap_err().kind(), ErrorKind::NotFound);
    client.delete(&at).await.expect("deleting twice is no error");
    assert_at_rest(client).await;
}

pub async fn awkward_keys_stay_distinct_and_unchanged(site: Site) {
    let long = ["k".repeat(200), "l".repeat(200), "m".repeat(200), "n".repeat(200)].join("/");
    let mut keys = vec!["a+b", "a b", "a%20b", "50%", "d=1", "x:y", "Ab", "ab", "é", "日本/語", "q?x#y", "&<>\"'"];
    keys.extend(["~*()!,;@$", "[{^`|}]", " lead", "trail ", "tab\there", "😀", &long]);
    let client = &site.client;
    for key in &keys {
        client.put(site.at(&format!("from/{key}")), key.to_string()).await.unwrap();
        client.copy(site.at(&format!("from/{key}")), site.at(&format!("to/{key}"))).await.unwrap();
    }
    for key in &keys {
        assert_eq!(client.get(site.at(&format!("to/{key}"))).await.unwrap().bytes(), key);
    }
    let mut listed = site.keys(client.list(site.at("to/")).page_size(3)).await;
    let mut expected: Vec<String> = keys.iter().map(|key| format!("to/{key}")).collect();
    expected.sort();
    listed.sort();
    assert_eq!(listed, expected);

    let (mut deleted, mut count) = (client.delete_stream(client.list(site.at("")).stream()), 0);
    while let Some(result) = deleted.next().await {
        result.unwrap();
        count += 1;
    }
    assert_eq!(count, 2 * keys.len());
    assert_eq!(site.keys(client.list(site.at(""))).await, [""; 0]);
}

pub async fn an_empty_object_works_everywhere(site: Site) {
    let (client, at) = (&site.client, site.at("empty"));
    client.put(&at, "").await.unwrap();
    client.upload(site.at("streamed")).writer().unwrap().finish().await.unwrap();
    client.copy(&at, site.at("copied")).await.unwrap();
    for key in ["empty", "streamed", "copied"] {
        assert_eq!(client.head(site.at(key)).await.unwrap().size(), Some(0));
    }
    for get in [client.get(&at), client.get(&at).range(0..10), client.get(&at).range(0..), client.get(&at).suffix(10)] {
        let read = get.await.unwrap();
        assert_eq!((read.bytes().len(), read.info().size()), (0, Some(0)));
    }
    assert_eq!(client.get(&at).fill(Buffer::new(0)).await.unwrap().bytes(), b"");
    assert_eq!(client.get(&at).reader().await.unwrap().chunk().await.unwrap(), None);
    assert_eq!(client.get(&at).range(1..2).await.unwrap_err().kind(), ErrorKind::InvalidRange);
    assert_at_rest(client).await;
}

pub async fn ranges_select_exactly_their_bytes(site: Site) {
    let (at, bytes) = (site.at("ranged"), object(2, 100_000));
    let client = site.builder().part_size(16 << 10).build().unwrap();
    client.put(&at, bytes.clone()).await.unwrap();
    let get = || client.get(&at);
    for (call, expected) in [
        (get().range(0..1), 0..1),
        (get().range(10..=19), 10..20),
        (get().range(99_999..), 99_999..100_000),
        (get().range(777..90_001), 777..90_001),
        (get().range(..100_000), 0..100_000),
        (get().range(50_000..200_000), 50_000..100_000),
        (get().range(5..5), 5..5),
        (get().suffix(8), 99_992..100_000),
        (get().suffix(70_000), 30_000..100_000),
        (get().suffix(1 << 30), 0..100_000),
    ] {
        let read = call.await.unwrap_or_else(|error| panic!("{expected:?}: {error}"));
        assert!(read.range().eq(expected.start as u64..expected.end as u64), "{:?}", read.range());
        assert_same(read.bytes(), &bytes[expected]);
        assert_eq!(read.info().size(), Some(100_000));
    }
    assert_eq!(get().suffix(70_000).reader().await.unwrap().range(), Some(30_000..100_000));
    assert_eq!(get().range(100_000..).await.unwrap_err().kind(), ErrorKind::InvalidRange);

    let wanted = [90_000..90_100, 0..10, 5..30, 40_000..40_000, 50..60];
    let read = get().merge_gap(1000).ranges(wanted.clone()).await.unwrap();
    assert_eq!((read.parts().len(), read.report().attempts()), (5, 2));
    for (part, range) in read.parts().iter().zip(wanted) {
        assert_same(part, &bytes[range.start as usize..range.end as usize]);
    }
    assert_at_rest(&client).await;
}

pub async fn conditions_on_reads_hold(site: Site) {
    let (client, at) = (&site.client, site.at("conditional"));
    let etag = client.put(&at, "v1").await.unwrap().etag().unwrap().to_owned();
    let hour_ago = SystemTime::now() - Duration::from_secs(3600);
    let written = client.head(&at).await.unwrap().last_modified().unwrap();
    tokio::time::sleep(Duration::from_millis(1100)).await;

    assert_eq!(client.get(&at).if_match(etag.trim_matches('"')).await.unwrap().bytes(), "v1");
    assert_eq!(client.get(&at).if_none_match("other").if_modified_since(hour_ago).await.unwrap().bytes(), "v1");
    for (call, kind) in [
        (client.get(&at).if_match("other"), ErrorKind::PreconditionFailed),
        (client.get(&at).if_unmodified_since(hour_ago), ErrorKind::PreconditionFailed),
        (client.get(&at).if_none_match(&etag), ErrorKind::NotModified),
    ] {
        assert_eq!(call.await.unwrap_err().kind(), kind);
    }
    // rclone ignores this one, which costs only the download.
    let again = client.get(&at).if_modified_since(written + Duration::from_secs(1)).await;
    assert_eq!(again.err().map(|error| error.kind()), (site.kind != Kind::Rclone).then_some(ErrorKind::NotModified));
    assert_eq!(client.head(&at).if_none_match(&etag).await.unwrap_err().kind(), ErrorKind::NotModified);
}

pub async fn refusals_carry_the_code(site: Site) {
    let at = site.at("missing");
    let (error, buffer) = site.client.get(&at).fill(Buffer::new(8)).await.unwrap_err().into_parts();
    assert_eq!((error.kind(), error.code(), error.status()), (ErrorKind::NotFound, Some("NoSuchKey"), Some(404)));
    assert_eq!(error.location(), Some(&at));
    assert_eq!(error.request_id().is_some(), site.kind != Kind::Garage);
    assert_eq!(buffer.unwrap()[..], [0; 8]);

    let no_bucket = site.client.list(format!("s3://{}", site.name)).stream().next().await.unwrap().unwrap_err();
    assert_eq!(no_bucket.code(), Some("NoSuchBucket"));

    let stranger = site.builder().credentials(Credentials::new(KEY_ID, "wrong")).build().unwrap();
    assert_eq!(stranger.get(&at).await.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(stranger.put(&at, object(1, 4 << 20)).await.unwrap_err().kind(), ErrorKind::AccessDenied);
    let nobody = site.builder().anonymous().build().unwrap();
    // rclone takes a missing signature for a malformed one.
    let kind = if site.kind == Kind::Rclone { ErrorKind::Service } else { ErrorKind::AccessDenied };
    assert_eq!(nobody.get(&at).await.unwrap_err().kind(), kind);
}

pub async fn presigned_urls_work_for_another_client(site: Site) {
    let (client, at) = (&site.client, site.at("pre signed+é"));
    let upload = client.presign(&at).method(http::Method::PUT).await.unwrap();
    site.curl(&["-X", "PUT", "-H", "content-type: text/plain", "--data-binary", "from curl", &upload]);
    assert_eq!(client.get(&at).await.unwrap().bytes(), "from curl");
    let download = client.presign(&at).expires_in(Duration::from_secs(600)).await.unwrap();
    assert_eq!(site.curl(&[&download]), b"from curl");

    let begin = client.presign(&at).method(http::Method::POST).query("uploads", "").await.unwrap();
    let begun = String::from_utf8(site.curl(&["-X", "POST", &begin])).unwrap();
    let id = begun.split_once("<UploadId>").and_then(|(_, rest)| rest.split('<').next()).expect(&begun);
    let abort = client.presign(&at).method(http::Method::DELETE).query("uploadId", id).await.unwrap();
    site.curl(&["-X", "DELETE", &abort]);
}

pub async fn a_bucket_is_made_and_used(site: Site) {
    let bucket = format!("s3://{}/", site.name);
    site.client.create_bucket(&bucket).await.unwrap();
    assert!(site.client.list(&bucket).stream().next().await.is_none());
    site.client.put((&site.name, "first"), "1").await.unwrap();
    assert_eq!(site.client.list(&bucket).stream().next().await.unwrap().unwrap().key(), "first");
}

pub async fn signed_payloads_are_accepted(site: Site) {
    let client = site.builder().sign_payloads(true).upload_checksums(false).build().unwrap();
    for (key, bytes) in [("small", object(3, 1000)), ("parts", object(4, 9 << 20))] {
        assert_eq!(client.put(site.at(key), bytes.clone()).await.unwrap().report().verified(), None);
        assert_same(client.get(site.at(key)).await.unwrap().bytes(), &bytes);
    }
}
