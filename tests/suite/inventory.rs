//! Buckets, versions, tags and unfinished uploads: each works, or is refused in words that name what is lacking.

use crate::site::{Kind, Site};
use futures_util::{StreamExt, TryStreamExt};
use objring::{Error, ErrorKind, ListUploads, Location, UploadEntry, VersionEntry};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn is_recent(time: Option<SystemTime>) -> bool {
    time.is_some_and(|time| (SystemTime::now() - HOUR..SystemTime::now() + HOUR).contains(&time))
}

pub async fn a_bucket_is_listed_and_deleted_only_when_empty(site: Site) {
    let (client, bucket) = (&site.client, Location::new(&site.name, "").unwrap());
    let listed = async || {
        let buckets: Vec<_> = client.list_buckets().stream().try_collect().await.unwrap();
        assert!(buckets.iter().any(|bucket| bucket.name() == "test"));
        buckets.into_iter().find(|bucket| bucket.name() == site.name)
    };
    client.create_bucket(&bucket).await.unwrap();
    assert!(is_recent(listed().await.unwrap().created()));
    for key in ["a", "deep/b"] {
        client.put((&site.name, key), "").await.unwrap();
    }
    // SeaweedFS itself would delete it all.
    fails(client.delete_bucket(&bucket).await, ErrorKind::Conflict, "it holds objects");
    let deleted: Vec<Location> = client.delete_bucket(&bucket).force().try_collect().await.unwrap();
    assert_eq!((deleted.len(), deleted.last()), (3, Some(&bucket)));
    assert!(listed().await.is_none());
    fails(client.delete_bucket(&bucket).await, ErrorKind::NotFound, "NoSuchBucket");
}

pub async fn versions_are_kept_and_listed_or_refused(site: Site) {
    let (client, bucket) = (&site.client, (&site.name, ""));
    if matches!(site.kind, Kind::Garage | Kind::Rclone) {
        fails(client.set_versioning("s3://test", true).await, ErrorKind::Unsupported, "does not support versioning");
        let listed = client.list_versions(site.at("")).stream().next().await.unwrap();
        return fails(listed, ErrorKind::Unsupported, "does not support listing versions");
    }
    client.create_bucket(bucket).await.unwrap();
    client.set_versioning(bucket, true).await.unwrap();
    let (odd, other) = ((&site.name, "d/a b+c%41"), (&site.name, "e"));
    let first = client.put(odd, "1").await.unwrap().version_id().unwrap().to_owned();
    client.put(odd, "22").await.unwrap();
    client.set_tags(odd, [("old", "yes")]).version(&first).await.unwrap();
    assert_eq!(client.tags(odd).version(&first).await.unwrap()["old"], "yes");
    assert!(client.tags(odd).await.unwrap().is_empty());
    client.delete(odd).await.unwrap();
    client.put(other, "333").await.unwrap();

    let list = async |list: objring::ListVersions| list.stream().try_collect::<Vec<VersionEntry>>().await.unwrap();
    for page_size in [1000, 1] {
        let versions = list(client.list_versions(bucket).page_size(page_size)).await;
        let seen: Vec<_> =
            versions.iter().map(|it| (it.key(), it.size(), it.is_latest(), it.is_delete_marker())).collect();
        let expected =
            [(odd.1, 0, true, true), (odd.1, 2, false, false), (odd.1, 1, false, false), ("e", 3, true, false)];
        assert_eq!(seen, expected, "in pages of {page_size}");
        assert_eq!(versions[2].version_id(), Some(&*first));
        assert!(is_recent(versions[2].last_modified()) && versions[2].etag().is_some());
    }
    let top = list(client.list_versions(bucket).delimiter("/")).await;
    assert_eq!(Vec::from_iter(top.iter().map(|it| (it.key(), it.is_prefix()))), [("d/", true), ("e", false)]);
    assert_eq!(list(client.list_versions((&site.name, "d/a b"))).await.len(), 3);

    let mut results: Vec<_> = client.delete_bucket(bucket).force().collect().await;
    fails(results.pop().unwrap(), ErrorKind::Conflict, "old versions");
    assert_eq!(client.get(odd).version(&first).await.unwrap().bytes(), "1");
    client.set_versioning(bucket, false).await.unwrap();
    for version in list(client.list_versions(bucket)).await {
        client.delete(version.location()).version(version.version_id().unwrap()).await.unwrap();
    }
    client.delete_bucket(bucket).await.unwrap();
}

