//! Content-Range, and the check that a reply holds the bytes that were asked for.

#![no_main]

use objring::fuzzing::http::{ByteRange, ContentRange, Method, ResponseParser};
use objring::fuzzing::s3::get::Extent;

const ASKED: [Option<ByteRange>; 4] =
    [None, Some(ByteRange::Bounded { start: 2, end: 6 }), Some(ByteRange::From(2)), Some(ByteRange::Suffix(4))];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(value) = str::from_utf8(input) else { return };
    let Ok(parsed) = ContentRange::parse(value) else { return };
    let ContentRange { bytes, size } = parsed.clone();
    assert!(bytes.start < bytes.end && bytes.end <= size);

    let numbers = value.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    assert!(numbers.map(|digits| digits.parse::<u64>().unwrap()).eq([bytes.start, bytes.end - 1, size]));
    let canonical = format!("bytes {}-{}/{size}", bytes.start, bytes.end - 1);
    assert_eq!(ContentRange::parse(&canonical).unwrap(), parsed);

    for (status, length) in [(200, 4), (206, 4), (200, size), (206, bytes.end - bytes.start)] {
        let reply = format!("HTTP/1.1 {status} \r\ncontent-range: {canonical}\r\ncontent-length: {length}\r\n\r\n");
        let (head, _) = ResponseParser::new(Method::Get).parse(reply.as_bytes()).unwrap().unwrap();
        for asked in ASKED {
            let Ok(extent) = Extent::of(&head, asked) else { continue };
            let expected = asked.filter(|_| !extent.range_ignored).map_or(0..size, |range| range.within(size));
            assert_eq!((extent.start, extent.end, extent.size), (expected.start, Some(expected.end), Some(size)));
            assert_eq!(expected.end - expected.start, length);
        }
    }
});
