//! Versions and delete markers.

use crate::harness::{Answer, Peer, on_both_drivers, wait_until};
use crate::multipart::{complete, upload_part};

fn set_versioning(peer: &mut Peer, status: &str) -> Answer {
    let document = format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>");
    peer.send("PUT /test?versioning", &[], document)
}

fn id_of(answer: Answer) -> String {
    answer.ok().header("x-amz-version-id").unwrap().to_owned()
}

fn write(peer: &mut Peer, key: &str, body: &str) -> String {
    id_of(peer.send(&format!("PUT /test/{key}"), &[], body))
}

/// The query that asks for the page after this one.
fn next_page(page: &Answer) -> Option<String> {
    let (key, id) = (page.elements("NextKeyMarker").pop()?, page.elements("NextVersionIdMarker").concat());
    Some(format!("key-marker={key}&version-id-marker={id}"))
}

#[test]
fn every_write_is_kept_and_a_delete_only_hides_it() {
    on_both_drivers(|_, peer| {
        assert!(peer.get("?versioning").ok().elements("Status").is_empty());
        assert_eq!(peer.send("PUT /test/key", &[], "before").header("x-amz-version-id"), None);
        assert_eq!(set_versioning(peer, "On").error(), "400 MalformedXML");
        set_versioning(peer, "Enabled").ok();
        assert_eq!(peer.get("?versioning").elements("Status"), ["Enabled"]);
        let (first, second) = (write(peer, "key", "first"), write(peer, "key", "second"));
        assert_eq!(id_of(peer.ask("HEAD /test/key", &[])), second);

        let marker = id_of(peer.ask("DELETE /test/key", &[]));
        let hidden = peer.get("key");
        assert_eq!((&*hidden.error(), hidden.header("x-amz-delete-marker")), ("404 NoSuchKey", Some("true")));
        assert!(peer.get("?list-type=2").elements("Key").is_empty());
        let mut read = |id: &str| peer.get(&format!("key?versionId={id}"));
        assert_eq!(["null", &first, &second].map(|id| read(id).text()), ["before", "first", "second"]);
        let errors = [&marker, "ffffffffffffffff", "1"].map(|id| read(id).error());
        assert_eq!(errors, ["405 MethodNotAllowed", "404 NoSuchVersion", "400 InvalidArgument"]);
        assert_eq!(peer.ask("DELETE /test", &[]).error(), "409 BucketNotEmpty");

        for (id, was_marker, uncovered) in [(&marker, Some("true"), "second"), (&second, None, "first")] {
            assert_eq!(
                peer.ask(&format!("DELETE /test/key?versionId={id}"), &[]).header("x-amz-delete-marker"),
                was_marker
            );
            assert_eq!(peer.get("key").text(), uncovered);
        }
    });
}

#[test]
fn while_suspended_a_write_replaces_only_the_null_version() {
    on_both_drivers(|_, peer| {
        peer.put("key", "before");
        set_versioning(peer, "Enabled").ok();
        let kept = write(peer, "key", "kept");
        set_versioning(peer, "Suspended").ok();
        assert_eq!([write(peer, "key", "after"), peer.get("key").text()], ["null", "after"]);
        assert_eq!(id_of(peer.ask("DELETE /test/key", &[])), "null");
        let page = peer.get("?versions");
        assert_eq!([page.elements("VersionId"), page.elements("Size")].concat(), ["null", &kept, "4"]);
    });
}

#[test]
fn copies_completions_and_tags_name_versions() {
    on_both_drivers(|_, peer| {
        set_versioning(peer, "Enabled").ok();
        let upload = peer.create_upload("key", &["x-amz-tagging: age=old"]);
        let part = upload_part(peer, &upload, 1, b"old");
        let old = id_of(complete(peer, &upload, &[], &[&part]));
        write(peer, "key", "new");
        assert_eq!([id_of(complete(peer, &upload, &[], &[&part])), peer.get("key").text()], [&old, "new"]);
        assert_eq!(peer.get(&format!("key?tagging&versionId={old}")).elements("Value"), ["old"]);
        let restored = peer.ask("PUT /test/key", &[&format!("x-amz-copy-source: /test/key?versionId={old}")]);
        assert_eq!(restored.header("x-amz-copy-source-version-id"), Some(&*old));
        assert_eq!([id_of(restored), "old".to_owned()], [id_of(peer.get("key")), peer.get("key").text()]);
    });
}

#[test]
fn pages_of_any_size_list_each_version_once_newest_first() {
    on_both_drivers(|_, peer| {
        peer.put("a", "");
        set_versioning(peer, "Enabled").ok();
        let [a1, b1, c1] = ["a", "b/1", "c"].map(|key| write(peer, key, ""));
        let [a2, b2] = ["a", "b/1"].map(|key| id_of(peer.ask(&format!("DELETE /test/{key}"), &[])));
        let a3 = write(peer, "a", "");
        let whole = peer.get("?versions");
        assert_eq!(whole.elements("IsLatest"), ["true", "false", "false", "false", "true", "false", "true"]);
        assert_eq!((whole.elements("Version").len(), whole.elements("DeleteMarker").len()), (5, 2));
        assert!(peer.get("?list-type=2&delimiter=/").elements("CommonPrefixes").is_empty());
        for (query, expected) in [
            ("", vec![&a3, &a2, &a1, "null", &b2, &b1, &c1]),
            ("prefix=b", vec![&b2, &b1]),
            ("delimiter=/", vec![&a3, &a2, &a1, "null", &c1]),
        ] {
            for size in 1..5 {
                let (mut ids, mut folders, mut next) = (Vec::new(), 0, Some(String::new()));
                while let Some(markers) = next {
                    let page = peer.get(&format!("?versions&{query}&max-keys={size}&{markers}")).ok();
                    ids.extend(page.elements("VersionId"));
                    folders += page.elements("CommonPrefixes").len();
                    assert!(ids.len() + folders < 20, "the listing does not end");
                    next = next_page(&page);
                }
                assert_eq!(ids, expected);
                assert_eq!(folders, usize::from(query == "delimiter=/"));
            }
        }
    });
}

#[test]
fn a_bucket_is_emptied_page_by_page() {
    on_both_drivers(|server, peer| {
        peer.put("a", "null");
        set_versioning(peer, "Enabled").ok();
        for key in ["a", "a", "a", "b", "b"] {
            write(peer, key, "body");
        }
        let target = |key: &str, id: &str| format!("<Object><Key>{key}</Key><VersionId>{id}</VersionId></Object>");
        let mixed = peer.delete_objects(&format!("<Delete><Object><Key>b</Key></Object>{}</Delete>", target("a", "?")));
        assert_eq!([mixed.elements("DeleteMarker"), mixed.elements("Code")].concat(), ["true", "InvalidArgument"]);

        let mut next = Some(String::new());
        while let Some(markers) = next {
            let page = peer.get(&format!("?versions&max-keys=2&{markers}")).ok();
            let (keys, ids) = (page.elements("Key"), page.elements("VersionId"));
            let targets: String = keys.iter().zip(&ids).map(|(key, id)| target(key, id)).collect();
            assert_eq!(peer.delete_objects(&format!("<Delete>{targets}</Delete>")).elements("VersionId"), ids);
            next = next_page(&page);
        }
        wait_until(|| server.stored_bytes() == 0);
    });
}