pub async fn tags_are_set_or_refused_and_the_object_stays(site: Site) {
    const LIKE_TAGS: &str = "<Tagging><TagSet></TagSet></Tagging>";
    let (client, at) = (&site.client, site.at("tagged"));
    client.put(&at, LIKE_TAGS).await.unwrap();
    for tags in [&[("team", "a"), ("two words", "x+y/z=@"), ("empty", "")][..], &[("other", "1")], &[]] {
        let (set, read) = (client.set_tags(&at, tags.iter().copied()).await, client.tags(&at).await);
        if matches!(site.kind, Kind::Garage | Kind::Rclone) {
            // rclone would store the tags in place of the object.
            fails(set, ErrorKind::Unsupported, "does not support object tags");
            fails(read, ErrorKind::Unsupported, "does not support object tags");
        } else {
            set.unwrap();
            let expected = BTreeMap::from_iter(tags.iter().map(|(name, value)| (name.to_string(), value.to_string())));
            assert_eq!(read.unwrap(), expected);
        }
        assert_eq!(client.get(&at).await.unwrap().bytes(), LIKE_TAGS);
    }
    let kind = if site.kind == Kind::Garage { ErrorKind::Unsupported } else { ErrorKind::NotFound };
    fails(client.set_tags(site.at("absent"), [("a", "1")]).await, kind, "absent");
    assert_eq!(site.keys(client.list(site.at(""))).await, ["tagged"]);
}

pub async fn uploads_are_listed_by_prefix_and_aborted(site: Site) {
    let (client, mut open) = (&site.client, Vec::new());
    let keys = async |list: ListUploads| {
        let uploads: Vec<UploadEntry> = list.stream().try_collect().await.unwrap();
        let mut keys: Vec<_> = uploads.iter().map(|upload| upload.key()[site.name.len() + 1..].to_owned()).collect();
        keys.sort();
        keys
    };
    assert!(keys(client.list_uploads(site.at(""))).await.is_empty());
    let names = ["a", "a b+c%41", "a b+c%41", "d/e"];
    client.put(site.at("a"), "kept").await.unwrap();
    for name in names {
        open.push(client.upload(site.at(name)).multipart().await.unwrap());
    }
    assert_eq!(keys(client.list_uploads(site.at(""))).await, names);
    assert_eq!(keys(client.list_uploads(site.at("")).page_size(1)).await, names);
    assert_eq!(keys(client.list_uploads(site.at("a"))).await, names[..3]);

    let upload = client.list_uploads(site.at("d/")).stream().next().await.unwrap().unwrap();
    assert_eq!(upload.id(), open[3].id());
    let old = client.list_uploads(site.at("")).older_than(HOUR).abort().try_collect::<Vec<_>>().await;
    if site.kind == Kind::SeaweedFs {
        fails(old, ErrorKind::Unsupported, "does not say when its uploads began");
    } else {
        assert!(is_recent(upload.started()) && old.unwrap().is_empty());
        assert_eq!(keys(client.list_uploads(site.at("")).older_than(Duration::ZERO)).await, names);
    }

    client.abort_upload(site.at("a"), open[0].id()).await.unwrap();
    let again = client.abort_upload(site.at("a"), open[0].id()).await.map_err(|error| error.kind());
    assert_eq!(again, if site.kind == Kind::SeaweedFs { Ok(()) } else { Err(ErrorKind::NotFound) });
    assert_eq!(client.list_uploads(site.at("a")).abort().try_collect::<Vec<_>>().await.unwrap().len(), 2);
    assert_eq!(keys(client.list_uploads(site.at(""))).await, ["d/e"]);
    assert_eq!(client.get(site.at("a")).await.unwrap().bytes(), "kept");
    open.pop().unwrap().abort().await.unwrap();
}
