//! Calls on single objects.

use crate::harness::{crc64, on_both_drivers, random_bytes};

const LONG_AGO: &str = "Mon, 01 Jan 2001 00:00:00 GMT";

#[test]
fn bodies_of_every_size_come_back() {
    on_both_drivers(|_, peer| {
        for len in [0, 1, 1900, 2048, 4096, 16 << 10, (3 << 20) + 1] {
            let body = random_bytes(len);
            let etag = peer.put("key", &body);
            let answer = peer.get("key").ok();
            assert!(answer.body == body, "{len} bytes");
            assert_eq!(answer.header("etag"), Some(&*etag));
            assert_eq!(peer.ask("HEAD /test/key", &[]).header("content-length"), Some(&*len.to_string()));
        }
    });
}

#[test]
fn keys_are_decoded_once_and_never_normalised() {
    on_both_drivers(|_, peer| {
        let keys = ["a/b", "a//b", "/a/b", "a/./b", "a/b/", "a%20b", "a%2520b", "a%2Bb", "%C3%A9", "e%CC%81", "%0A"];
        keys.iter().for_each(|key| drop(peer.put(key, key)));
        keys.iter().for_each(|key| assert_eq!(peer.get(key).text(), *key));
        assert_eq!(peer.get("a+b").text(), "a%20b");
        assert_eq!(peer.get("%FF").error(), "400 InvalidURI");
        assert_eq!(peer.get(&"k".repeat(1024)).error(), "404 NoSuchKey");
        assert_eq!(peer.get(&"k".repeat(1025)).error(), "400 KeyTooLongError");
    });
}

#[test]
fn errors_have_a_code_and_a_request_id() {
    on_both_drivers(|_, peer| {
        let (first, second) = (peer.get("missing"), peer.ask("GET /missing/key", &[]));
        assert_eq!([first.error(), second.error()], ["404 NoSuchKey", "404 NoSuchBucket"]);
        assert_eq!(first.elements("RequestId"), [first.header("x-amz-request-id").unwrap()]);
        assert_ne!(first.elements("RequestId"), second.elements("RequestId"));
        // A body after the reply to HEAD would be taken for the next reply.
        assert_eq!(peer.ask("HEAD /test/missing", &[]).status, 404);
        assert_eq!(peer.ask("DELETE /test/missing", &[]).status, 204);
    });
}

#[test]
fn ranges_follow_s3() {
    on_both_drivers(|_, peer| {
        peer.put("digits", "0123456789");
        for (range, status, content_range, body) in [
            ("2-4", 206, Some("bytes 2-4/10"), "234"),
            ("9-", 206, Some("bytes 9-9/10"), "9"),
            ("-3", 206, Some("bytes 7-9/10"), "789"),
            ("-11", 206, Some("bytes 0-9/10"), "0123456789"),
            ("8-18446744073709551615", 206, Some("bytes 8-9/10"), "89"),
            ("4-2", 200, None, "0123456789"),
            ("0-1,4-5", 200, None, "0123456789"),
        ] {
            let answer = peer.ask("GET /test/digits", &[&format!("range: bytes={range}")]);
            assert_eq!((answer.status, answer.header("content-range"), &*answer.text()), (status, content_range, body));
        }
        peer.put("empty", "");
        for (key, range, size) in [("digits", "10-", 10), ("digits", "-0", 10), ("empty", "0-0", 0)] {
            let answer = peer.ask(&format!("GET /test/{key}"), &[&format!("range: bytes={range}")]);
            assert_eq!(answer.error(), "416 InvalidRange");
            assert_eq!(answer.header("content-range"), Some(&*format!("bytes */{size}")));
        }
    });
}

#[test]
fn reads_honour_conditions() {
    on_both_drivers(|_, peer| {
        let etag = peer.put("key", "body");
        let modified = peer.get("key").header("last-modified").unwrap().to_owned();
        for (conditions, status) in [
            (format!("if-match: \"other\", {etag}"), 200),
            ("if-match: \"other\"".into(), 412),
            (format!("if-none-match: {etag}"), 304),
            ("if-none-match: \"other\"".into(), 200),
            (format!("if-modified-since: {modified}"), 304),
            (format!("if-modified-since: {LONG_AGO}"), 200),
            (format!("if-unmodified-since: {modified}"), 200),
            (format!("if-unmodified-since: {LONG_AGO}"), 412),
            (format!("if-match: {etag}\r\nif-unmodified-since: {LONG_AGO}"), 200),
            (format!("if-none-match: {etag}\r\nif-modified-since: {LONG_AGO}"), 304),
        ] {
            assert_eq!(peer.ask("GET /test/key", &[&conditions]).status, status, "{conditions}");
        }
    });
}

