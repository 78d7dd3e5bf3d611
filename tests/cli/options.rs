//! `cat`, and the options of `cp` that choose bytes, describe objects and keep what exists.

use crate::harness::{World, refusing, run};
use crate::support::content::object;
use crate::support::filter::Refusal;
use crate::support::{MIB, on_both_drivers};
use objring::Driver;
use objring::server::ScriptedFault;

on_both_drivers!(
    ranges_and_versions_are_read,
    an_upload_is_described_by_its_name_and_the_options,
    a_download_gets_the_objects_time,
    no_overwrite_keeps_what_exists,
    resuming_a_folder_passes_over_what_is_whole,
    resuming_leaves_nothing_of_an_earlier_run,
    resuming_and_moving_wait_for_the_disk,
    a_failure_is_a_record_too,
);

async fn ranges_and_versions_are_read(driver: Driver) {
    let world = World::new(driver);
    world.client.set_versioning("s3://test", true).await.unwrap();
    let first = world.client.put("s3://test/key", "0123456789").await.unwrap();
    let version = format!("--version-id {}", first.version_id().unwrap());
    world.put("key", "latest").await;
    assert_eq!(world.run("cat s3://test/key s3://test/key").await.succeeded().text(), "latestlatest");
    assert_eq!(world.run("cat s3://test/key s3://test/none").await.failed(1, &["NoSuchKey"]).text(), "latest");
    for (range, bytes) in [("2-4", "234"), ("Bytes=7-", "789"), ("-2", "89"), ("8-99", "89")] {
        let options = format!("{version} --range {range}");
        assert_eq!(world.run(&format!("cat s3://test/key {options}")).await.succeeded().text(), bytes);
        assert_eq!(world.run(&format!("cp s3://test/key - {options}")).await.succeeded().text(), bytes);
        world.run(&format!("cp s3://test/key file {options}")).await.succeeded();
        world.run(&format!("cp s3://test/key s3://test/part {options}")).await.succeeded();
        assert_eq!((world.read("file"), world.get("part").await), (bytes.into(), bytes.into()));
    }
    world.run(&format!("cp s3://test/key s3://test/old {version}")).await.succeeded();
    assert_eq!(world.get("old").await, "0123456789");
    world.run(&format!("rm s3://test/key {version}")).await.succeeded();
    world.run(&format!("cat s3://test/key {version}")).await.failed(1, &["404"]);
    for line in ["rm s3://test/key", "cat s3://test/key", "cp s3://test/key s3://test/old", "tags s3://test/key"] {
        world.run(&format!("{line} --version-id=")).await.failed(2, &["cannot be empty"]);
    }
    assert_eq!(world.get("key").await, "latest");
    for (line, complaint) in [
        ("cat s3://test/key --range 5-2", "ends before"),
        ("cat s3://test/key --range five", "reads like"),
        ("cp file s3://test/key --range 0-1", "source in a bucket"),
        ("cp -r s3://test out --range 0-1", "cannot be used"),
        ("cp file s3://test/key --exclude x", "need -r"),
        ("cp file s3://test/key --header plain", "reads like"),
        ("cp - s3://test/key --resume", "needs a file"),
    ] {
        world.run(line).await.failed(2, &[complaint]);
    }
}

async fn an_upload_is_described_by_its_name_and_the_options(driver: Driver) {
    let world = World::new(driver);
    for name in ["in/page.HTML", "in/data.json", "in/plain"] {
        world.write(name, "data");
    }
    let type_of = async |key| world.client.head(("test", key)).await.unwrap().content_type().map(str::to_owned);
    world.run("sync in s3://test").await.succeeded();
    world.run("cp in/data.json s3://test/unguessed --no-guess-mime-type").await.succeeded();
    world.run("cp in/data.json s3://test/stated --content-type a/b").await.succeeded();
    for (key, expected) in [("page.HTML", "text/html"), ("data.json", "application/json"), ("stated", "a/b")] {
        assert_eq!(type_of(key).await.unwrap(), expected);
    }
    assert_eq!(type_of("unguessed").await, type_of("plain").await);

    for tags in ["a=b c,d=é", "a=b%20c&d=é", r#"{"a": "b c", "d": "é"}"#] {
        world.server.clear_requests();
        let mut command = world.command("cp in/plain s3://test/key --request-payer requester");
        run(command.args(["--tagging", tags, "--header", "Cache-Control: no-cache"])).await.succeeded();
        let put = world.server.requests().into_iter().find(|request| request.target() == "/test/key").unwrap();
        let sent = ["cache-control", "x-amz-request-payer"].map(|name| put.header(name).unwrap());
        assert_eq!(sent, ["no-cache", "requester"]);
        let stored = world.client.tags("s3://test/key").await.unwrap();
        assert_eq!(Vec::from_iter(stored), [("a".into(), "b c".into()), ("d".into(), "é".into())]);
    }
    world.run("cp in/plain s3://test/key --acl Public-Read").await.failed(1, &["does not implement"]);
    assert!(world.server.requests().iter().any(|request| request.header("x-amz-acl") == Some("public-read")));
}

