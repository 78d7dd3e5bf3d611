//! Listings in parallel, and of directory buckets.

use super::{more, page};
use crate::prelude::*;
use crate::support;
use objring::List;
use objring::server::Server;

on_both_drivers!(
    large_folders_are_listed_side_by_side,
    other_shapes_cost_little_more_than_in_order,
    a_listing_that_nobody_reads_waits,
    a_failed_folder_fails_the_listing,
    a_server_that_is_bad_at_folders_is_listed_plainly,
    a_folder_that_holds_itself_is_an_error,
    a_directory_bucket_lists_the_same_set,
);

async fn sorted(list: List) -> Result<Vec<String>, Error> {
    let mut keys: Vec<String> = list.stream().map_ok(|entry| entry.key().to_owned()).try_collect().await?;
    keys.sort();
    Ok(keys)
}

fn in_tens(bucket: &Bucket) -> List {
    bucket.client().list("s3://bucket").page_size(10).unordered()
}

fn folders(under: &str, folders: usize, keys: usize) -> Vec<String> {
    (0..folders * keys).map(|n| format!("{under}{:03}/{:03}", n / keys, n % keys)).collect()
}

fn holding(bucket: Bucket, keys: &[String]) -> Bucket {
    keys.iter().for_each(|key| bucket.generate(key, 1, 3));
    bucket
}

async fn large_folders_are_listed_side_by_side(driver: Driver) {
    let ((peak, seen), now) = (counter(), AtomicUsize::new(0));
    let bucket = Bucket::scripted(driver, move |turn| {
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10));
        now.fetch_sub(1, SeqCst);
        turn.serve()
    });
    let beside = ["a/b/", "a/b/000", "a/b/000-x", "a/b/000/", "a/b/000//x", "a/b/0000", "a/b/z"].map(String::from);
    let bucket = holding(bucket, &[folders("a/b/", 40, 30), beside.into()].concat());
    assert_eq!(sorted(in_tens(&bucket)).await.unwrap(), bucket.keys());
    assert!((2..=16).contains(&peak.load(SeqCst)), "{peak:?} at once");
    assert!(bucket.count(Call::List) < 121 + 15, "{} requests", bucket.count(Call::List));
    let usage = bucket.client().usage("s3://bucket/a/").await.unwrap();
    assert_eq!((usage.objects(), usage.bytes()), (1207, 3621));
}

async fn other_shapes_cost_little_more_than_in_order(driver: Driver) {
    let binary = |n: usize| (0..6).map(|bit| format!("{}/", n >> bit & 1)).collect::<String>() + &n.to_string();
    for (shape, keys, extra) in [
        ("small", folders("", 2, 5), 0),
        ("flat", (0..200).map(|n| n.to_string()).collect(), 0),
        ("tiny folders", folders("", 200, 2), 0),
        ("tiny folders, deep down", folders("a/b/", 200, 2), 2),
        ("one large folder before tiny ones", [folders("", 1, 50), folders("x", 200, 1)].concat(), 3),
        ("a binary tree", (0..3200).map(binary).collect(), 150),
    ] {
        let bucket = holding(Bucket::start(driver), &keys);
        assert_eq!(sorted(in_tens(&bucket)).await.unwrap(), bucket.keys(), "{shape}");
        let requests = bucket.count(Call::List);
        assert!(requests <= keys.len().div_ceil(10) + extra, "{shape}: {requests} requests");
    }
}

async fn a_listing_that_nobody_reads_waits(driver: Driver) {
    let bucket = holding(Bucket::start(driver), &folders("", 50, 50));
    let mut entries = in_tens(&bucket).stream();
    entries.next().await.unwrap().unwrap();
    sleep(A_WHILE).await;
    assert!(bucket.count(Call::List) <= 4 + 16, "{} requests", bucket.count(Call::List));
    assert_eq!(entries.count().await, 2499);
}

