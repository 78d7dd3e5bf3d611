//! Part sizes, checksums, and the headers of an upload's requests.

use super::{at, reply};
use crate::ErrorKind;
use crate::protocol::s3::Request;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm};
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::multipart::{self, PART_MAX_BYTES, PART_MIN_BYTES, Upload, part_size};
use crate::protocol::s3::payload::Payload;
use crate::protocol::s3::put::{Integrity, Stored};
use bytes::Bytes;

const MIB: u64 = 1 << 20;
const LARGEST_OBJECT_BYTES: u64 = 10_000 * PART_MAX_BYTES;

#[test]
fn parts_grow_only_as_far_as_the_object_needs() {
    for (preferred, len, expected) in [
        (8 * MIB, None, 8 * MIB),
        (1, Some(0), PART_MIN_BYTES),
        (u64::MAX, Some(1), PART_MAX_BYTES),
        (8 * MIB, Some(80_000 * MIB), 8 * MIB),
        (8 * MIB, Some(80_000 * MIB + 1), 9 * MIB),
        (8 * MIB, Some(LARGEST_OBJECT_BYTES), PART_MAX_BYTES),
    ] {
        assert_eq!(part_size(preferred, len).unwrap(), expected);
    }
    for len in [LARGEST_OBJECT_BYTES + 1, u64::MAX] {
        assert_eq!(part_size(8 * MIB, Some(len)).unwrap_err().kind(), ErrorKind::LimitExceeded);
    }
}

#[test]
fn every_legal_object_fits_in_legal_parts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100_000 {
        let len = random.u64(..=LARGEST_OBJECT_BYTES) >> random.u32(..20);
        let size = part_size(random.u64(..64 * MIB), Some(len)).unwrap();
        assert!((PART_MIN_BYTES..=PART_MAX_BYTES).contains(&size) && len.div_ceil(size) <= 10_000, "{len} bytes");
    }
}

#[test]
fn checksums_have_their_standard_check_values() {
    for (algorithm, value, text) in [
        (ChecksumAlgorithm::Crc64Nvme, 0xae8b_1486_0a79_9888, "rosUhgp5mIg="),
        (ChecksumAlgorithm::Crc32c, 0xe306_9283, "4waSgw=="),
        (ChecksumAlgorithm::Crc32, 0xcbf4_3926, "y/Q5Jg=="),
    ] {
        let checksum = Checksum::of(algorithm, [&b"1234"[..], b"", b"56789"]);
        assert_eq!((checksum.value(), &*checksum.to_string()), (value, text));
        assert_eq!(Checksum::parse(algorithm, text), Some(checksum));
    }
}

#[test]
fn the_checksums_of_parts_combine_to_that_of_the_whole() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut bytes = vec![0; 100_000];
    random.fill(&mut bytes);
    for algorithm in ChecksumAlgorithm::ALL {
        for cuts in [&[0, 0, 1, 100_000, 100_000][..], &[0, 4096, 4096, 65_537, 99_999, 100_000]] {
            let mut total = None;
            for part in cuts.windows(2).map(|ends| &bytes[ends[0]..ends[1]]) {
                Checksum::append(&mut total, Checksum::of(algorithm, [part]), part.len() as u64);
            }
            assert_eq!(total, Some(Checksum::of(algorithm, [&bytes[..]])), "{algorithm} at {cuts:?}");
        }
    }
}

#[test]
fn parts_of_any_length_combine_as_the_library_combines_them() {
    use crc_fast::CrcAlgorithm::{Crc32Iscsi, Crc32IsoHdlc, Crc64Nvme};
    let mut random = fastrand::Rng::with_seed(3);
    for (algorithm, reference) in ChecksumAlgorithm::ALL.into_iter().zip([Crc64Nvme, Crc32Iscsi, Crc32IsoHdlc]) {
        for shift in 0..64 {
            let [first, second] = [(); 2].map(|()| Checksum::of(algorithm, [&random.u64(..).to_le_bytes()[..]]));
            let (mut total, len) = (Some(first), (random.u64(..) | 1 << 63) >> shift);
            Checksum::append(&mut total, second, len);
            let expected = crc_fast::checksum_combine(reference, first.value(), second.value(), len);
            assert_eq!(total.unwrap().value(), expected, "{algorithm} after {len} bytes");
        }
    }
}

