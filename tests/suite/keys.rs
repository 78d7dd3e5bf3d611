//! Keys that a server may take for paths. docs/compatibility.md says which each server keeps.

use crate::site::{Kind, Site};
use objring::{ErrorKind, Location};

/// Each of these is `d/é` as a path.
const ODD: [&str; 7] = ["d\\é", "d//é", "d/./é", "d/x/../é", "d/é/", "d/é/.", "d/e\u{301}"];

fn kept(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::BuiltIn | Kind::Garage | Kind::Ceph => &ODD,
        Kind::Minio | Kind::MinioTls | Kind::Minio2024 => &["d\\é", "d/é/", "d/e\u{301}"],
        Kind::Rclone => &["d\\é"],
        Kind::SeaweedFs => &["d/e\u{301}"],
    }
}

fn with_a_leading_slash(site: &Site) -> Location {
    Location::new("test", &format!("/{}", site.at("d/é").key())).unwrap()
}

pub async fn odd_keys_are_stored_as_named_or_refused(site: Site) {
    let (client, neighbour) = (&site.client, site.at("d/é"));
    client.put(&neighbour, "neighbour").await.unwrap();
    for key in ODD {
        let is_kept = kept(site.kind).contains(&key);
        let (put, copied) = (client.put(site.at(key), key).await, client.copy(&neighbour, site.at(key)).await);
        assert_eq!((put.is_ok(), copied.is_ok()), (is_kept, is_kept), "{key}: {put:?}");
        assert!(is_kept || client.upload(site.at(key)).multipart().await.is_err(), "{key}");
        if is_kept {
            client.put(site.at(key), key).await.unwrap();
            assert_eq!(client.get(site.at(key)).await.unwrap().bytes(), key);
        }
    }
    let leading = client.put(with_a_leading_slash(&site), "leading").await.map_err(|error| error.kind()).err();
    assert_eq!(leading, (!matches!(site.kind, Kind::BuiltIn | Kind::Ceph)).then_some(ErrorKind::Unsupported));
    // Only rclone has no use for a folder's marker.
    assert_eq!(client.put(site.at("marker/"), "").await.is_ok(), site.kind != Kind::Rclone);

    assert_eq!(client.get(&neighbour).await.unwrap().bytes(), "neighbour");
    let listed = site.keys(client.list(site.at(""))).await;
    assert!(kept(site.kind).iter().all(|key| listed.contains(&key.to_string())), "{listed:?}");
    assert!(!listed.iter().any(|key| key.contains("objring-probe")), "{listed:?}");
}

pub async fn an_odd_key_never_reaches_its_neighbour(site: Site) {
    let (client, neighbour) = (&site.client, site.at("d/é"));
    client.put(&neighbour, "neighbour").await.unwrap();
    let absent = || ODD.map(|key| site.at(key)).into_iter().chain([with_a_leading_slash(&site)]);
    for at in absent() {
        assert!(client.get(&at).await.is_err() && client.head(&at).await.is_err(), "{at} was read");
        assert!(client.copy(&at, site.at("copy")).await.is_err(), "{at} was copied");
        let _ = client.delete(&at).await;
        assert!(client.head(&neighbour).await.is_ok(), "deleting {at} removed its neighbour");
    }
    let mut deleted = client.delete_many(absent().collect::<Vec<_>>());
    while deleted.next().await.is_some() {}
    assert_eq!(client.get(&neighbour).await.unwrap().bytes(), "neighbour");

    // The same bytes under both names are two objects.
    for key in kept(site.kind) {
        client.put(site.at(key), "neighbour").await.unwrap();
        assert_eq!(site.builder().build().unwrap().get(site.at(key)).await.unwrap().bytes(), "neighbour");
        client.delete(site.at(key)).await.unwrap();
    }
    assert_eq!(site.keys(client.list(site.at(""))).await, ["d/é"]);
}

/// A server may clean one oddity of a key and keep another.
pub async fn a_key_with_two_oddities_never_reaches_its_neighbour(site: Site) {
    let (client, at) = (&site.client, |key: &str| site.at(key));
    let rooted = |key| Location::new("test", &format!("/{}", at(key).key())).unwrap();
    let pairs = [
        (at("1/e\u{301}//x"), at("1/e\u{301}/x")),
        (at("2/a\\b//c"), at("2/a\\b/c")),
        (at("3/./a\\b"), at("3/a\\b")),
        (rooted("4/e\u{301}"), at("4/e\u{301}")),
        (rooted("5/a\\b"), at("5/a\\b")),
        (rooted("6/a//b"), at("6/a//b")),
    ];
    let mut tried = 0;
    for (odd, neighbour) in pairs {
        if client.put(&neighbour, "neighbour").await.is_ok() {
            assert!(client.get(&odd).await.is_err(), "{odd} was read");
            let _ = (client.delete(&odd).await, client.put(&odd, "odd").await);
            assert_eq!(client.get(&neighbour).await.unwrap().bytes(), "neighbour", "{odd}");
            tried += 1;
        }
    }
    assert!(tried >= 2);
}

pub async fn a_folder_is_not_read_as_an_empty_object(site: Site) {
    site.client.put(site.at("folder/file"), "bytes").await.unwrap();
    assert_eq!(site.client.get(site.at("folder")).await.unwrap_err().kind(), ErrorKind::NotFound);
}
