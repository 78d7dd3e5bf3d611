//! Multipart uploads.

use crate::harness::{Answer, Peer, content_md5, crc64, on_both_drivers, random_bytes, wait_until};
use md5::{Digest, Md5};

const PART_BYTES: usize = 5 << 20;

pub fn upload_part(peer: &mut Peer, upload: &str, number: u32, body: &[u8]) -> String {
    let answer = peer.send(&format!("PUT {upload}&partNumber={number}"), &[], body).ok();
    listed(number, answer.header("etag").unwrap(), &crc64(body))
}

fn listed(number: u32, etag: &str, checksum: &str) -> String {
    let checksum = format!("<ChecksumCRC64NVME>{checksum}</ChecksumCRC64NVME>");
    format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag>{checksum}</Part>")
}

pub fn complete(peer: &mut Peer, upload: &str, headers: &[&str], parts: &[&str]) -> Answer {
    let document = format!("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", parts.concat());
    peer.send(&format!("POST {upload}"), headers, document)
}

#[test]
fn parts_join_in_the_order_of_their_numbers() {
    let body = random_bytes(2 * PART_BYTES + 7);
    on_both_drivers(|server, peer| {
        let upload = peer.create_upload("key", &["x-amz-meta-kind: joined"]);
        upload_part(peer, &upload, 1, b"replaced below");
        upload_part(peer, &upload, 2, b"never listed");
        let last = upload_part(peer, &upload, 10_000, &body[2 * PART_BYTES..]);
        let middle = upload_part(peer, &upload, 5, &body[PART_BYTES..2 * PART_BYTES]);
        let first = upload_part(peer, &upload, 1, &body[..PART_BYTES]);
        assert_eq!((server.open_uploads(), peer.get("key").status), (1, 404));

        let checksum = format!("x-amz-checksum-crc64nvme: {}", crc64(&body));
        let completed = complete(peer, &upload, &[&checksum], &[&first, &middle, &last]).ok();
        assert_eq!((completed.elements("ChecksumCRC64NVME"), server.open_uploads()), (vec![crc64(&body)], 0));
        let whole = peer.get("key");
        assert!(whole.body == body);
        assert_eq!(whole.header("x-amz-meta-kind"), Some("joined"));
        for (first, last) in [(PART_BYTES - 1, PART_BYTES), (PART_BYTES, 2 * PART_BYTES - 1), (3, 2 * PART_BYTES + 2)] {
            assert!(peer.ask("GET /test/key", &[&format!("range: bytes={first}-{last}")]).body == body[first..=last]);
        }
        assert_eq!(complete(peer, &upload, &[], &[&first]).error(), "404 NoSuchUpload");
    });
}

#[test]
fn a_refused_completion_leaves_the_upload_open() {
    on_both_drivers(|server, peer| {
        let etag = peer.put("key", "old");
        let upload = peer.create_upload("key", &[]);
        let (one, two) = (upload_part(peer, &upload, 1, b"one"), upload_part(peer, &upload, 2, b"two"));
        let wrong_checksum = one.replace(&crc64(b"one"), &crc64(b"other"));
        for (header, parts, error) in [
            (None, &[][..], "400 MalformedXML"),
            (None, &[&*two, &*one], "400 InvalidPartOrder"),
            (None, &[&one, &one], "400 InvalidPartOrder"),
            (None, &[&one, &two], "400 EntityTooSmall"),
            (None, &[&listed(3, &etag, "")], "400 InvalidPart"),
            (None, &[&listed(1, &etag, &crc64(b"one"))], "400 InvalidPart"),
            (None, &[&wrong_checksum], "400 InvalidPart"),
            (Some("x-amz-checksum-crc64nvme: AAAAAAAAAAA="), &[&one], "400 BadDigest"),
            (Some("x-amz-mp-object-size: 4"), &[&one], "400 InvalidRequest"),
            (Some("if-none-match: *"), &[&one], "412 PreconditionFailed"),
        ] {
            assert_eq!(complete(peer, &upload, header.as_slice(), parts).error(), error);
            assert_eq!((server.open_uploads(), &*peer.get("key").text()), (1, "old"));
        }
        complete(peer, &upload, &[&format!("if-match: {etag}")], &[&two]).ok();
        assert_eq!(peer.get("key").text(), "two");
    });
}

#[test]
fn an_abort_frees_the_parts() {
    on_both_drivers(|server, peer| {
        let upload = peer.create_upload("key", &[]);
        upload_part(peer, &upload, 1, &random_bytes(100_000));
        for number in ["0", "10001", "x"] {
            assert_eq!(peer.ask(&format!("PUT {upload}&partNumber={number}"), &[]).error(), "400 InvalidArgument");
        }
        assert_eq!(peer.ask(&format!("DELETE {}", upload.replace("key", "other")), &[]).error(), "404 NoSuchUpload");
        assert!(server.stored_bytes() > 100_000);
        assert_eq!(peer.ask(&format!("DELETE {upload}"), &[]).status, 204);
        assert_eq!(peer.send(&format!("PUT {upload}&partNumber=1"), &[], "late").error(), "404 NoSuchUpload");
        wait_until(|| (server.open_uploads(), server.stored_bytes()) == (0, 0));
    });
}