#[test]
fn a_checksum_that_the_server_reports_must_be_the_one_sent() {
    let sent = Some(Checksum::of(ChecksumAlgorithm::Crc64Nvme, [&b"123456789"[..]]));
    let confirmed = |header| Stored::from_fields(&reply(200, &[header]).fields, sent).map(|stored| stored.confirmed);
    assert_eq!(confirmed("x-amz-checksum-crc64nvme: rosUhgp5mIg=").unwrap(), sent);
    assert_eq!(confirmed("etag: only").unwrap(), None);
    assert_eq!(confirmed("x-amz-checksum-crc64nvme: AAAAAAAAAAA=").unwrap_err().kind(), ErrorKind::ChecksumMismatch);
}

#[test]
fn each_request_of_an_upload_takes_the_headers_that_belong_on_it() {
    const GIVEN: [&str; 4] =
        ["content-type", "x-amz-meta-a", "if-none-match", "x-amz-server-side-encryption-customer-key"];
    let mut headers = Headers::default();
    GIVEN.into_iter().for_each(|name| headers.set(name, "value"));
    let integrity = Integrity { checksum: true, signed_payload: false };
    let upload = Upload { location: at("key"), id: "id".into(), headers, integrity };
    let has = |request: &Request| GIVEN.map(|name| request.headers.get(name).is_some());

    assert_eq!(
        has(&multipart::create(&upload.location, &upload.headers, integrity).unwrap()),
        [true, true, false, true]
    );
    let parts = [(1, "1234"), (2, "56789")].map(|(number, body)| {
        let (request, checksum) = upload.part(number, body.into());
        assert_eq!(has(&request), [false, false, false, true]);
        multipart::parse_part(&reply(200, &["etag: \"e\""]).fields, number, body.len() as u64, checksum).unwrap()
    });
    let (complete, _) = upload.complete(&parts);
    assert_eq!(has(&complete), [false, false, true, true]);
    assert_eq!(complete.headers.get("x-amz-checksum-crc64nvme"), Some("rosUhgp5mIg="));
    assert_eq!(has(&upload.abort()), [false; 4]);
}

#[test]
fn a_callers_header_cannot_become_another() {
    let mut headers = Headers::default();
    for (name, value) in
        [("a", "1\r\nb: 2"), ("a: 1\r\nb", "2"), ("", "1"), ("a", "é"), ("Host", "h"), ("content-length", "1")]
    {
        assert_eq!(headers.set_checked(name, value).unwrap_err().kind(), ErrorKind::InvalidInput, "{name}");
    }
    headers.set_checked("X-Amz-Meta-A", "first").unwrap();
    headers.set_checked("x-amz-meta-a", " second ").unwrap();
    assert_eq!(Vec::from_iter(headers.iter()), [("x-amz-meta-a", "second")]);
    assert_eq!(headers.set_checked("b", &"v".repeat(8 << 10)).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

#[test]
fn a_payload_splits_anywhere_without_losing_a_byte() {
    let flat = |payload: &Payload| (payload.len() as usize, payload.slices().collect::<Vec<_>>().concat());
    for len in 0..=7 {
        let mut back = Payload::from_iter(["ab", "", "cde", "f"].map(Bytes::from));
        let front = back.split_to(len as u64);
        let (before, after) = b"abcdef".split_at(len.min(6));
        assert_eq!([flat(&front), flat(&back)], [before, after].map(|bytes| (bytes.len(), bytes.to_vec())));
    }
}
