//! Keys that must not become the path that they spell.

use crate::harness::World;
use crate::support::on_both_drivers;
use objring::Driver;
use std::os::unix::fs::symlink;

on_both_drivers!(
    a_key_cannot_climb_out,
    a_link_cannot_lead_out,
    a_key_that_is_no_file_name_is_skipped,
    a_file_and_a_folder_cannot_share_a_name,
    keys_that_links_bring_together_are_copied_once,
);

async fn a_key_cannot_climb_out(driver: Driver) {
    let world = World::new(driver);
    let absolute = format!("p/{}", world.path("absolute").display());
    world.put_keys(["p/../up", "p/a/../../up", "p/..", &absolute, "p/good", "p/..dots"]).await;
    world.put("p/../marker/", "").await;
    let complaints = ["p/../up", "p/a/../../up", "p/..:", "p/../marker/", &absolute];
    world.run("cp -r s3://test/p out").await.failed(1, &complaints);
    world.run("cp s3://test/p/.. out/").await.failed(1, &["outside"]);
    assert_eq!(world.files(), ["out/..dots", "out/good"]);
    assert!(!world.path("marker").exists());
}

async fn a_link_cannot_lead_out(driver: Driver) {
    let world = World::new(driver);
    world.write("outside/file", "old");
    world.write("real/kept", "old");
    symlink("real", world.path("out")).unwrap();
    for (target, link) in [("../outside", "out/folder"), ("../outside/file", "out/file"), ("../none", "out/dangling")] {
        symlink(target, world.path(link)).unwrap();
    }
    world.put_keys(["folder/deep/new", "file", "dangling", "good"]).await;
    let complaints = ["'folder' leads outside", "'file' leads outside", "'dangling' cannot be followed"];
    world.run("cp -r s3://test out").await.failed(1, &complaints);
    assert_eq!(world.files(), ["outside/file", "real/good", "real/kept"]);
    assert_eq!(world.read("outside/file"), "old");
    assert!(!world.path("outside/deep").exists());
}

async fn a_key_that_is_no_file_name_is_skipped(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["a/b", "a//b", "a/./b", "data/", "nul\0", &"n".repeat(300)]).await;
    world.run("cp -r s3://test out").await.failed(1, &["a//b", "a/./b", "data/", "NUL", "too long"]);
    assert_eq!((world.files(), world.read("out/a/b")), (vec!["out/a/b".to_owned()], "a/b".into()));
}

async fn a_file_and_a_folder_cannot_share_a_name(driver: Driver) {
    let world = World::new(driver);
    world.write("out/old/file", "old");
    world.put_keys(["a", "a.txt", "a/b", "ab/c", "old", "old/new"]).await;
    world.run("cp -r s3://test out").await.failed(1, &["a/b: it needs 'a' as a folder", "old: a folder has its name"]);
    assert_eq!(world.files(), ["out/a", "out/a.txt", "out/ab/c", "out/old/file", "out/old/new"]);
}

async fn keys_that_links_bring_together_are_copied_once(driver: Driver) {
    let world = World::new(driver);
    world.write("out/real/kept", "old");
    symlink("real", world.path("out/first")).unwrap();
    symlink("real", world.path("out/second")).unwrap();
    world.put_keys(["first/x", "first/y", "real/x", "second/y", "second/z"]).await;
    let complaints = ["skipped s3://test/first/x", "skipped s3://test/second/y"];
    world.run("cp -r s3://test out").await.failed(1, &complaints);
    let contents = ["x", "y", "z"].map(|name| world.read(&format!("out/real/{name}")));
    assert_eq!(contents, ["real/x", "first/y", "second/z"]);
}
