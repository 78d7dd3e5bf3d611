//! Range and Content-Range.

use crate::protocol::http::{ByteRange, ContentRange};

#[test]
fn a_range_is_inclusive_on_the_wire_and_clipped_to_the_object() {
    for (range, wire, within_ten) in [
        (ByteRange::Bounded { start: 0, end: 1 }, "bytes=0-0", 0..1),
        (ByteRange::Bounded { start: 4, end: 1 << 40 }, "bytes=4-1099511627775", 4..10),
        (ByteRange::Bounded { start: 12, end: 14 }, "bytes=12-13", 10..10),
        (ByteRange::From(9), "bytes=9-", 9..10),
        (ByteRange::From(11), "bytes=11-", 10..10),
        (ByteRange::Suffix(3), "bytes=-3", 7..10),
        (ByteRange::Suffix(11), "bytes=-11", 0..10),
    ] {
        assert_eq!((&*range.to_string(), range.within(10), range.within(0)), (wire, within_ten, 0..0));
    }
}

#[test]
fn content_ranges_are_read_with_an_exclusive_end() {
    for (value, bytes, size) in [
        ("bytes 0-0/1", 0..1, 1),
        (" Bytes 02-5/9 ", 2..6, 9),
        ("bytes 4294967296-18446744073709551614/18446744073709551615", 1 << 32..u64::MAX, u64::MAX),
    ] {
        assert_eq!(ContentRange::parse(value).unwrap(), ContentRange { bytes, size });
    }
}

#[test]
fn impossible_or_vague_content_ranges_are_refused() {
    let spans =
        ["5-4/9", "0-9/9", "0-0/0", "*/9", "0-4/*", "0-4", "-4/9", "+0-4/9", "0-4/9,6-7/9", "0-18446744073709551615/1"];
    for value in
        spans.map(|span| format!("bytes {span}")).iter().map(String::as_str).chain(["", "items 0-4/9", "0-4/9"])
    {
        assert_eq!(ContentRange::parse(value).unwrap_err().kind(), crate::ErrorKind::Protocol, "{value}");
    }
}
