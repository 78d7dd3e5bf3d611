//! `ls` of buckets and versions, `du`, `rb`, `tags` and `uploads`.

use crate::harness::World;
use crate::support::on_both_drivers;
use objring::Driver;
use serde_json::json;

on_both_drivers!(
    ls_alone_lists_the_buckets,
    versions_are_listed_and_described,
    du_adds_up_a_prefix,
    rb_needs_force_and_spares_old_versions,
    tags_are_shown_set_and_cleared,
    uploads_are_listed_and_aborted,
);

fn after_the_times(text: &str) -> Vec<&str> {
    text.lines().map(|line| line["2024-05-01 12:00:00".len()..].trim_start()).collect()
}

async fn ls_alone_lists_the_buckets(driver: Driver) {
    let world = World::new(driver);
    world.client.create_bucket("s3://other").await.unwrap();
    assert_eq!(after_the_times(world.run("ls").await.succeeded().text()), ["other", "test"]);
    let lines = world.run("ls --json").await.succeeded().json();
    assert!(lines[1]["bucket"] == "test" && lines[1]["created"].is_string(), "{lines:?}");
    world.run("ls --versions").await.failed(2, &["required"]);
}

async fn versions_are_listed_and_described(driver: Driver) {
    let world = World::new(driver);
    world.client.set_versioning("s3://test", true).await.unwrap();
    world.put_keys(["logs/a", "logs/deep/b"]).await;
    world.client.delete("s3://test/logs/a").await.unwrap();
    let lines = world.run("ls --versions -r s3://test --json").await.succeeded().json();
    let seen: Vec<_> = lines.iter().map(|it| json!([it["key"], it["is_latest"], it["is_delete_marker"]])).collect();
    assert_eq!(json!(seen), json!([["logs/a", true, true], ["logs/a", false, false], ["logs/deep/b", true, false]]));

    let [marker, old] = [0, 1].map(|line| lines[line]["version_id"].as_str().unwrap());
    let expected = [&format!("DELETED latest {marker} a"), &format!("6 old    {old} a"), "PRE deep/"];
    assert_eq!(after_the_times(world.run("ls --versions s3://test/logs/").await.succeeded().text()), expected);
    world.run("stat s3://test/logs/a").await.failed(1, &["404"]);
    let stat = &world.run(&format!("stat s3://test/logs/a --version-id={old} --json")).await.succeeded().json()[0];
    assert_eq!((&stat["size"], &stat["version_id"]), (&json!(6), &json!(old)));
    world.run(&format!("tags s3://test/logs/a --version-id={old} --set a=1")).await.succeeded();
    assert_eq!(world.run(&format!("tags s3://test/logs/a --version-id={old}")).await.succeeded().text(), "a=1\n");
}

async fn du_adds_up_a_prefix(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["logs/a", "logs/deep/b"]).await;
    world.put("top", vec![0; 2048]).await;
    assert_eq!(world.run("du s3://test/logs/").await.succeeded().text(), "17 bytes in 2 objects: s3://test/logs/\n");
    let ran = world.run("du s3://test/top --human-readable").await.succeeded();
    assert_eq!(ran.text(), "2 KiB in 1 object: s3://test/top\n");
    let lines = world.run("du s3://test --json").await.succeeded().json();
    assert_eq!(lines, [json!({ "prefix": "s3://test/", "objects": 3, "bytes": 2065 })]);
    world.run("du s3://absent").await.failed(1, &["NoSuchBucket"]);
}

async fn rb_needs_force_and_spares_old_versions(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["logs/a"]).await;
    world.run("rb s3://test").await.failed(1, &["it holds objects"]);
    world.run("rb s3://test/logs/ --force").await.failed(2, &["has no key"]);
    let ran = world.run("rb s3://test --force").await.succeeded();
    assert_eq!(ran.text(), "delete: s3://test/logs/a\nremove_bucket: test\n");
    world.run("rb s3://test --force").await.failed(1, &["NoSuchBucket"]);

    world.client.create_bucket("s3://test").await.unwrap();
    assert_eq!(world.run("rb s3://test --json").await.succeeded().json(), [json!({ "bucket": "test" })]);
    world.client.create_bucket("s3://test").await.unwrap();
    world.client.set_versioning("s3://test", true).await.unwrap();
    let written = world.client.put("s3://test/key", "old").await.unwrap();
    world.run("rb s3://test --force").await.failed(1, &["old versions or delete markers remain"]);
    assert_eq!(world.client.get("s3://test/key").version(written.version_id().unwrap()).await.unwrap().bytes(), "old");
}

async fn tags_are_shown_set_and_cleared(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    world.run("tags s3://test/key --set c=d=e,a=b").await.succeeded();
    world.run("tags s3://test/key --set a").await.failed(2, &["tags read like"]);
    world.run("tags s3://test/key --set a=1,a=2").await.failed(2, &["given twice"]);
    world.run("tags s3://test/key --set a=1 --clear").await.failed(2, &["cannot be used with"]);
    assert_eq!(world.run("tags s3://test/key").await.succeeded().text(), "a=b\nc=d=e\n");
    assert_eq!(world.run("tags s3://test/key --json").await.json()[0]["tags"], json!({ "a": "b", "c": "d=e" }));
    world.run("tags s3://test/key --clear").await.succeeded();
    assert_eq!(world.run("tags s3://test/key").await.succeeded().text(), "");
    assert_eq!(world.get("key").await, "data");
}

async fn uploads_are_listed_and_aborted(driver: Driver) {
    let world = World::new(driver);
    let doomed = world.client.upload("s3://test/logs/a").multipart().await.unwrap();
    let other = world.client.upload("s3://test/other").multipart().await.unwrap();
    let line = format!("abort: s3://test/logs/a {}\n", doomed.id());
    assert_eq!(
        world.run("uploads abort s3://test/logs/ --dryrun").await.succeeded().text(),
        format!("(dryrun) {line}")
    );
    assert_eq!(world.run("uploads abort s3://test --older-than 1d").await.succeeded().text(), "");
    world.run("uploads abort s3://test --older-than soon").await.failed(2, &["a duration reads like"]);
    let listed = world.run("uploads ls s3://test").await.succeeded();
    assert_eq!(after_the_times(listed.text()), [format!("{} logs/a", doomed.id()), format!("{} other", other.id())]);

    assert_eq!(world.run("uploads abort s3://test/logs/").await.succeeded().text(), line);
    let left = world.run("uploads ls s3://test --json").await.succeeded().json();
    assert!(left.len() == 1 && left[0]["upload_id"] == other.id() && left[0]["started"].is_string(), "{left:?}");
    let aborted = world.run("uploads abort s3://test --json").await.succeeded().json();
    assert_eq!(aborted[0]["aborted"], "s3://test/other");
}
