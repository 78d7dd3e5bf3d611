//! `cp` of one object.

use crate::harness::World;
use crate::support::content::{assert_same, object};
use crate::support::scripted::Scripted;
use crate::support::{MIB, on_both_drivers};
use objring::Driver;

on_both_drivers!(
    files_go_up_and_come_back,
    a_folder_as_destination_gets_the_name,
    json_describes_each_copy,
    attributes_reach_the_object,
    encryption_is_asked_for,
    a_copy_between_buckets_stays_on_the_server,
    quiet_prints_no_text,
);

async fn files_go_up_and_come_back(driver: Driver) {
    let world = World::new(driver);
    for len in [0, 1, 17 * MIB + 3] {
        let bytes = object(len as u64, len);
        world.write("in", &bytes);
        assert_eq!(world.run("cp in s3://test/key").await.succeeded().text(), "upload: in to s3://test/key\n");
        assert_same(&world.get("key").await, &bytes);
        assert_eq!(world.run("cp s3://test/key out").await.succeeded().text(), "download: s3://test/key to out\n");
        assert_same(&world.read("out"), &bytes);
    }
    assert_eq!(world.files(), ["in", "out"]);
}

async fn a_folder_as_destination_gets_the_name(driver: Driver) {
    let world = World::new(driver);
    world.write("old/a+b", "data");
    for line in [
        "cp old/a+b s3://test",
        "cp old/a+b s3://test/logs/",
        "cp s3://test/logs/a+b s3://test/more/",
        "cp s3://test/logs/a+b .",
        "cp s3://test/logs/a+b new/deep/",
        "cp s3://test/logs/a+b dotted/.",
        "cp s3://test/logs/a+b other/name",
    ] {
        world.run(line).await.succeeded();
    }
    assert_eq!(world.keys().await, ["a+b", "logs/a+b", "more/a+b"]);
    assert_eq!(world.files(), ["a+b", "dotted/a+b", "new/deep/a+b", "old/a+b", "other/name"]);
}

async fn json_describes_each_copy(driver: Driver) {
    let world = World::new(driver);
    world.write("in", object(1, 5000));
    for (source, destination) in [("in", "s3://test/key"), ("s3://test/key", "out")] {
        let lines = world.run(&format!("cp {source} {destination} --json")).await.succeeded().json();
        let [line] = &lines[..] else { panic!("{lines:?}") };
        assert_eq!((&line["source"], &line["destination"]), (&source.into(), &destination.into()));
        assert_eq!((&line["bytes"], &line["attempts"]), (&5000.into(), &1.into()));
        assert_eq!((&line["transport"], &line["verified"]), (&"tcp".into(), &"CRC64NVME".into()));
        assert_eq!(line["etag"], world.client.head("s3://test/key").await.unwrap().etag().unwrap());
        assert!(line["copied_bytes"].as_u64().unwrap() <= 5000);
    }
}

async fn attributes_reach_the_object(driver: Driver) {
    let world = World::new(driver);
    world.write("in", "data");
    world.put("plain", "data").await;
    let options = r#"--content-type text/csv --metadata a=1,b=x=y --metadata {"c":"2,3"} --storage-class standard_ia"#;
    for (index, source) in ["in", "-", "s3://test/plain"].into_iter().enumerate() {
        world.run(&format!("cp {source} s3://test/{index} {options}")).await.succeeded();
        let info = world.client.head(format!("s3://test/{index}")).await.unwrap();
        assert_eq!((info.content_type(), info.storage_class()), (Some("text/csv"), Some("STANDARD_IA")));
        assert_eq!(format!("{:?}", info.metadata()), r#"{"a": "1", "b": "x=y", "c": "2,3"}"#);
    }
}

async fn encryption_is_asked_for(driver: Driver) {
    let server = Scripted::start(|_, peer| peer.reply(200, &[("ETag", "\"1\"")], ""));
    let world = World::against(driver, &server);
    world.write("in", "data");
    world.run("cp in s3://test/key --sse").await.succeeded();
    world.run("cp in s3://test/key --sse aws:kms --sse-kms-key-id mine").await.succeeded();
    let requests = server.requests();
    assert_eq!(requests[0].header("x-amz-server-side-encryption"), Some("AES256"));
    assert_eq!(requests[1].header("x-amz-server-side-encryption"), Some("aws:kms"));
    assert_eq!(requests[1].header("x-amz-server-side-encryption-aws-kms-key-id"), Some("mine"));
}

async fn a_copy_between_buckets_stays_on_the_server(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    world.client.create_bucket("s3://other").await.unwrap();
    let ran = world.run("cp s3://test/key s3://other --debug").await;
    assert_eq!(ran.text(), "copy: s3://test/key to s3://other/key\n");
    assert!(ran.stderr.contains("bytes: received=0 sent=0"), "{}", ran.stderr);
    assert_eq!(world.client.get("s3://other/key").await.unwrap().bytes(), "data");
}

async fn quiet_prints_no_text(driver: Driver) {
    let world = World::new(driver);
    world.write("in", "data");
    assert_eq!(world.run("cp in s3://test/key --quiet").await.succeeded().text(), "");
    assert_eq!(world.run("cp in s3://test/key --quiet --json").await.succeeded().json().len(), 1);
    world.run("cp s3://test/none out --quiet").await.failed(1, &["NoSuchKey"]);
}
