//! `ls`, `stat`, `rm`, `mb` and `presign`.

use crate::harness::{World, run};
use crate::support::on_both_drivers;
use objring::Driver;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

on_both_drivers!(
    ls_shows_one_level_or_all,
    stat_describes_an_object,
    #[ignore = "slow"]
    rm_deletes_a_key_or_a_folder,
    mb_makes_a_bucket_once,
    a_presigned_url_needs_no_keys,
    control_characters_are_never_printed_raw,
);

async fn ls_shows_one_level_or_all(driver: Driver) {
    let world = World::new(driver);
    assert_eq!(world.run("ls s3://test").await.succeeded().text(), "");
    world.put_keys(["logs/a", "logs/deep/b", "top"]).await;
    for (arguments, expected) in [
        ("s3://test", ["        PRE logs/", "          3 top"]),
        ("s3://test/logs/", ["          6 a", "        PRE deep/"]),
        ("s3://test/lo -r", ["          6 logs/a", "         11 logs/deep/b"]),
    ] {
        let ran = world.run(&format!("ls {arguments}")).await.succeeded();
        assert_eq!(ran.text().lines().map(|line| &line["2024-05-01 12:00:00".len()..]).collect::<Vec<_>>(), expected);
    }
    let lines = world.run("ls s3://test/logs/ --json").await.succeeded().json();
    let fields: Vec<String> = lines.iter().map(|l| format!("{} {} {}", l["key"], l["size"], l["is_prefix"])).collect();
    assert_eq!(fields, [r#""logs/a" 6 false"#, r#""logs/deep/" 0 true"#]);
    world.run("ls s3://test/none").await.failed(1, &["no key starts with"]);
}

async fn stat_describes_an_object(driver: Driver) {
    let world = World::new(driver);
    let written = world.client.put("s3://test/key", "data").content_type("text/csv").metadata("a", "1").await.unwrap();
    let ran = world.run("stat s3://test/key").await.succeeded();
    for expected in ["size: 4", "content_type: text/csv", "metadata.a: 1", "checksum_algorithm: CRC64NVME"] {
        assert!(ran.text().lines().any(|line| line == expected), "{}", ran.text());
    }
    let line = &world.run("stat s3://test/key --json").await.succeeded().json()[0];
    assert_eq!((&line["key"], &line["size"], &line["metadata"]["a"]), (&"key".into(), &4.into(), &"1".into()));
    assert_eq!(line["etag"], written.etag().unwrap());
}

async fn rm_deletes_a_key_or_a_folder(driver: Driver) {
    let world = World::new(driver);
    world.put_keys(["logs", "logs-old/a", "one", "two"]).await;
    world.put_keys((0..1100).map(|n| format!("logs/{n}"))).await;
    assert_eq!(world.run("rm s3://test/one").await.succeeded().text(), "delete: s3://test/one\n");
    assert_eq!(world.run("rm s3://test/two --json").await.succeeded().json()[0]["deleted"], "s3://test/two");
    assert_eq!(world.run("rm -r s3://test/logs").await.succeeded().text().lines().count(), 1100);
    assert_eq!(world.keys().await, ["logs", "logs-old/a"]);
    assert_eq!(world.run("rm -r s3://test --quiet").await.succeeded().text(), "");
    assert!(world.keys().await.is_empty());
}

async fn mb_makes_a_bucket_once(driver: Driver) {
    let world = World::new(driver);
    assert_eq!(world.run("mb s3://fresh").await.succeeded().text(), "make_bucket: fresh\n");
    world.run("ls s3://fresh").await.succeeded();
    world.run("mb s3://fresh/").await.failed(1, &["409"]);
}

async fn a_presigned_url_needs_no_keys(driver: Driver) {
    let world = World::new(driver);
    world.put("a+b", "data").await;
    for (option, seconds) in [("", 3600), ("--expires-in 60", 60), ("--expires-in 2h", 7200)] {
        let line = &world.run(&format!("presign s3://test/a+b --json {option}")).await.succeeded().json()[0];
        assert!(line["url"].as_str().unwrap().contains(&format!("X-Amz-Expires={seconds}&")), "{line}");
    }
    let ran = world.run("presign s3://test/a+b").await.succeeded();
    let (target, host) = (ran.text().trim_end().strip_prefix(&world.endpoint).unwrap(), world.server.address());
    let (mut socket, mut reply) = (TcpStream::connect(host).await.unwrap(), String::new());
    let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("\r\n\r\ndata"), "{reply}");
}

async fn control_characters_are_never_printed_raw(driver: Driver) {
    const INVISIBLE: [char; 7] = ['\u{202e}', '\u{2066}', '\u{61c}', '\u{200b}', '\u{2028}', '\u{feff}', '\u{e0041}'];
    let (world, key) =
        (World::new(driver), &*format!("a\x1b[2J\r\n\u{9b}\x7f{}é\u{3000}z", String::from_iter(INVISIBLE)));
    let is_raw = |c: char| (c.is_control() && c != '\n') || INVISIBLE.contains(&c);
    world.put_keys([key]).await;
    let (object, missing) = (format!("s3://test/{key}"), format!("s3://test/{key}2"));
    for arguments in [
        &["ls", "s3://test"][..],
        &["ls", "s3://test", "--json"],
        &["stat", &object, "--debug"],
        &["stat", &missing],
        &["cp", "-r", "s3://test", "out"],
        &["cp", &missing[5..], "s3://test/"],
        &["ls", "s3://test", "--part-size", key],
        &["rm", "-r", "s3://test/none", key],
    ] {
        let ran = run(world.command("").args(arguments)).await;
        let all = [ran.text(), &ran.stderr].concat();
        assert!(!all.is_empty() && !all.contains(is_raw), "{all:?}");
    }
    let message = world.client.head(&*missing).await.unwrap_err().to_string();
    assert!(
        !message.contains(is_raw) && message.contains("\\u{202e}") && message.contains("é\u{3000}z"),
        "{message:?}"
    );
    assert_eq!(world.run("ls s3://test").await.text().lines().count(), 1);
    assert_eq!(world.run("ls s3://test --json").await.json()[0]["key"], key);
    assert_eq!(world.read(&format!("out/{key}")), key);
}