#[test]
fn a_refused_conditional_write_changes_nothing() {
    on_both_drivers(|_, peer| {
        assert_eq!(peer.send("PUT /test/key", &["if-match: \"x\""], "lost").error(), "404 NoSuchKey");
        let first = peer.send("PUT /test/key", &["if-none-match: *"], "first").ok();
        let if_first = format!("if-match: {}", first.header("etag").unwrap());
        assert_eq!(peer.send("PUT /test/key", &["if-none-match: *"], "lost").error(), "412 PreconditionFailed");
        peer.send("PUT /test/key", &[&if_first], "second").ok();
        assert_eq!(peer.send("PUT /test/key", &[&if_first], "lost").status, 412);
        assert_eq!(peer.ask("DELETE /test/key", &[&if_first]).status, 412);
        assert_eq!(peer.get("key").text(), "second");
    });
}

#[test]
fn attributes_are_kept() {
    on_both_drivers(|_, peer| {
        let sent =
            ["Content-Type: a/b", "Cache-Control: no-store", "X-Amz-Meta-Name: A  B", "x-amz-storage-class: GLACIER"];
        peer.send("PUT /test/key", &sent, "body").ok();
        let answer = peer.get("key");
        for (name, value) in sent.map(|line| line.split_once(": ").unwrap()) {
            assert_eq!(answer.header(&name.to_lowercase()), Some(value));
        }
        assert_eq!(peer.ask("PUT /test/key", &["x-amz-storage-class: WARM"]).error(), "400 InvalidStorageClass");
        let large = format!("x-amz-meta-a: {}", "v".repeat(2048));
        assert_eq!(peer.ask("PUT /test/key", &[&large]).error(), "400 MetadataTooLarge");
    });
}

#[test]
fn uploads_are_checked_against_their_checksum() {
    on_both_drivers(|_, peer| {
        for header in [
            "x-amz-checksum-crc64nvme: rosUhgp5mIg=",
            "x-amz-checksum-crc32: y/Q5Jg==",
            "x-amz-checksum-crc32c: 4waSgw==",
            "x-amz-checksum-sha1: 98O8HYCOBHMq32eZZczDTKeuNEE=",
            "x-amz-checksum-sha256: FeKw08M4keuw8e9gnsQZQgwg4yDOlMZfvIwzEkSOsiU=",
            "content-md5: JfnnlDI7RTiF9RgfG2JNCw==",
        ] {
            let answer = peer.send("PUT /test/key", &[header], "123456789").ok();
            let (name, value) = header.split_once(": ").unwrap();
            assert_eq!(answer.header(name), Some(value).filter(|_| name != "content-md5"));
            assert_eq!(peer.send("PUT /test/key", &[header], "123456780").error(), "400 BadDigest");
            assert_eq!(peer.get("key").text(), "123456789");
        }
    });
}

#[test]
fn only_an_unranged_reply_in_checksum_mode_has_a_checksum() {
    on_both_drivers(|_, peer| {
        const MODE: &str = "x-amz-checksum-mode: ENABLED";
        peer.put("key", "body");
        let mut checksum = |line, headers| peer.ask(line, headers).header("x-amz-checksum-crc64nvme").map(String::from);
        assert_eq!(checksum("GET /test/key", &[MODE]), Some(crc64(b"body")));
        assert_eq!(checksum("HEAD /test/key", &[MODE]), Some(crc64(b"body")));
        assert_eq!(checksum("GET /test/key", &[MODE, "range: bytes=0-"]), None);
        assert_eq!(checksum("GET /test/key", &[]), None);
    });
}

