//! `cp -r` and `rm -r` stop at a failure that every object would meet, and at no other.

use crate::harness::{World, listing, run};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use objring::Driver;

on_both_drivers!(
    a_wrong_identity_bucket_or_option_is_one_message,
    a_server_that_turns_against_every_key_is_one_message,
    the_same_failure_of_one_key_stops_no_other,
    #[ignore = "needs root and unshare"]
    a_full_disk_is_one_message,
);

const FILES: usize = 200;
const EACH_WAY: [&str; 4] =
    ["cp -r in s3://test", "cp -r s3://test out", "cp -r s3://test s3://other", "rm -r s3://test"];

fn with_files(world: World) -> World {
    (0..FILES).for_each(|name| world.write(format!("in/{name}"), "data"));
    world
}

async fn a_wrong_identity_bucket_or_option_is_one_message(driver: Driver) {
    let world = with_files(World::new(driver));
    world.put_keys(0..FILES).await;
    for line in EACH_WAY {
        run(world.command(line).env("AWS_SECRET_ACCESS_KEY", "wrong")).await.failed(1, &["SignatureDoesNotMatch"]);
        run(world.command(line).env("AWS_ACCESS_KEY_ID", "unknown")).await.failed(1, &["InvalidAccessKeyId"]);
        let mut command = world.command(line);
        run(command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY")).await.failed(1, &["keys"]);
    }
    for source in ["in", "s3://test"] {
        world.run(&format!("cp -r {source} s3://none")).await.failed(1, &["NoSuchBucket"]);
        world.run(&format!("cp -r {source} s3://none --metadata a=é")).await.failed(2, &["ASCII"]);
    }
}

/// Lists its keys, and answers for those that `is_bad` with this refusal, or for status 0 by hanging up.
fn refusing_server(status: u16, code: &'static str, is_bad: fn(&str) -> bool) -> Scripted {
    Scripted::start(move |request, peer| match status {
        _ if request.query("list-type").is_some() => peer.reply(200, &[], listing(0..FILES)),
        _ if !is_bad(request.path()) => peer.reply(200, &[("ETag", "\"1\"")], "data"),
        0 => peer.reset(),
        _ if request.method == "HEAD" => peer.reply(200, &[("ETag", "\"1\"")], ""),
        _ => peer.refuse(status, code),
    })
}

async fn a_server_that_turns_against_every_key_is_one_message(driver: Driver) {
    let mut world = with_files(World::new(driver));
    for (status, code) in [(400, "ExpiredToken"), (403, "SignatureDoesNotMatch"), (502, "BadGateway"), (0, "")] {
        let server = refusing_server(status, code, |_| true);
        world.endpoint = server.url();
        for line in EACH_WAY {
            let mut command = world.command(&format!("{line} --concurrency 4"));
            let ran = run(command.env("AWS_MAX_ATTEMPTS", "1")).await.failed(1, &["the rest would fail too"]);
            assert!(ran.stderr.contains(code), "{}", ran.stderr);
        }
    }
}

async fn the_same_failure_of_one_key_stops_no_other(driver: Driver) {
    for (status, code) in [(403, "SignatureDoesNotMatch"), (500, "InternalError"), (0, "")] {
        let server = refusing_server(status, code, |path| path == "/test/0");
        let world = World::against(driver, &server);
        let mut command = world.command("cp -r s3://test . --concurrency 4");
        run(command.env("AWS_MAX_ATTEMPTS", "1")).await.failed(1, &["s3://test/0:"]);
        assert_eq!(world.files().len(), FILES - 1);
    }
}

async fn a_full_disk_is_one_message(driver: Driver) {
    let world = World::new(driver);
    world.put_keys((0..FILES).map(|name| format!("{name}/file"))).await;
    for limit in ["size=16k", "nr_inodes=4"] {
        let setup = format!("mkdir -p small; mount -t tmpfs -o {limit} none small");
        run(&mut world.command_with_mounts(&setup, "cp -r s3://test small")).await.failed(1, &["No space left"]);
    }
}
