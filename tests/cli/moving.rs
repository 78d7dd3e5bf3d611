//! `mv`.

use crate::harness::{World, finish};
use crate::support::{eventually, on_both_drivers};
use objring::Driver;
use objring::server::ScriptedFault;
use std::os::unix::fs::symlink;
use std::time::Duration;

on_both_drivers!(
    objects_and_folders_move_in_each_direction,
    a_source_stays_unless_its_copy_is_whole,
    an_object_is_never_moved_onto_itself,
    a_source_that_changes_meanwhile_stays,
    files_in_linked_folders_stay,
    two_keys_are_not_moved_to_one_file,
);

async fn objects_and_folders_move_in_each_direction(driver: Driver) {
    let world = World::new(driver);
    for name in ["in/a", "in/deep/b", "in/kept.tmp"] {
        world.write(name, name);
    }
    assert_eq!(world.run("mv in/a s3://test/one/").await.succeeded().text(), "move: in/a to s3://test/one/a\n");
    world.run("mv -r in s3://test/one --exclude *.tmp").await.succeeded();
    let records = world.run("mv -r s3://test/one s3://test/two --json").await.succeeded().json();
    assert_eq!((&records[0]["moved"], &records[2]["transferred"]), (&true.into(), &2.into()));
    assert_eq!(world.keys().await, ["two/a", "two/deep/b"]);
    world.run("mv s3://test/two/a out/new/").await.succeeded();
    world.run("mv -r s3://test/two out").await.succeeded();
    assert_eq!(
        (world.keys().await.len(), world.files()),
        (0, ["in/kept.tmp", "out/deep/b", "out/new/a"].map(Into::into).into())
    );
    assert_eq!(world.read("out/deep/b"), "in/deep/b");
}

async fn a_source_stays_unless_its_copy_is_whole(driver: Driver) {
    let world = World::new(driver);
    world.write("file", "data");
    world.put_keys(["key", "taken"]).await;
    for line in ["mv file s3://test/taken", "mv s3://test/key s3://test/taken", "mv s3://test/key file"] {
        assert!(world.run(&format!("{line} --no-overwrite")).await.succeeded().text().starts_with("keep: "));
    }
    for line in ["mv s3://test/key -", "mv - s3://test/key", "mv s3://test/key /dev/null"] {
        world.run(line).await.failed(2, &["mv needs a file"]);
    }
    world.server.inject(ScriptedFault::error(403, "AccessDenied").method("PUT").always()).unwrap();
    world.server.inject(ScriptedFault::damage_body(0).method("GET").always()).unwrap();
    world.run("mv file s3://test/new").await.failed(1, &["AccessDenied"]);
    world.run("mv s3://test/key s3://test/new").await.failed(1, &["AccessDenied"]);
    world.run("mv s3://test/key new").await.failed(1, &["CRC"]);
    world.server.clear_faults();
    assert_eq!((world.keys().await, world.files()), (vec!["key".into(), "taken".into()], vec!["file".into()]));
    assert_eq!((world.get("taken").await, world.read("file")), ("taken".into(), "data".into()));
}

async fn an_object_is_never_moved_onto_itself(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["a/key"]).await;
    let alias = format!("--source-endpoint-url {}", world.endpoint.replace("127.0.0.1", "localhost"));
    for (line, status, complaint) in [
        ("s3://test/a/key s3://test/a/".to_owned(), 2, "same object"),
        (format!("s3://test/a/key s3://test/a/key {alias}"), 2, "same object"),
        ("-r s3://test/a s3://test/a".to_owned(), 2, "onto itself"),
        ("-r s3://test/a s3://test/a/b".to_owned(), 2, "inside it"),
        (format!("-r s3://test/a s3://test/a {alias}"), 1, "same object"),
    ] {
        world.run(&format!("mv {line}")).await.failed(status, &[complaint]);
    }
    assert_eq!(world.get("a/key").await, "a/key");
}

async fn a_source_that_changes_meanwhile_stays(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["key"]).await;
    world.write("file", "old");
    for (line, method) in [("mv s3://test/key out", "HEAD"), ("mv file s3://test/copy", "PUT")] {
        let delay = world.server.inject(ScriptedFault::delay(Duration::from_secs(2)).method(method)).unwrap();
        let moving = world.command(line).spawn().unwrap();
        eventually("it is held up", || delay.hits() == 1).await;
        world.write("file", method);
        world.put("key", "newer").await;
        finish(moving).await.failed(1, &["changed"]);
    }
    assert_eq!((world.get("key").await, world.read("file")), ("newer".into(), "PUT".into()));
}

async fn files_in_linked_folders_stay(driver: Driver) {
    let world = World::new(driver);
    world.write("elsewhere/file", "data");
    world.write("in/own", "data");
    symlink("../elsewhere", world.path("in/folder")).unwrap();
    symlink("../elsewhere/file", world.path("in/link")).unwrap();
    world.run("mv -r in s3://test").await.succeeded();
    assert_eq!(world.keys().await, ["folder/file", "link", "own"]);
    assert!(world.files() == ["elsewhere/file"] && !world.path("in/link").is_symlink());
}

async fn two_keys_are_not_moved_to_one_file(driver: Driver) {
    let world = World::new(driver);
    world.write("out/a", "old");
    symlink("a", world.path("out/z")).unwrap();
    world.put_keys(["a", "z"]).await;
    for _ in 0..2 {
        world.run("mv -r s3://test out").await.failed(1, &["s3://test/z"]);
        assert_eq!((world.read("out/a"), world.keys().await), ("a".into(), vec!["z".into()]));
    }
    world.run("sync s3://test out --exclude a").await.failed(1, &["the filter excludes"]);
    assert_eq!(world.read("out/a"), "a");
}
