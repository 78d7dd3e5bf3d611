//! Many keys.

use crate::site::{Kind, Site};
use crate::support::assert_at_rest;
use futures_util::{StreamExt, TryStreamExt};
use objring::{ErrorKind, ListEntry};

pub async fn over_a_thousand_keys_are_listed_read_and_deleted(site: Site) {
    let client = &site.client;
    let names: Vec<String> = (0..1100).map(|index| format!("{index:04}")).collect();
    let written: Vec<_> =
        client.put_many(names.iter().map(|name| (site.at(name), name.clone()))).try_collect().await.unwrap();
    assert_eq!(written.len(), 1100);

    let keys = async |list| {
        let mut keys = site.keys(list).await;
        // Its pages are in the order of the objects' times.
        if site.kind == Kind::Rclone {
            keys.sort();
        }
        keys
    };
    assert_eq!(keys(client.list(site.at(""))).await, names);
    assert_eq!(keys(client.list(site.at("")).start_after(site.at("0049").key())).await, names[50..]);
    assert_eq!(keys(client.list(site.at("")).start_after(site.at("1097x").key())).await, names[1098..]);
    assert_eq!(keys(client.list(site.at("10"))).await, names[1000..]);

    let wanted = names.iter().map(|name| site.at(name)).chain([site.at("absent")]);
    let (read, failed): (Vec<_>, Vec<_>) =
        client.get_many(wanted).collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
    assert_eq!((read.len(), failed.len()), (1100, 1));
    assert_eq!(failed[0].as_ref().unwrap_err().kind(), ErrorKind::NotFound);
    for object in read.into_iter().flatten() {
        assert_eq!(&site.at(std::str::from_utf8(object.bytes()).unwrap()), object.info().location());
    }

    let doomed = names[1..].iter().map(|name| site.at(name)).chain([site.at("absent")]);
    assert_eq!(client.delete_many(doomed).try_collect::<Vec<_>>().await.unwrap().len(), 1100);
    assert_eq!(site.keys(client.list(site.at(""))).await, ["0000"]);
    assert_at_rest(client).await;
}

pub async fn a_delimiter_rolls_up_folders(site: Site) {
    for key in ["a", "b c/1", "b c/2", "d", "e+f/g/h"] {
        site.client.put(site.at(key), "four").await.unwrap();
    }
    for page_size in [1000, 1] {
        let list = site.client.list(site.at("")).delimiter("/").page_size(page_size);
        let entries = list.stream().try_collect::<Vec<ListEntry>>().await;
        if (site.kind, page_size) == (Kind::Rclone, 1) {
            // It cannot go on from a page that ends in a folder.
            return assert_eq!(entries.unwrap_err().kind(), ErrorKind::Protocol);
        }
        let entries = entries.unwrap();
        let seen: Vec<_> =
            entries.iter().map(|entry| (site.relative(entry), entry.is_prefix(), entry.size())).collect();
        let expected = [("a", false, 4), ("b c/", true, 0), ("d", false, 4), ("e+f/", true, 0)];
        assert_eq!(seen, expected.map(|(key, is_prefix, size)| (key.to_owned(), is_prefix, size)));
        assert_eq!(entries[0].etag(), site.client.head(site.at("a")).await.unwrap().etag());
        assert!(entries[0].last_modified().is_some());
    }
}

pub async fn folders_are_listed_in_parallel_and_added_up(site: Site) {
    // Servers that keep folders order `a-b`, `a/` and `a0` in their own ways.
    let folders = ["a", "a-b", "a0", "b c+d/e", "b c+d/f"];
    let mut names: Vec<String> =
        folders.iter().flat_map(|folder| (0..6).map(move |n| format!("{folder}/{n}"))).collect();
    names.extend(["a.txt", "b c+d/z", "top"].map(String::from));
    site.client.put_many(names.iter().map(|name| (site.at(name), "four"))).try_collect::<Vec<_>>().await.unwrap();
    if site.kind != Kind::Rclone {
        for marker in ["b c+d/e/", "empty/"] {
            site.client.put(site.at(marker), "").await.unwrap();
            names.push(marker.to_owned());
        }
    }
    names.sort();
    for (prefix, page_size) in [("", 3), ("", 8), ("", 1000), ("a", 4), ("b c+d/", 4)] {
        let mut keys = site.keys(site.client.list(site.at(prefix)).page_size(page_size).unordered()).await;
        keys.sort();
        let expected: Vec<_> = names.iter().filter(|name| name.starts_with(prefix)).cloned().collect();
        assert_eq!(keys, expected, "in pages of {page_size}");
    }
    for (prefix, objects) in [("a", 19), ("a/", 6), ("none/", 0)] {
        let usage = site.client.usage(site.at(prefix)).await.unwrap();
        assert_eq!((usage.objects(), usage.bytes()), (objects, 4 * objects));
    }
}
