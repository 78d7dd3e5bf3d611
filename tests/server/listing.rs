//! Buckets, and the listing of their keys.

use crate::harness::{Peer, on_both_drivers};

/// Follows the tokens, and returns each page's keys and then its common prefixes.
fn pages(peer: &mut Peer, query: &str) -> Vec<String> {
    let (mut pages, mut token) = (Vec::new(), String::new());
    loop {
        let page = peer.ask(&format!("GET /test?list-type=2&{query}{token}"), &[]).ok();
        let prefixes = page.elements("CommonPrefixes").concat().replace("<Prefix>", "").replace("</Prefix>", " ");
        pages.push(format!("{} {prefixes}", page.elements("Key").join(" ")).trim().to_owned());
        let next = page.elements("NextContinuationToken").pop();
        assert_eq!(page.elements("IsTruncated"), [next.is_some().to_string()]);
        assert!(pages.len() < 20, "the listing does not end");
        let Some(next) = next else { return pages };
        token = format!("&continuation-token={}", next.replace('+', "%2B"));
    }
}

#[test]
fn prefixes_delimiters_and_markers_select_keys() {
    on_both_drivers(|_, peer| {
        assert_eq!(pages(peer, ""), [""]);
        for key in ["a", "b/", "b/1", "b/2/x", "b/2/y", "b/%F4%8F%BF%BFz", "b0", "c--d"] {
            peer.put(key, "");
        }
        assert_eq!(pages(peer, "delimiter=/"), ["a b0 c--d b/"]);
        assert_eq!(pages(peer, "delimiter=/&max-keys=1"), ["a", "b/", "b0", "c--d"]);
        assert_eq!(pages(peer, "delimiter=/&prefix=b/&max-keys=3"), ["b/ b/1 b/2/", "b/\u{10ffff}z"]);
        assert_eq!(pages(peer, "delimiter=--&prefix=c"), ["c--"]);
        assert_eq!(pages(peer, "prefix=b/2&max-keys=2"), ["b/2/x b/2/y"]);
        assert_eq!(pages(peer, "prefix=b/2&start-after=a&max-keys=1"), ["b/2/x", "b/2/y"]);
        assert_eq!(pages(peer, "prefix=b0&start-after=b0"), [""]);
        assert_eq!(pages(peer, "delimiter=/&start-after=b/1"), ["b0 c--d"]);
        assert_eq!(pages(peer, "max-keys=0"), [""]);
        for bad in ["max-keys=-1", "continuation-token=!", "encoding-type=hex"] {
            assert_eq!(peer.ask(&format!("GET /test?list-type=2&{bad}"), &[]).error(), "400 InvalidArgument");
        }
    });
}

#[test]
fn a_page_holds_at_most_a_thousand_keys() {
    on_both_drivers(|_, peer| {
        (0..1001).for_each(|number| drop(peer.put(&format!("{number:04}"), "")));
        let pages = pages(peer, "max-keys=5000");
        assert_eq!((pages[0].split(' ').count(), &pages[1..]), (1000, &["1000".to_owned()][..]));
    });
}

#[test]
fn listed_keys_are_escaped_or_encoded() {
    on_both_drivers(|_, peer| {
        peer.put("%20%3C%26%2B%0D/%C3%A9%20", "body");
        let plain = peer.ask("GET /test?list-type=2", &[]);
        assert_eq!(plain.elements("Key"), [" &lt;&amp;+&#13;/é "]);
        assert_eq!((plain.elements("Size"), plain.elements("EncodingType")), (vec!["4".to_owned()], vec![]));
        let encoded = peer.ask("GET /test?list-type=2&encoding-type=url", &[]);
        assert_eq!(encoded.elements("Key"), ["+%3C%26%2B%0D/%C3%A9+"]);
        assert_eq!(encoded.elements("EncodingType"), ["url"]);
    });
}

#[test]
fn buckets_are_created_once_and_keep_their_own_keys() {
    on_both_drivers(|_, peer| {
        assert_eq!(peer.ask("HEAD /my.bucket", &[]).status, 404);
        peer.ask("PUT /my.bucket", &[]).ok();
        peer.send("PUT /my.bucket/key", &[], "body").ok();
        assert_eq!(peer.ask("PUT /my.bucket/", &[]).error(), "409 BucketAlreadyOwnedByYou");
        assert_eq!(peer.ask("HEAD /my.bucket", &[]).status, 200);
        assert_eq!((peer.ask("GET /my.bucket/key", &[]).status, peer.get("key").status), (200, 404));
        for name in ["ab", "Upper", "-dash", "line%0Abreak", "/"] {
            assert_eq!(peer.ask(&format!("PUT /{name}"), &[]).error(), "400 InvalidBucketName");
        }
        assert_eq!(peer.ask("GET /", &[]).elements("Name"), ["my.bucket", "test"]);
        (2..1000).for_each(|number| drop(peer.ask(&format!("PUT /bucket-{number}"), &[]).ok()));
        assert_eq!(peer.ask("PUT /one-more", &[]).error(), "400 TooManyBuckets");
    });
}

#[test]
fn version_1_goes_on_from_a_marker() {
    on_both_drivers(|_, peer| {
        for key in ["a", "b%20/1", "b%20/2", "c"] {
            peer.put(key, "");
        }
        let mut list = |query: &str| {
            let page = peer.ask(&format!("GET /test?max-keys=2&encoding-type=url&{query}"), &[]).ok();
            ["Key", "NextMarker", "IsTruncated"].map(|name| page.elements(name).join(" "))
        };
        assert_eq!(list(""), ["a b+/1", "", "true"]);
        assert_eq!(list("marker=b+/1"), ["b+/2 c", "", "false"]);
        assert_eq!(list("delimiter=/"), ["a", "b+/", "true"]);
        assert_eq!(list("delimiter=/&marker=b+/"), ["c", "", "false"]);
    });
}

#[test]
fn buckets_are_listed_in_pages_and_deleted_when_empty() {
    on_both_drivers(|server, peer| {
        for name in ["one", "two"] {
            peer.ask(&format!("PUT /{name}"), &[]).ok();
        }
        let mut list = |query: &str| {
            let page = peer.ask(&format!("GET /?{query}"), &[]).ok();
            ["Name", "ContinuationToken"].map(|name| page.elements(name).join(" "))
        };
        assert_eq!(list("prefix=t&max-buckets=1"), ["test", "test"]);
        assert_eq!(list("prefix=t&max-buckets=1&continuation-token=test"), ["two", ""]);

        peer.put("key", "");
        peer.create_upload("key", &[]);
        assert_eq!(peer.ask("DELETE /test", &[]).error(), "409 BucketNotEmpty");
        peer.ask("DELETE /test/key", &[]).ok();
        assert_eq!((peer.ask("DELETE /test", &[]).status, server.stored_bytes()), (204, 0));
        assert_eq!(peer.ask("DELETE /test", &[]).error(), "404 NoSuchBucket");
        assert_eq!(peer.ask("GET /", &[]).elements("Name"), ["one", "two"]);
    });
}