async fn a_download_gets_the_objects_time(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["key"]).await;
    let written = world.client.head("s3://test/key").await.unwrap().last_modified().unwrap();
    for (line, file) in [("cp s3://test/key one", "one"), ("cp -r s3://test all", "all/key")] {
        world.run(line).await.succeeded();
        assert_eq!(world.path(file).metadata().unwrap().modified().unwrap(), written);
    }
}

async fn no_overwrite_keeps_what_exists(driver: Driver) {
    let world = World::new(driver);
    world.write("in/both", "file");
    world.write("in/file", "file");
    world.put_keys(["one/both", "one/key", "two/both"]).await;
    for line in ["in s3://test/one", "s3://test/one in", "s3://test/one s3://test/two"] {
        let ran = world.run(&format!("cp -r {line} --no-overwrite")).await.succeeded();
        assert!(!ran.text().is_empty() && !ran.text().contains("both"), "{}", ran.text());
    }
    world.run("cp - s3://test/one/both --no-overwrite").await.failed(1, &["412"]);
    let kept = [world.read("in/both"), world.get("one/both").await, world.get("two/both").await];
    assert_eq!(kept, ["file", "one/both", "two/both"]);
    assert_eq!((world.keys().await.len(), world.files().len()), (6, 3));
}

async fn resuming_a_folder_passes_over_what_is_whole(driver: Driver) {
    let world = World::new(driver);
    for name in ["in/whole", "in/other", "out/whole"] {
        world.write(name, "new");
    }
    world.write("out/other", "old");
    world.put("whole", "new").await;
    world.put("other", "old").await;
    assert_eq!(
        world.run("cp -r in s3://test --resume").await.succeeded().text(),
        "upload: in/other to s3://test/other\n"
    );
    let ran = world.run("cp -r s3://test out --resume").await.succeeded();
    assert_eq!((ran.text(), world.read("out/other")), ("download: s3://test/other to out/other\n", "new".into()));
    for option in ["--metadata a=b", "--tagging a=b", "--content-type a/b"] {
        assert!(
            world
                .run(&format!("cp in/whole s3://test --resume {option}"))
                .await
                .succeeded()
                .text()
                .starts_with("upload")
        );
    }
    assert!(
        world.run("cp in/whole s3://test --resume --content-type a/b").await.succeeded().text().starts_with("keep")
    );
    // As after a kill between the copy and the removal.
    assert!(world.run("mv -r s3://test out --resume").await.succeeded().summary.unwrap().contains("0 transferred"));
    assert!(world.keys().await.is_empty());
}

async fn resuming_leaves_nothing_of_an_earlier_run(driver: Driver) {
    let world = World::new(driver);
    world.write("in", object(1, 6 * MIB));
    for (line, method) in [("cp in s3://test/key", "PUT"), ("cp s3://test/key out", "GET")] {
        let (line, files) = (format!("{line} --part-size 5M"), world.files().len());
        let fault = ScriptedFault::error(403, "AccessDenied").method(method).key("key").after(1).always();
        world.server.inject(fault).unwrap();
        world.run(&format!("{line} --resume")).await.failed(1, &["AccessDenied"]);
        assert!(world.files().len() > files);
        world.server.clear_faults();
        world.run(&line).await.succeeded();
        world.run(&format!("{line} --resume")).await.succeeded();
    }
    assert_eq!((world.files(), world.server.open_uploads()), (vec!["in".into(), "out".into()], 0));
}

async fn resuming_and_moving_wait_for_the_disk(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["key"]).await;
    for line in ["sync s3://test out --resume", "mv s3://test/key moved"] {
        let mut command = refusing(world.command(line), Refusal::of(&[libc::SYS_fsync], libc::EIO));
        run(&mut command).await.failed(1, &["Input/output error"]);
    }
    assert!(!world.path("out/key").exists() && world.keys().await == ["key"]);
}

async fn a_failure_is_a_record_too(driver: Driver) {
    let world = World::new(driver);
    for line in ["cp s3://test/none out", "mv s3://test/none out", "sync s3://test/none out", "rm -r s3://none"] {
        let records = world.run(&format!("{line} --json")).await.failed(1, &["none"]).json();
        assert_eq!(
            (records.len(), &records[0]["operation"], &records[0]["kind"]),
            (1, &"failure".into(), &"NotFound".into())
        );
    }
}
