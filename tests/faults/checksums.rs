//! Checksums on downloads, combined across parts, and on uploads.

use crate::prelude::*;
use crc_fast::CrcAlgorithm;
use objring::ChecksumAlgorithm;

on_both_drivers!(
    each_crc_is_verified_across_parts,
    a_flipped_byte_fails_each_crc,
    a_body_that_starts_over_is_summed_anew,
    composite_and_unknown_checksums_leave_a_download_unverified,
    a_partial_read_is_unverified,
    the_checksum_of_one_part_is_not_taken_for_the_objects,
    bytes_damaged_on_the_way_up_are_sent_again,
    an_upload_fails_if_the_server_reports_another_checksum,
);

const CRCS: [(ChecksumAlgorithm, CrcAlgorithm, &str); 3] = [
    (ChecksumAlgorithm::Crc64Nvme, CrcAlgorithm::Crc64Nvme, "x-amz-checksum-crc64nvme"),
    (ChecksumAlgorithm::Crc32c, CrcAlgorithm::Crc32Iscsi, "x-amz-checksum-crc32c"),
    (ChecksumAlgorithm::Crc32, CrcAlgorithm::Crc32IsoHdlc, "x-amz-checksum-crc32"),
];

/// Gives `headers` in place of its own checksum, on replies that are not ranged.
fn offering(driver: Driver, headers: Vec<(&'static str, String)>, flipped: Option<u64>) -> Bucket {
    Bucket::scripted(driver, move |turn| {
        let mut response = turn.answer()?.without_checksum();
        if response.status == 200 {
            response = headers.iter().fold(response, |response, (name, value)| response.with(name, value));
        }
        if let (Some(at), Content::Generated { range, .. }) = (flipped, response.body.clone())
            && range.contains(&at)
        {
            response = response.flip_byte(at - range.start);
        }
        response.send(turn.peer)
    })
}

async fn each_crc_is_verified_across_parts(driver: Driver) {
    for ((algorithm, crc, header), len) in CRCS.into_iter().flat_map(|crc| [0, SMALL, LARGE].map(|len| (crc, len))) {
        let bucket = offering(driver, vec![(header, checksum(crc, &object(1, len)))], None).holding(len);
        let client = bucket.client();
        for destination in if len == LARGE { &ALL[..] } else { &WHOLE } {
            let report = destination.whole(client.get(OBJECT), len).await.gives(&object(1, len));
            assert_eq!(report.verified(), Some(algorithm), "{destination:?}, {len} bytes");
        }
    }
}

async fn a_flipped_byte_fails_each_crc(driver: Driver) {
    for (_, crc, header) in CRCS {
        for (len, at) in [(SMALL, 1), (LARGE, 0), (LARGE, 2 * PART), (LARGE, LARGE - 1)] {
            let bucket = offering(driver, vec![(header, checksum(crc, &object(1, len)))], Some(at as u64)).holding(len);
            let client = bucket.client();
            for destination in if len == LARGE { &ALL[..] } else { &WHOLE } {
                let outcome = destination.whole(client.get(OBJECT), len).await;
                assert!(outcome.bytes.len() < len, "the last bytes came before the verdict");
                outcome.fails(ErrorKind::ChecksumMismatch);
            }
        }
    }
}

async fn a_body_that_starts_over_is_summed_anew(driver: Driver) {
    for (destination, damaged_try) in WHOLE.into_iter().flat_map(|each| [(each, 0), (each, 1)]) {
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = turn.answer()?.without("etag");
            let response = if turn.nth == damaged_try { response.flip_byte(7) } else { response };
            response.send_only(turn.peer, if turn.nth == 0 { 1000 } else { response.body.len() })?;
            turn.peer.close()
        });
        let bucket = bucket.holding(SMALL);
        let outcome = destination.whole(bucket.client().get(OBJECT), SMALL).await;
        if damaged_try == 0 {
            assert!(outcome.gives(&object(1, SMALL)).verified().is_some());
        } else {
            outcome.fails(ErrorKind::ChecksumMismatch);
        }
    }
}

async fn composite_and_unknown_checksums_leave_a_download_unverified(driver: Driver) {
    let offers: [&[(&str, &str)]; 6] = [
        &[("x-amz-checksum-crc32", "AAAAAA==-3")],
        &[("x-amz-checksum-crc32c", "AAAAAA=="), ("x-amz-checksum-type", "COMPOSITE")],
        &[("x-amz-checksum-crc64nvme", "AAAAAAAAAAA=-2")],
        &[("x-amz-checksum-crc64nvme", "not base64")],
        &[("x-amz-checksum-sha256", "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=")],
        &[("x-amz-checksum-xxhash3", "AAAAAAAAAAA=")],
    ];
    for offer in offers {
        let headers = offer.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        let bucket = offering(driver, headers, None).holding(LARGE);
        let client = bucket.client();
        for destination in ALL {
            assert_eq!(destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE)).verified(), None);
        }
    }
}

async fn a_partial_read_is_unverified(driver: Driver) {
    let whole = checksum(CrcAlgorithm::Crc64Nvme, &object(1, LARGE));
    let bucket = Bucket::scripted(driver, move |turn| turn.answer()?.with(CRCS[0].2, &whole).send(turn.peer));
    let bucket = bucket.holding(LARGE);
    let client = bucket.client();
    for (destination, span) in ALL.into_iter().flat_map(|each| [(each, 0..100), (each, 1..LARGE as u64)]) {
        assert_eq!(
            destination.range(client.get(OBJECT), span.clone()).await.gives(&generate(1, span)).verified(),
            None
        );
    }
}

async fn the_checksum_of_one_part_is_not_taken_for_the_objects(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        let of_body = checksum(CrcAlgorithm::Crc64Nvme, &response.body.bytes());
        response.with(CRCS[0].2, of_body).send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    for destination in ALL {
        let report = destination.range(bucket.client().get(OBJECT), 0..LARGE as u64).await.gives(&object(1, LARGE));
        assert_eq!(report.verified(), Some(ChecksumAlgorithm::Crc64Nvme));
    }
}

async fn bytes_damaged_on_the_way_up_are_sent_again(driver: Driver) {
    for len in [SMALL, MULTIPART] {
        let bucket = Bucket::scripted(driver, |turn| match turn.call {
            Call::Put | Call::Part if turn.nth == 0 => turn.refuse(400, "BadDigest"),
            _ => turn.serve(),
        });
        let written = bucket.client().put(OBJECT, object(1, len)).await.unwrap();
        assert_eq!((written.report().retries(), written.report().verified()), (1, Some(ChecksumAlgorithm::Crc64Nvme)));
        assert_same(&bucket.bytes(KEY), &object(1, len));
    }
}

async fn an_upload_fails_if_the_server_reports_another_checksum(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.with(CRCS[0].2, "AAAAAAAAAAA=").send(turn.peer));
    for len in [SMALL, MULTIPART] {
        failure(bucket.client().put(OBJECT, object(1, len)).await, ErrorKind::ChecksumMismatch);
    }
    assert_eq!((bucket.count(Call::Complete), bucket.open_uploads()), (0, 0));
}
