//! `sync`.

use crate::harness::{World, listing, run};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use objring::Driver;
use objring::server::ScriptedFault;
use std::os::unix::fs::symlink;

on_both_drivers!(
    only_what_has_changed_moves_in_each_direction,
    sizes_times_and_checksums_decide_as_asked,
    a_change_in_the_same_instant_is_seen,
    later_filters_win_and_protect_from_deletion,
    a_dry_run_changes_nothing_and_foretells_the_real_one,
    nothing_is_deleted_unless_the_source_was_read_whole,
    a_missing_or_overlapping_source_is_refused,
    a_file_and_a_folder_can_trade_places,
    deletion_follows_no_link,
    a_listing_in_any_order_is_merged,
    a_download_settles_where_the_listing_has_a_later_time,
    a_directory_bucket_is_synced,
    ranks_share_the_transfers_and_the_deletions,
);

/// In the order of keys, which is not that of folders.
const NAMES: [&str; 7] = ["a b", "a-b", "a.d/x", "a/b", "a/c/d", "a0", "é"];

fn with_names(driver: Driver) -> World {
    let world = World::new(driver);
    NAMES.iter().for_each(|name| world.write_dated(&format!("in/{name}"), name, -100));
    world
}

async fn only_what_has_changed_moves_in_each_direction(driver: Driver) {
    let world = with_names(driver);
    let lines = ["sync in/ s3://test/one", "sync s3://test/one s3://test/two/", "sync s3://test/two out"];
    for line in lines {
        assert_eq!(world.run(line).await.succeeded().sorted_lines().len(), NAMES.len());
        let again = world.run(&format!("{line} --delete --json")).await.succeeded().json();
        assert_eq!((again.len(), &again[0]["operation"], &again[0]["unchanged"]), (1, &"summary".into(), &7.into()));
    }
    world.write_dated("in/a-b", "longer", -100);
    world.write_dated("in/a/a", "", -100);
    std::fs::remove_file(world.path("in/a0")).unwrap();
    let ran = world.run(&format!("{} --delete", lines[0])).await.succeeded();
    let expected =
        ["delete: s3://test/one/a0", "upload: in/a-b to s3://test/one/a-b", "upload: in/a/a to s3://test/one/a/a"];
    assert_eq!(ran.sorted_lines(), expected);
    assert!(ran.summary.unwrap().contains("2 transferred (6 B), 5 unchanged, 1 deleted, 0 failed"));
    for line in &lines[1..] {
        assert_eq!(world.run(line).await.succeeded().sorted_lines().len(), 2);
        assert!(world.run(&format!("{line} --delete")).await.succeeded().text().starts_with("delete: "));
    }
    let files = world.files();
    let (sources, copies) = files.split_at(files.len() / 2);
    for (source, copy) in sources.iter().zip(copies) {
        assert_eq!((&source["in".len()..], world.read(source)), (&copy["out".len()..], world.read(copy)));
    }
}

async fn sizes_times_and_checksums_decide_as_asked(driver: Driver) {
    let world = World::new(driver);
    for name in ["newer", "older", "touched"] {
        world.put(name, "old").await;
    }
    let sent = async |options: &str| {
        let ran = world.run(&format!("sync in s3://test --dryrun --json {options}")).await.succeeded();
        let mut names: Vec<String> =
            ran.json().iter().filter_map(|line| Some(line["source"].as_str()?.into())).collect();
        names.sort();
        names
    };
    world.write_dated("in/newer", "new", 100);
    world.write_dated("in/older", "new", -100);
    world.write_dated("in/touched", "old", 100);
    assert_eq!(sent("").await, ["in/newer", "in/touched"]);
    assert_eq!(sent("--checksum").await, ["in/newer", "in/older"]);
    assert_eq!((sent("--size-only").await.len(), sent("--no-overwrite").await.len()), (0, 0));

    assert_eq!(world.run("sync s3://test in --size-only").await.succeeded().text(), "");
    assert_eq!(world.run("sync s3://test in --checksum").await.succeeded().sorted_lines().len(), 2);
    assert_eq!(world.run("sync s3://test in").await.succeeded().text(), "download: s3://test/touched to in/touched\n");
    assert_eq!((world.read("in/newer"), world.read("in/older")), ("old".into(), "old".into()));

    world.put("from/same", "1").await;
    world.put("from/other", "1").await;
    world.put("to/other", "2").await;
    world.put("to/same", "1").await;
    let ran = world.run("sync s3://test/from s3://test/to --checksum").await.succeeded();
    assert_eq!(ran.text(), "copy: s3://test/from/other to s3://test/to/other\n");
}

