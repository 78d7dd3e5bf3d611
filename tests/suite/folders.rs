//! Syncing and moving folders.

use crate::site::Site;
use std::fs;

/// Some servers list these in the order of folders, or of time.
const NAMES: [&str; 6] = ["a b", "a-b", "a.d/x", "a/b", "a0", "é"];

pub async fn folders_are_synced_and_moved(site: Site) {
    let (client, scratch) = (&site.client, tempfile::tempdir().unwrap());
    let [source, copy, moved] = ["source", "copy", "moved"].map(|name| scratch.path().join(name));
    let write = |name: &str, text: &str| {
        let path = source.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        let past = std::time::SystemTime::now() - std::time::Duration::from_secs(100);
        fs::File::open(path).unwrap().set_modified(past).unwrap();
    };
    let sync_all = async |comparison| {
        let (one, two) = (site.at("one"), site.at("two"));
        let mut counts = Vec::new();
        for sync in [client.sync(&source, &one), client.sync(&one, &two), client.sync(&two, &copy)] {
            let summary = sync.delete().compare(comparison).await.unwrap();
            counts.push((summary.transferred, summary.deleted));
        }
        counts
    };
    NAMES.iter().for_each(|name| write(name, name));
    assert_eq!(sync_all(Default::default()).await, [(6, 0); 3]);
    assert_eq!(sync_all(Default::default()).await, [(0, 0); 3]);
    write("a-b", "new");
    fs::remove_file(source.join("a0")).unwrap();
    assert_eq!(sync_all(objring::bulk::Comparison::Checksum).await, [(1, 1); 3]);
    assert_eq!(fs::read(copy.join("a-b")).unwrap(), b"new");

    let relay = client.transfer_folder(site.at("two"), site.at("three"));
    assert_eq!(relay.source_client(&site.builder().build().unwrap()).remove_source(true).await.unwrap().transferred, 5);
    client.transfer_folder(site.at("three"), &moved).remove_source(true).await.unwrap();
    assert_eq!(fs::read(moved.join("a/b")).unwrap(), b"a/b");
    assert_eq!(client.delete_folder(site.at("one")).await.unwrap().deleted, 5);
    assert_eq!(site.keys(client.list(site.at(""))).await, [""; 0]);
}
