//! The checks on the head of a GET's reply.

use super::{at, reply};
use crate::ErrorKind;
use crate::protocol::http::ByteRange;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::get::{Extent, Identity, ObjectRef};
use crate::protocol::s3::headers::Headers;

const TWO_TO_SIX: Option<ByteRange> = Some(ByteRange::Bounded { start: 2, end: 6 });

#[test]
fn a_reply_holds_what_was_asked_for_or_the_whole_object() {
    let extent = |start, end, size, range_ignored| Extent { start, end: Some(end), size: Some(size), range_ignored };
    for (asked, status, header, expected) in [
        (None, 200, "content-length: 9", extent(0, 9, 9, false)),
        (None, 200, "transfer-encoding: chunked", Extent { start: 0, end: None, size: None, range_ignored: false }),
        (TWO_TO_SIX, 206, "content-range: bytes 2-5/9", extent(2, 6, 9, false)),
        (TWO_TO_SIX, 206, "content-range: bytes 2-3/4", extent(2, 4, 4, false)),
        (TWO_TO_SIX, 200, "content-range: bytes 2-5/9", extent(2, 6, 9, false)),
        (TWO_TO_SIX, 200, "content-range: bytes 0-8/9", extent(0, 9, 9, true)),
        (TWO_TO_SIX, 200, "content-length: 4", extent(0, 4, 4, true)),
        (Some(ByteRange::Suffix(4)), 206, "content-range: bytes 5-8/9", extent(5, 9, 9, false)),
    ] {
        assert_eq!(Extent::of(&reply(status, &[header]), asked).unwrap(), expected, "{status} {header}");
    }
}

#[test]
fn a_reply_with_other_bytes_is_refused() {
    for (asked, status, header) in [
        (TWO_TO_SIX, 206, "content-length: 4"),
        (TWO_TO_SIX, 206, "content-range: bytes 3-6/9"),
        (TWO_TO_SIX, 206, "content-range: bytes 2-4/9"),
        (TWO_TO_SIX, 206, "content-range: bytes 0-8/9"),
        (TWO_TO_SIX, 206, "content-range: bytes 2-5/9\r\ncontent-length: 5"),
        (None, 200, "content-range: bytes 0-3/9"),
        (None, 204, "content-length: 0"),
    ] {
        assert_eq!(Extent::of(&reply(status, &[header]), asked).expect_err(header).kind(), ErrorKind::Protocol);
    }
}

#[test]
fn later_replies_are_pinned_to_the_first() {
    let mut source = ObjectRef { location: at("key"), version: None, headers: Headers::default() };
    source.headers.set("if-none-match", "\"old\"");
    let identity = |etag| Identity::of(&source.info_from_head(reply(200, &[etag, "content-length: 9"])).unwrap());
    assert_eq!(identity("etag: W/\"a\"").etag, None);

    let first = identity("etag: \"a\"");
    assert_eq!(Vec::from_iter(source.pinned(&first).headers.iter()), [("if-match", "\"a\"")]);
    first.check(&reply(206, &["etag: a"]), Some(9)).unwrap();
    for (header, size) in [("etag: \"b\"", 9), ("server: without an ETag", 9), ("etag: \"a\"", 10)] {
        assert_eq!(first.check(&reply(206, &[header]), Some(size)).unwrap_err().kind(), ErrorKind::ObjectChanged);
    }
    let ignored = source.pinned(&first).check_condition(&reply(200, &["etag: \"b\""]));
    assert_eq!(ignored.unwrap_err().kind(), ErrorKind::PreconditionFailed);
}

#[test]
fn only_a_checksum_of_the_whole_objects_bytes_is_used() {
    const CRC32: &str = "x-amz-checksum-crc32: AAAAAQ==";
    for (headers, expected) in [
        (&[CRC32, "etag: \"e\""][..], Some(ChecksumAlgorithm::Crc32)),
        (&[CRC32, "etag: \"e-2\""], None),
        (&[CRC32, "etag: \"e-2\"", "x-amz-checksum-type: FULL_OBJECT"], Some(ChecksumAlgorithm::Crc32)),
        (&[CRC32, "x-amz-checksum-type: COMPOSITE"], None),
        (&["x-amz-checksum-crc32c: AAAAAQ==-2"], None),
        (&["x-amz-checksum-crc64nvme: AAAAAQ=="], None),
        (&["x-amz-checksum-crc64nvme: AAAAAAAAAAE=", "etag: \"e-2\""], Some(ChecksumAlgorithm::Crc64Nvme)),
    ] {
        let found = Checksum::from_reply(&reply(200, headers).fields);
        assert_eq!(found.map(|it| (it.algorithm(), it.value())), expected.map(|it| (it, 1)), "{headers:?}");
    }
}