#[test]
fn a_part_is_copied_from_a_range() {
    on_both_drivers(|_, peer| {
        peer.put("source", "0123456789");
        let upload = peer.create_upload("key", &[]);
        let mut copy = |range: &str| {
            let range = format!("x-amz-copy-source-range: bytes={range}");
            peer.ask(&format!("PUT {upload}&partNumber=1"), &["x-amz-copy-source: test/source", &range])
        };
        ["5-10", "5-", "-5", "5-4"].iter().for_each(|range| assert_eq!(copy(range).error(), "400 InvalidArgument"));
        let etag = copy("5-9").ok().elements("ETag").concat();
        peer.ask("DELETE /test/source", &[]).ok();
        complete(peer, &upload, &[], &[&listed(1, &etag, &crc64(b"56789"))]).ok();
        assert_eq!(peer.get("key").text(), "56789");
    });
}

#[test]
fn open_uploads_are_listed_by_key_and_age() {
    on_both_drivers(|_, peer| {
        let ids =
            ["b/2", "a", "b/1", "b/1"].map(|key| peer.create_upload(key, &[]).split_once('=').unwrap().1.to_owned());
        let mut list = |query: &str| peer.ask(&format!("GET /test?uploads&{query}"), &[]).ok();
        assert_eq!(list("").elements("Key"), ["a", "b/1", "b/1", "b/2"]);
        assert_eq!(list("key-marker=b/1").elements("Key"), ["b/2"]);
        let first = list("prefix=b/1&max-uploads=1");
        assert_eq!([first.elements("NextUploadIdMarker"), first.elements("IsTruncated")].concat(), [&ids[2], "true"]);
        let second = list(&format!("prefix=b/1&key-marker=b/1&upload-id-marker={}", ids[2]));
        assert_eq!([second.elements("UploadId"), second.elements("IsTruncated")].concat(), [&ids[3], "false"]);
    });
}

#[test]
fn a_repeated_completion_gets_the_same_answer_while_its_object_is_there() {
    on_both_drivers(|_, peer| {
        let upload = peer.create_upload("key", &[]);
        let (part, unused) = (upload_part(peer, &upload, 1, b"one"), upload_part(peer, &upload, 2, b"two"));
        let first = complete(peer, &upload, &["if-none-match: *"], &[&part]).ok();
        assert_eq!(complete(peer, &upload, &["if-none-match: *"], &[&part]).ok().text(), first.text());
        assert_eq!(complete(peer, &upload, &[], &[&unused]).error(), "404 NoSuchUpload");
        assert_eq!(complete(peer, &format!("{upload}0"), &[], &[&part]).error(), "404 NoSuchUpload");
        peer.put("key", "newer");
        assert_eq!(complete(peer, &upload, &[], &[&part]).error(), "404 NoSuchUpload");
        assert_eq!(peer.get("key").text(), "newer");
    });
}

#[test]
fn the_etag_is_s3s_own_if_every_part_came_with_an_md5() {
    let bodies = [random_bytes(PART_BYTES), b"tail".to_vec()];
    let expected = format!("\"{}-2\"", hex::encode(Md5::digest(bodies.each_ref().map(Md5::digest).concat())));
    on_both_drivers(|_, peer| {
        for parts_with_md5 in [2, 1] {
            let upload = peer.create_upload("key", &[]);
            let [one, two] = [1, 2].map(|number| {
                let body = &bodies[number as usize - 1];
                let md5 = Some(content_md5(body)).filter(|_| number <= parts_with_md5);
                let answer = peer.send(&format!("PUT {upload}&partNumber={number}"), md5.as_deref().as_slice(), body);
                listed(number, answer.ok().header("etag").unwrap(), &crc64(body))
            });
            complete(peer, &upload, &[], &[&one, &two]).ok();
            let etag = peer.ask("HEAD /test/key", &[]).header("etag").unwrap().to_owned();
            assert!(if parts_with_md5 == 2 { etag == expected } else { etag.find('-') == Some(17) }, "{etag}");
        }
    });
}

#[test]
fn parts_are_listed_in_pages() {
    on_both_drivers(|_, peer| {
        let upload = peer.create_upload("key", &[]);
        for number in [7, 2, 3] {
            upload_part(peer, &upload, number, b"part");
        }
        let mut list = |query: &str| {
            let page = peer.ask(&format!("GET {upload}&max-parts=2{query}"), &[]).ok();
            ["PartNumber", "NextPartNumberMarker", "IsTruncated"].map(|name| page.elements(name).join(" "))
        };
        assert_eq!(list(""), ["2 3", "3", "true"]);
        assert_eq!(list("&part-number-marker=3"), ["7", "7", "false"]);
    });
}