async fn a_failed_folder_fails_the_listing(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.request.query("prefix") {
        Some("002%2F") => turn.refuse(403, "AccessDenied"),
        _ => turn.serve(),
    });
    failure(sorted(in_tens(&holding(bucket, &folders("", 4, 20)))).await, ErrorKind::AccessDenied);
}

async fn a_server_that_is_bad_at_folders_is_listed_plainly(driver: Driver) {
    const FOLDER: &str = "<CommonPrefixes><Prefix>000/</Prefix></CommonPrefixes>";
    let replies: [fn(&mut Turn) -> std::io::Result<()>; 3] = [
        |turn| turn.refuse(501, "NotImplemented"),
        |turn| turn.peer.reply(200, &[], page(&[], &format!("{FOLDER}<IsTruncated>true</IsTruncated>"))),
        |turn| turn.peer.reply(200, &[], page(&[], &(FOLDER.to_owned() + &more(&turn.nth.to_string())))),
    ];
    for reply in replies {
        let script = move |turn: &mut Turn| turn.request.query("delimiter").is_some().then(|| reply(turn));
        let bucket = Bucket::scripted(driver, move |turn| script(turn).unwrap_or_else(|| turn.serve()));
        let bucket = holding(bucket, &folders("", 3, 20));
        assert_eq!(sorted(in_tens(&bucket)).await.unwrap(), bucket.keys());
    }
}

async fn a_folder_that_holds_itself_is_an_error(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let folder = |name| format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>");
        match (turn.request.query("delimiter"), turn.request.query("continuation-token")) {
            (Some(_), None) => turn.peer.reply(200, &[], page(&[], &(folder("p/000/") + &more("1")))),
            (Some(_), Some("1")) => turn.peer.reply(200, &[], page(&[], &more("2"))),
            (Some(_), _) => turn.peer.reply(200, &[], page(&[], &folder("p/"))),
            _ => turn.serve(),
        }
    });
    let list = holding(bucket, &folders("p/", 1, 20));
    let listed = sorted(list.client().list("s3://bucket/p/").page_size(10).unordered()).await;
    assert!(failure(listed, ErrorKind::Protocol).to_string().contains("as a folder"));
}

async fn a_directory_bucket_lists_the_same_set(driver: Driver) {
    const BUCKETS: [&str; 2] = ["plain", "zonal--usw2-az1--x-s3"];
    let server = Server::builder().credentials(support::credentials()).start().unwrap();
    let client = support::builder(&server.endpoint_url(), driver).build().unwrap();
    let keys =
        [folders("logs/", 3, 6), ["log", "logs-old/a", "logs/00", "logs0", "z"].map(String::from).into()].concat();
    for bucket in BUCKETS {
        client.create_bucket((bucket, "")).await.unwrap();
        client.put_many(keys.iter().map(|key| ((bucket, key), ""))).try_collect::<Vec<_>>().await.unwrap();
    }
    let options: [fn(List) -> List; 5] = [
        |list| list,
        |list| list.unordered(),
        |list| list.delimiter("/"),
        |list| list.start_after("logs/001/002"),
        |list| list.delimiter("/").start_after("logs/00"),
    ];
    for (prefix, option) in
        ["", "log", "logs/", "logs/00"].into_iter().flat_map(|it| options.map(|option| (it, option)))
    {
        let [plain, zonal] = BUCKETS.map(|bucket| sorted(option(client.list((bucket, prefix)).page_size(3))));
        let expected = plain.await.unwrap();
        assert!(!expected.is_empty());
        assert_eq!(zonal.await.unwrap(), expected, "under '{prefix}'");
    }
    failure(sorted(client.list((BUCKETS[1], "")).delimiter("-")).await, ErrorKind::Unsupported);
    let deleted: Vec<_> = client.delete_bucket((BUCKETS[1], "")).force().try_collect().await.unwrap();
    assert_eq!(deleted.len(), keys.len() + 1);
}
