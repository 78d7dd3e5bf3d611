//! `cp -r`.

use crate::harness::{World, listing};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use objring::Driver;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

on_both_drivers!(
    #[ignore = "slow"]
    a_tree_goes_up_across_and_down,
    a_prefix_means_its_folder,
    markers_become_folders,
    an_empty_key_that_is_also_a_prefix_is_a_marker,
    a_marker_is_known_across_pages,
    a_copy_into_its_own_source_is_refused,
    a_copy_in_place_or_upwards_ends,
    what_cannot_be_uploaded_is_named_and_the_rest_goes,
    one_failed_download_does_not_stop_the_rest,
);

async fn a_tree_goes_up_across_and_down(driver: Driver) {
    let world = World::new(driver);
    let awkward = ["a b", "a%20b", "a+b", "deep/er/é", "x:y"].map(str::to_owned);
    let names: Vec<String> = awkward.into_iter().chain((0..1100).map(|n| format!("many/{n}"))).collect();
    names.iter().for_each(|name| world.write(format!("in/{name}"), name));
    for line in ["cp -r in s3://test/one", "cp --recursive s3://test/one/ s3://test/two", "cp s3://test/two out -r"] {
        assert_eq!(world.run(&format!("{line} --json")).await.succeeded().json().len(), names.len());
    }
    assert_eq!((world.keys().await.len(), world.files().len()), (2 * names.len(), 2 * names.len()));
    for name in names {
        assert_eq!(world.read(&format!("out/{name}")), name);
    }
}

async fn a_prefix_means_its_folder(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["pre", "pre/a", "prefix/b"]).await;
    assert_eq!(world.run("cp -r s3://test/pre out").await.succeeded().text(), "download: s3://test/pre/a to out/a\n");
    assert_eq!(world.files(), ["out/a"]);
    world.run("cp -r s3://test/none empty").await.failed(0, &["nothing under s3://test/none/"]);
}

async fn markers_become_folders(driver: Driver) {
    let world = World::new(driver);
    for key in ["pre/", "pre/empty/", "pre/full/", "pre/full/file"] {
        world.put(key, "").await;
    }
    assert_eq!(world.run("cp -r s3://test/pre out --json").await.succeeded().json().len(), 1);
    assert_eq!(world.files(), ["out/full/file"]);
    assert!(world.path("out/empty").is_dir());
    world.run("cp -r s3://test/pre s3://test").await.succeeded();
    assert_eq!(world.keys().await[..4], ["empty/", "full/", "full/file", "pre/"]);
}

async fn an_empty_key_that_is_also_a_prefix_is_a_marker(driver: Driver) {
    let world = World::new(driver);
    for empty in ["7", "7-x", "7.y", "7/b", "8", "9", "9/", "z", "z-z"] {
        world.put(empty, "").await;
    }
    world.put_keys(["7 z", "7-x/a", "7/a", "7/b/c", "8-x", "80/a"]).await;
    for (folder, ranks) in [("one", 1), ("two", 2)] {
        for rank in 0..ranks {
            world.run(&format!("cp -r s3://test {folder} --shard {rank}/{ranks}")).await.succeeded();
        }
        let files: Vec<String> =
            world.files().iter().filter_map(|file| Some(file.strip_prefix(folder)?.into())).collect();
        assert_eq!(files, ["/7 z", "/7-x/a", "/7.y", "/7/a", "/7/b/c", "/8", "/8-x", "/80/a", "/z", "/z-z"]);
        assert!(world.path(folder).join("9").is_dir());
    }
}

async fn a_marker_is_known_across_pages(driver: Driver) {
    let server = Scripted::start(|request, peer| {
        if request.query("list-type").is_none() {
            return peer.reply(200, &[], "data");
        }
        let page: usize = request.query("continuation-token").map_or(0, |token| token.parse().unwrap());
        let more = format!("true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>", page + 1);
        let document = match page {
            0 => listing(["7"]).replace(">4<", ">0<").replace("false</IsTruncated>", &more),
            1 => listing(["7-x"]).replace("false</IsTruncated>", &more),
            _ => listing(["7/a"]),
        };
        peer.reply(200, &[], document)
    });
    let world = World::against(driver, &server);
    world.run("cp -r s3://test .").await.succeeded();
    assert_eq!(world.files(), ["7-x", "7/a"]);
}

async fn a_copy_into_its_own_source_is_refused(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["a/1"]).await;
    for line in ["cp -r s3://test/a s3://test/a/z", "cp -r s3://test s3://test/z"] {
        world.run(line).await.failed(2, &["inside it"]);
    }
    world.run("cp -r s3://test/a s3://test/ab").await.succeeded();
    assert_eq!(world.keys().await, ["a/1", "ab/1"]);
}

async fn a_copy_in_place_or_upwards_ends(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["a/a/x", "a/x"]).await;
    world.run("cp -r s3://test/a s3://test/a --storage-class GLACIER").await.succeeded();
    assert_eq!(world.client.head("s3://test/a/x").await.unwrap().storage_class(), Some("GLACIER"));
    world.run("cp -r s3://test/a s3://test").await.failed(1, &["skipped s3://test/a/a/x"]);
    assert_eq!((world.get("a/x").await, world.get("x").await), ("a/x".into(), "a/x".into()));
}

async fn what_cannot_be_uploaded_is_named_and_the_rest_goes(driver: Driver) {
    let world = World::new(driver);
    world.write("in/good", "data");
    world.write("elsewhere/file", "data");
    world.write(OsStr::from_bytes(b"in/latin\xe9"), "data");
    for (target, link) in [(".", "in/loop"), ("self", "in/self"), ("none", "in/dangling"), ("../elsewhere", "in/link")]
    {
        symlink(target, world.path(link)).unwrap();
    }
    mknodat(CWD, world.path("in/pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let complaints = ["not UTF-8", "in/loop: it loops", "in/self", "in/dangling", "in/pipe: it is not a regular file"];
    world.run("cp -r in s3://test").await.failed(1, &complaints);
    assert_eq!(world.keys().await, ["good", "link/file"]);
}

async fn one_failed_download_does_not_stop_the_rest(driver: Driver) {
    let server = Scripted::start(|request, peer| match request.path() {
        _ if request.query("list-type").is_some() => peer.reply(200, &[], listing(100..300)),
        "/test/100" => peer.refuse(403, "AccessDenied"),
        _ => peer.reply(200, &[], "data"),
    });
    let world = World::against(driver, &server);
    let ran = world.run("cp -r s3://test . --concurrency 2 --json").await.failed(1, &["s3://test/100"]);
    assert_eq!((ran.json().len(), world.files().len()), (200, 199));
    let failure = ran.json().into_iter().find(|record| record["operation"] == "failure").unwrap();
    let fields = ["from", "to", "kind", "code"].map(|name| failure[name].as_str().unwrap());
    assert_eq!(fields, ["s3://test/100", "./100", "AccessDenied", "AccessDenied"]);
    let summary = world.run("cp -r s3://test . --concurrency 2").await.failed(1, &["s3://test/100"]).summary.unwrap();
    assert!(summary.contains("199 transferred (796 B), 0 unchanged, 0 deleted, 1 failed"), "{summary}");
}