/// Through the library, which is quick enough to meet the grain of the clocks.
async fn a_change_in_the_same_instant_is_seen(driver: Driver) {
    let world = World::new(driver);
    let (client, source, copy) = (&world.client, world.path("in"), world.path("out"));
    for round in 10..40 {
        world.write("in/file", round.to_string());
        client.sync(&source, "s3://test/one").await.unwrap();
        client.sync("s3://test/one", "s3://test/two").await.unwrap();
        assert_eq!(client.sync("s3://test/two", &copy).await.unwrap().transferred, 1);
        assert_eq!(world.read("out/file"), round.to_string());
        assert_eq!(client.sync(&source, "s3://test/one").await.unwrap().transferred, 0);
    }
}

async fn later_filters_win_and_protect_from_deletion(driver: Driver) {
    let world = with_names(driver);
    let absolute = format!("--exclude {}/a?*", world.path("in").display());
    for (filters, expected) in [
        ("--exclude * --include a/*", &["a/b", "a/c/d"][..]),
        ("--include a/* --exclude *", &[]),
        ("--exclude a* --include ./a/ --exclude **/d", &["a/b", "é"]),
        ("--exclude a/ --exclude a[!0]* --include */c/?", &["a/c/d", "a0", "é"]),
        (&absolute, &["é"]),
    ] {
        world.run(&format!("sync in s3://test {filters}")).await.succeeded();
        assert_eq!(world.keys().await, expected, "{filters}");
        world.run("rm -r s3://test").await.succeeded();
    }
    world.put_keys(["gone", "kept.log", "logs/kept"]).await;
    world.run("sync in s3://test --delete --exclude *.log --exclude logs/ --exclude a*").await.succeeded();
    assert_eq!(world.keys().await, ["kept.log", "logs/kept", "é"]);
    world.run("sync s3://test in --delete --exclude a/* --exclude *log*").await.succeeded();
    assert_eq!(world.files(), ["in/a/b", "in/a/c/d", "in/é"]);

    for (filter, complaint) in
        [("a[b", "malformed"), ("[^b]*", "[!a]"), ("[z-a]", "ends before"), ("/elsewhere/*", "outside the folder")]
    {
        for command in ["sync in s3://test --delete", "cp -r in s3://test", "mv -r in s3://test", "rm -r s3://test"] {
            world.run(&format!("{command} --exclude {filter}")).await.failed(2, &[complaint]);
        }
    }
    assert_eq!((world.keys().await.len(), world.files().len()), (3, 3));
    world.run("rm -r s3://test --exclude * --include *.log").await.succeeded();
    world.run("cp -r s3://test out --exclude é").await.succeeded();
    assert_eq!((world.keys().await.len(), &world.files()[3..]), (2, &["out/logs/kept".to_owned()][..]));
}

async fn a_dry_run_changes_nothing_and_foretells_the_real_one(driver: Driver) {
    let world = with_names(driver);
    world.put_keys(["one/extra", "two/extra"]).await;
    for line in [
        "sync in s3://test/one --delete",
        "sync s3://test/one s3://test/two --delete",
        "sync s3://test/two out/deep --delete",
        "cp -r s3://test/two other",
        "mv -r s3://test/two out",
        "mv -r out s3://test/three",
        "mv s3://test/three/a0 s3://test/four",
        "cp in/a0 s3://test/",
        "rm -r s3://test/one",
        "rm s3://test/four",
    ] {
        let state = async || (world.keys().await, walkdir::WalkDir::new(world.path("")).into_iter().count());
        let before = state().await;
        let dry = world.run(&format!("{line} --dryrun")).await.succeeded();
        assert_eq!(state().await, before, "{line}");
        let foretold: Vec<&str> =
            dry.sorted_lines().iter().map(|line| line.strip_prefix("(dryrun) ").unwrap()).collect();
        assert_eq!(world.run(line).await.succeeded().sorted_lines(), foretold);
        assert_ne!(state().await, before, "{line}");
    }
}

