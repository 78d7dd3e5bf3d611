//! What is left on a disk, and how little is asked of it and of the server.

use crate::harness::{World, finish, listing, refusing, run, send};
use crate::support::bucket::{Bucket, Call, OBJECT, PART, Turn};
use crate::support::filter::Refusal;
use crate::support::scripted::Scripted;
use crate::support::{eventually, on_both_drivers};
use objring::Driver;
use rustix::process::Signal;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

on_both_drivers!(
    a_killed_download_leaves_nothing_to_upload,
    a_plot_is_synced_before_it_replaces_one,
    a_socket_is_reached_by_the_name_of_its_stream,
    a_download_needs_only_get,
    a_report_needs_only_its_folder,
    #[ignore = "needs root"]
    a_file_that_may_be_written_need_not_be_replaceable,
    #[ignore = "needs root"]
    the_folders_above_the_working_one_may_be_barred,
    #[ignore = "needs root and unshare"]
    a_file_may_be_a_mount_point,
);

const NOBODY: u32 = 65534;
const RESULTS: &str = include_str!("../programs/samples/one-rank.json");

fn allow(world: &World, name: &str, mode: u32) {
    fs::set_permissions(world.path(name), Permissions::from_mode(mode)).unwrap();
}

async fn a_killed_download_leaves_nothing_to_upload(driver: Driver) {
    for unnamed in [true, false] {
        let is_part = |turn: &Turn| turn.request.header("range").is_some();
        let bucket =
            Bucket::scripted(driver, move |turn| if is_part(turn) { turn.peer.stay_silent() } else { turn.serve() });
        let bucket = bucket.holding(2 * PART);
        let mut world = World::against(driver, &bucket.server);
        world.write("in/.objring-notes", "mine");
        let command = world.command(&format!("cp {OBJECT} in/file --part-size 64K"));
        let child = if unnamed { command } else { refusing(command, Refusal::of_unnamed_files()) }.spawn().unwrap();
        eventually("the second part is asked for", || bucket.count(Call::Get) >= 2).await;
        send(&child, Signal::KILL);
        finish(child).await;
        assert_eq!(world.files().len(), if unnamed { 1 } else { 2 });
        world.endpoint = world.server.endpoint_url();
        world.run("cp -r in s3://test").await.failed(0, if unnamed { &[] } else { &["unfinished download"] });
        assert_eq!(world.keys().await, [".objring-notes"]);
    }
}

async fn a_plot_is_synced_before_it_replaces_one(driver: Driver) {
    let (world, line) = (World::new(driver), "report results.json --svg plot.svg");
    world.write("results.json", RESULTS);
    world.write("plot.svg", "old");
    run(&mut refusing(world.command(line), Refusal::of(&[libc::SYS_fsync], libc::EIO))).await.failed(1, &["plot.svg"]);
    assert_eq!(world.read("plot.svg"), "old");
    world.run(line).await.succeeded();
    assert!(world.read("plot.svg").starts_with(b"<svg") && world.files().len() == 2);
    assert!(world.run("report results.json --svg /dev/stdout").await.succeeded().text().starts_with("<svg"));
}

async fn a_socket_is_reached_by_the_name_of_its_stream(driver: Driver) {
    let (world, (mut ours, theirs)) = (World::new(driver), UnixStream::pair().unwrap());
    ours.write_all(b"data").unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    let input = OwnedFd::from(theirs.try_clone().unwrap());
    run(world.command("cp /dev/stdin s3://test/key").stdin(input)).await.succeeded();
    run(world.command("cp s3://test/key /dev/stderr").stderr(OwnedFd::from(theirs))).await.succeeded();
    let mut back = [0; 4];
    ours.read_exact(&mut back).unwrap();
    assert_eq!(&back, b"data");
}

async fn a_download_needs_only_get(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Get => turn.serve(),
        _ => turn.refuse(403, "AccessDenied"),
    });
    let bucket = bucket.holding(100);
    let world = World::against(driver, &bucket.server);
    world.run(&format!("cp {OBJECT} new/deep/")).await.succeeded();
    assert_eq!((world.read("new/deep/object").len(), bucket.count(Call::Head)), (100, 0));
}

async fn a_report_needs_only_its_folder(driver: Driver) {
    let server = Scripted::start(|request, peer| match request.path() {
        _ if request.query("list-type").is_some() => peer.reply(200, &[], listing(["run/0.json"])),
        "/test/run/0.json" => peer.reply(200, &[], RESULTS),
        _ => peer.refuse(403, "AccessDenied"),
    });
    let world = World::against(driver, &server);
    assert!(!world.run("report s3://test/run --json").await.succeeded().json().is_empty());
    world.run("report s3://test/other").await.failed(1, &["AccessDenied"]);
}

async fn a_file_that_may_be_written_need_not_be_replaceable(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "new").await;
    allow(&world, "", 0o755);
    for (folder, mode) in [("fixed", 0o755), ("sticky", 0o1777)] {
        let file = format!("{folder}/file");
        world.write(&file, "old, and longer");
        allow(&world, folder, mode);
        let download = |key: &str| world.command_as(NOBODY, &format!("cp s3://test/{key} {file}"));
        run(&mut download("key")).await.failed(1, &["Permission denied"]);
        allow(&world, &file, 0o666);
        run(&mut download("none")).await.failed(1, &["NoSuchKey"]);
        assert_eq!(world.read(&file), "old, and longer");
        run(&mut download("key")).await.succeeded();
        assert_eq!(world.read(&file), "new");
    }
    assert_eq!(world.files(), ["fixed/file", "sticky/file"]);
}

async fn the_folders_above_the_working_one_may_be_barred(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["a", "deep/b"]).await;
    fs::create_dir(world.path("open")).unwrap();
    allow(&world, "open", 0o777);
    allow(&world, "", 0o700);
    let open = fs::File::open(world.path("open")).unwrap();
    let by_descriptor = format!("/proc/self/fd/{}", open.as_raw_fd());
    for line in ["cp s3://test/a one", "cp s3://test/a one", "cp -r s3://test all"] {
        run(world.command_as(NOBODY, line).current_dir(&by_descriptor).env_remove("HOME")).await.succeeded();
    }
    assert_eq!(world.files(), ["open/all/a", "open/all/deep/b", "open/one"]);
}

async fn a_file_may_be_a_mount_point(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "new").await;
    world.write("inside/file", "hidden");
    for folder in ["true", "mount --bind -o ro inside inside"] {
        world.write("outside", "old");
        let setup = format!("{folder}; mount --bind outside inside/file");
        run(&mut world.command_with_mounts(&setup, "cp s3://test/key inside/file")).await.succeeded();
        assert_eq!((world.read("outside"), world.files().len()), ("new".into(), 2));
    }
}