#[test]
fn a_copy_keeps_or_replaces_metadata() {
    on_both_drivers(|_, peer| {
        const SOURCE: &str = "x-amz-copy-source: /test/a%20b";
        let etag = peer.send("PUT /test/a%20b", &["x-amz-meta-from: old"], "body").header("etag").unwrap().to_owned();
        for (directive, kept) in [("COPY", "old"), ("REPLACE", "new")] {
            let directive = format!("x-amz-metadata-directive: {directive}");
            peer.ask("PUT /test/copy", &[SOURCE, &directive, "x-amz-meta-from: new"]).ok();
            let copy = peer.get("copy");
            assert_eq!((&*copy.text(), copy.header("x-amz-meta-from")), ("body", Some(kept)));
        }
        for condition in
            ["if-match: \"x\"", &format!("if-none-match: {etag}"), &format!("if-unmodified-since: {LONG_AGO}")]
        {
            assert_eq!(peer.ask("PUT /test/other", &[SOURCE, &format!("x-amz-copy-source-{condition}")]).status, 412);
        }
        assert_eq!(peer.ask("PUT /test/copy", &[SOURCE, "if-none-match: *"]).status, 412);
        assert_eq!(peer.ask("PUT /test/copy", &["x-amz-copy-source: test/other"]).error(), "404 NoSuchKey");
    });
}

#[test]
fn a_bulk_delete_removes_exactly_the_keys_named() {
    on_both_drivers(|_, peer| {
        ["a", "%20a%20", "%20", "b%26%0D"].iter().for_each(|key| drop(peer.put(key, "body")));
        let objects = [" a ", " ", "b&amp;&#13;", "missing"].map(|key| format!("<Object><Key>{key}</Key></Object>"));
        let answer = peer.delete_objects(&format!("<Delete>{}</Delete>", objects.concat())).ok();
        assert_eq!(answer.elements("Key"), [" a ", " ", "b&amp;&#13;", "missing"]);
        assert_eq!(peer.ask("GET /test?list-type=2", &[]).elements("Key"), ["a"]);

        let one = "<Object><Key>a</Key></Object>";
        assert_eq!(peer.delete_objects(&format!("<Delete>{}</Delete>", one.repeat(1001))).error(), "400 MalformedXML");
        assert_eq!(peer.delete_objects(&format!("<Delete>{one}")).error(), "400 MalformedXML");
        assert_eq!(
            peer.send("POST /test?delete", &[], format!("<Delete>{one}</Delete>")).error(),
            "400 InvalidRequest"
        );
        let conditional = "<Delete><Object><Key>a</Key><Size>1</Size></Object></Delete>";
        assert_eq!(peer.delete_objects(conditional).status, 501);
        assert_eq!(peer.get("a").status, 200);
        assert!(peer.delete_objects(&format!("<Delete><Quiet>true</Quiet>{one}</Delete>")).elements("Key").is_empty());
        assert_eq!(peer.get("a").status, 404);
    });
}

#[test]
fn what_is_not_implemented_is_refused_and_changes_nothing() {
    on_both_drivers(|_, peer| {
        peer.put("key", "body");
        for (line, header) in [
            ("GET /test?session", None),
            ("GET /test/key?partNumber=1", None),
            ("PUT /test/key?renameObject", None),
            ("PUT /test/key?acl", None),
            ("PUT /test/key?partNumber=1", None),
            ("PUT /test?tagging", None),
            ("GET /test?policy", None),
            ("DELETE /test?cors", None),
            ("PATCH /test/key", None),
            ("PUT /test/key", Some("content-encoding: gzip, aws-chunked")),
            ("PUT /test/key", Some("x-amz-content-sha256: STREAMING-UNSIGNED-PAYLOAD-TRAILER")),
            ("PUT /test/key", Some("X-Amz-Server-Side-Encryption: AES256")),
            ("PUT /test/key", Some("x-amz-checksum-xxhash3: AAAAAAAAAAA=")),
            ("PUT /test/key", Some("if-none-match: \"etag\"")),
            ("PUT /test/key", Some("x-amz-write-offset-bytes: 4")),
        ] {
            assert_eq!(peer.ask(line, header.as_slice()).error(), "501 NotImplemented", "{line} {header:?}");
        }
        assert_eq!(peer.get("key").text(), "body");
    });
}