async fn nothing_is_deleted_unless_the_source_was_read_whole(driver: Driver) {
    let world = with_names(driver);
    world.put_keys(["0", "mounted/file"]).await;
    symlink("nowhere", world.path("in/mounted")).unwrap();
    world.run("sync in s3://test --delete").await.failed(1, &["in/mounted", "nothing is deleted"]);
    world
        .run("sync in s3://test --delete --exclude * --include */file")
        .await
        .failed(1, &["in/mounted", "nothing is deleted"]);
    world.run("sync in s3://test --delete --exclude * --include *.jpg").await.succeeded();
    assert_eq!(world.keys().await.len(), NAMES.len() + 2);
    world.run("sync in s3://test --delete --exclude mounted*").await.succeeded();
    assert_eq!(world.keys().await.len(), NAMES.len() + 1);

    world.put_keys((0..1001).map(|n| format!("many{n}"))).await;
    world.write("out/0", "extra");
    let cut = ScriptedFault::error(403, "AccessDenied").parameter("continuation-token").always();
    world.server.inject(cut).unwrap();
    world.run("sync s3://test out --delete").await.failed(1, &["AccessDenied"]);
    world.server.clear_faults();
    world.server.inject(ScriptedFault::error(403, "AccessDenied").key("a0").always()).unwrap();
    world.run("sync s3://test out --delete --exclude many*").await.failed(1, &["s3://test/a0", "nothing is deleted"]);
    assert_eq!(world.read("out/0"), "extra");
}

async fn a_missing_or_overlapping_source_is_refused(driver: Driver) {
    let world = with_names(driver);
    world.put_keys(["a/b/c", "a/d"]).await;
    for (line, status, complaint) in [
        ("sync none s3://test", 1, "No such file"),
        ("sync s3://test/none in", 1, "nothing under it"),
        ("sync s3://none in", 1, "NoSuchBucket"),
        ("sync in/a0 s3://test", 2, "not a folder"),
        ("sync in out", 2, "must be s3://"),
        ("sync - s3://test", 2, "cannot be used with -"),
        ("sync s3://test/a s3://test/a/b", 2, "inside it"),
        ("sync s3://test/a/b s3://test/a", 2, "inside its destination"),
        ("sync s3://test/a/b s3://test", 2, "inside its destination"),
        ("sync s3://test/a s3://test/a/", 2, "onto itself"),
        ("sync s3://test/a/b s3://test/a --source-region eu-west-1", 2, "inside its destination"),
    ] {
        world.run(&format!("{line} --delete")).await.failed(status, &[complaint]);
    }
    let alias = world.endpoint.replace("127.0.0.1", "localhost");
    let line = format!("sync s3://test/a/b s3://test/a --delete --source-endpoint-url {alias}");
    world.run(&line).await.failed(2, &["inside its destination"]);
    assert_eq!((world.keys().await.len(), world.files().len()), (2, NAMES.len()));
}

async fn a_file_and_a_folder_can_trade_places(driver: Driver) {
    let world = World::new(driver);
    world.write("out/was-file", "old");
    world.write("out/was-folder/deep/file", "old");
    world.put_keys(["was-file/now", "was-folder"]).await;
    world.run("sync s3://test out").await.failed(1, &["was-file/now", "a folder has its name"]);
    assert_eq!(world.run("sync s3://test out --delete --dryrun").await.succeeded().sorted_lines().len(), 4);
    assert_eq!(world.run("sync s3://test out --delete").await.succeeded().sorted_lines().len(), 4);
    assert_eq!(world.files(), ["out/was-file/now", "out/was-folder"]);
}

async fn deletion_follows_no_link(driver: Driver) {
    let world = World::new(driver);
    for name in ["outside/file", "out/real/.objring-0123456789ab"] {
        world.write(name, "old");
    }
    for (target, link) in [("../outside", "out/folder"), ("../outside/file", "out/file"), ("real", "out/alias")] {
        symlink(target, world.path(link)).unwrap();
    }
    world.put_keys(["alias/x"]).await;
    for _ in 0..2 {
        world.run("sync s3://test out --delete").await.succeeded();
        assert_eq!(world.files(), ["out/real/.objring-0123456789ab", "out/real/x", "outside/file"]);
        assert!(!world.path("out/file").is_symlink());
    }
}

/// So many that both sides are sorted through a file.
async fn a_listing_in_any_order_is_merged(driver: Driver) {
    const KEYS: usize = 17_000;
    let server = Scripted::start(|request, peer| {
        let page: usize = request.query("continuation-token").map_or(0, |token| token.parse().unwrap());
        let more = format!("true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>", page + 1);
        // The last page repeats the first.
        let document = listing((page * 1000..(page + 1) * 1000).map(|n| n * 7919 % KEYS));
        peer.reply(
            200,
            &[],
            if page == KEYS / 1000 { document } else { document.replace("false</IsTruncated>", &more) },
        )
    });
    let world = World::against(driver, &server);
    world.write("in/1", "data");
    (2..=KEYS).for_each(|n| std::fs::hard_link(world.path("in/1"), world.path(format!("in/{n}"))).unwrap());
    let line = "sync in s3://test --delete --size-only --dryrun";
    let expected = ["(dryrun) delete: s3://test/0", "(dryrun) upload: in/17000 to s3://test/17000"];
    assert_eq!(world.run(line).await.succeeded().sorted_lines(), expected);
    run(world.command(line).env("TMPDIR", "/nonexistent")).await.failed(1, &["set TMPDIR"]);
}

async fn a_download_settles_where_the_listing_has_a_later_time(driver: Driver) {
    let server = Scripted::start(|request, peer| match request.query("list-type") {
        Some(_) => {
            let time = "<LastModified>2020-01-01T00:00:05.500Z</LastModified><Size>";
            peer.reply(200, &[], listing(["key"]).replace("<Size>", time))
        }
        None => peer.reply(200, &[("Last-Modified", "Wed, 01 Jan 2020 00:00:02 GMT")], "data"),
    });
    let world = World::against(driver, &server);
    for expected in [1, 0] {
        assert_eq!(world.run("sync s3://test out").await.succeeded().sorted_lines().len(), expected);
    }
}

async fn a_directory_bucket_is_synced(driver: Driver) {
    let (world, bucket) = (with_names(driver), "s3://fast--usw2-az1--x-s3");
    world.run(&format!("mb {bucket}")).await.succeeded();
    world.client.put(format!("{bucket}/p/extra"), "").await.unwrap();
    for (line, lines) in [(format!("sync in {bucket}/p"), 8), (format!("sync {bucket}/p out"), 7)] {
        for expected in [lines, 0] {
            assert_eq!(world.run(&format!("{line} --delete")).await.succeeded().sorted_lines().len(), expected);
        }
    }
    world.run(&format!("mv -r {bucket}/p moved")).await.succeeded();
    assert_eq!(world.files().len(), 3 * NAMES.len());
}

async fn ranks_share_the_transfers_and_the_deletions(driver: Driver) {
    let world = with_names(driver);
    world.put_keys(0..10).await;
    let mut counts = Vec::new();
    for rank in 0..2 {
        let ran = world.run(&format!("sync in s3://test --delete --shard {rank}/2")).await.succeeded();
        counts.push(ran.sorted_lines().len());
    }
    assert!(!counts.contains(&0) && counts[0] + counts[1] == 17, "{counts:?}");
    assert_eq!(world.keys().await, NAMES);
}
