//! Real bytes, both ways, with a server that keeps the rules.

use crate::prelude::*;
use futures_util::future::try_join_all;
use objring::{Buffer, ChecksumAlgorithm};

on_the_double!(
    whole_objects_reach_every_destination_verified,
    a_range_lands_at_the_start_of_its_window,
    objects_from_one_byte_go_both_ways,
    a_put_has_no_body_and_signs_its_token_and_checksum,
    a_put_keeps_its_metadata_and_conditions,
    each_part_of_an_upload_carries_a_token,
    files_and_writers_go_by_rdma,
    a_report_counts_the_bytes_of_each_transport,
    a_flipped_byte_in_the_destination_fails_the_checksum,
    an_object_replaced_between_parts_is_not_spliced,
    no_token_is_sent_on_head_or_for_an_empty_object,
    no_token_spans_four_gibibytes,
    one_connection_serves_probes_and_transfers,
);

async fn whole_objects_reach_every_destination_verified(driver: Driver) {
    for len in [SINGLE, LARGE] {
        let bucket = conforming(driver).holding(len);
        let client = client(&bucket);
        for destination in ALL {
            let report = destination.whole(client.get(OBJECT), len).await.gives(&object(1, len));
            assert_by_dc(&report);
            assert!(destination == Destination::Ranges || report.verified() == Some(ChecksumAlgorithm::Crc64Nvme));
        }
        let moved: u64 = transfers(&bucket).iter().map(|request| window(request).unwrap().len).sum();
        assert_eq!(moved, (ALL.len() * len) as u64);
        assert_at_rest(&client).await;
        assert_eq!(seen("regions_exposed"), 0);
    }
    assert_eq!(seen("targets_made"), 2, "one for each client");
}

async fn a_range_lands_at_the_start_of_its_window(driver: Driver) {
    let (bucket, size) = (conforming(driver), 5 << 30);
    bucket.generate(KEY, 1, size);
    let client = client(&bucket);
    for range in [7..2007, 0..70_000, 65_535..200_001, (1 << 32) - 5..(1 << 32) + 70_000] {
        for destination in ALL {
            let outcome = destination.range(client.get(OBJECT), range.clone()).await;
            assert_by_dc(&outcome.gives(&generate(1, range.clone())));
        }
    }
    let tail = client.get(OBJECT).suffix(3000).await.unwrap();
    assert_same(tail.bytes(), &generate(1, size - 3000..size));
    assert_by_dc(tail.report());
}

async fn objects_from_one_byte_go_both_ways(driver: Driver) {
    let bucket = conforming(driver);
    let client = demanding(&bucket);
    for len in [1, 15, 16, 17, 4096, PART, PART + 1, 3 * MIB] {
        bucket.generate(KEY, 1, len as u64);
        assert_by_dc(&write(&client, &bucket, len).await);
        assert_by_dc(&read(&client, len).await);
    }
}

async fn a_put_has_no_body_and_signs_its_token_and_checksum(driver: Driver) {
    let bucket = conforming(driver);
    let report = write(&client(&bucket), &bucket, SINGLE).await;
    assert_eq!((report.verified(), report.copied_bytes()), (Some(ChecksumAlgorithm::Crc64Nvme), 0));
    let [put] = &transfers(&bucket)[..] else { panic!("not one transfer") };
    assert_eq!((put.header("content-length"), put.header("content-md5")), (Some("0"), None));
    assert_eq!(put.header("x-amz-content-sha256"), Some("UNSIGNED-PAYLOAD"));
    assert_eq!(put.header(CHECKSUM).unwrap(), checksum(crc_fast::CrcAlgorithm::Crc64Nvme, &object(2, SINGLE)));
    assert!([TOKEN, CHECKSUM].iter().all(|name| put.header("authorization").unwrap().contains(name)));
}

async fn a_put_keeps_its_metadata_and_conditions(driver: Driver) {
    let bucket = conforming(driver);
    for (client, call, key) in [(client(&bucket), Call::Create, "parts"), (vouching(&bucket), Call::Put, "single")] {
        let create = |version| {
            client.put(("bucket", key), object(version, SINGLE)).metadata("colour", "blue").if_none_match("*")
        };
        assert_by_dc(create(1).await.unwrap().report());
        failure(create(2).await, ErrorKind::PreconditionFailed, "");
        assert_same(&bucket.bytes(key), &object(1, SINGLE));
        assert_eq!(bucket.requests(call).pop().unwrap().header("x-amz-meta-colour"), Some("blue"));
    }
}

async fn each_part_of_an_upload_carries_a_token(driver: Driver) {
    let bucket = conforming(driver);
    let report = write(&client(&bucket), &bucket, MULTIPART).await;
    assert_by_dc(&report);
    assert_eq!(report.verified(), Some(ChecksumAlgorithm::Crc64Nvme));
    let parts = transfers(&bucket);
    assert!(parts.len() == 2 && parts.iter().all(|part| part.query("partNumber").and(part.header(CHECKSUM)).is_some()));
}

async fn files_and_writers_go_by_rdma(driver: Driver) {
    let (bucket, file) = (conforming(driver), tempfile::NamedTempFile::new().unwrap());
    let client = client(&bucket);
    for len in [LARGE, MULTIPART] {
        std::fs::write(&file, object(3, len)).unwrap();
        assert_by_dc(client.put_file(OBJECT, file.path()).await.unwrap().report());
        assert_same(&bucket.bytes(KEY), &object(3, len));

        let mut writer = client.upload(OBJECT).writer().unwrap();
        for piece in object(4, len).chunks(100_003) {
            writer.put(piece).await.unwrap();
        }
        assert_by_dc(writer.finish().await.unwrap().report());
        assert_same(&bucket.bytes(KEY), &object(4, len));
    }
}

async fn a_report_counts_the_bytes_of_each_transport(driver: Driver) {
    let second = format!("bytes={PART}-{}", 2 * PART - 1);
    let bucket = once_proven(driver, move |turn, _| match turn.request.header("range") == Some(&second) {
        true => turn.refuse(500, "InternalError"),
        false => serve(turn),
    });
    let bucket = &bucket.holding(LARGE);
    let client = client(bucket);
    let report = read(&client, LARGE).await;
    assert_eq!((report.rdma_bytes(), report.tcp_bytes()), ((LARGE - PART) as u64, PART as u64));
    assert!(report.verified().is_some() && report.fallback_reason().unwrap().contains("InternalError"));
    let report = write(&client, bucket, UPLOAD_PART + 10).await;
    assert_eq!((report.transport(), report.rdma_bytes(), report.tcp_bytes()), (Transport::RdmaDc, 5 << 20, 10));
}

async fn a_flipped_byte_in_the_destination_fails_the_checksum(driver: Driver) {
    for len in [SINGLE, LARGE] {
        let bucket = once_proven(driver, |turn, window| {
            let (response, bytes) = (transfer(turn, window)?, turn.answer()?.body.bytes());
            Window { address: window.address + 100, ..window }.write(&[bytes[100] ^ 1]).unwrap();
            response.send(turn.peer)
        });
        let bucket = bucket.holding(len);
        let client = client(&bucket);
        for destination in crate::support::destination::WHOLE {
            destination.whole(client.get(OBJECT), len).await.fails(ErrorKind::ChecksumMismatch);
        }
    }
}

async fn an_object_replaced_between_parts_is_not_spliced(driver: Driver) {
    for heeds_conditions in [true, false] {
        let bucket = once_proven(driver, move |turn, window| {
            let mut request = turn.request.clone();
            request.headers.retain(|(name, _)| heeds_conditions || name != "if-match");
            let response = transfer(&mut Turn { request: &request, peer: turn.peer, ..*turn }, window)?;
            turn.store.generate(KEY, 2, LARGE as u64);
            response.send(turn.peer)
        });
        let bucket = bucket.holding(LARGE);
        let client = auto(&bucket).connections(1).verify_downloads(false).build().unwrap();
        Destination::Buffer.whole(client.get(OBJECT), LARGE).await.fails(ErrorKind::ObjectChanged);
    }
}

async fn no_token_is_sent_on_head_or_for_an_empty_object(driver: Driver) {
    let bucket = conforming(driver).holding(SINGLE);
    for client in [demanding(&bucket), bucket.builder().rdma_min_size(0).build().unwrap()] {
        assert_by_dc(&read(&client, SINGLE).await);
        let before = tokens(&bucket).len();
        client.head(OBJECT).await.unwrap();
        write(&client, &bucket, 0).await;
        assert!(client.get("s3://bucket/written").await.unwrap().bytes().is_empty());
        assert_eq!(tokens(&bucket).len(), before);
    }
    assert!(tokens(&bucket).iter().all(|request| request.method == "GET"));
}

/// The memory is never touched, so it costs only addresses.
async fn no_token_spans_four_gibibytes(driver: Driver) {
    let bucket = once_proven(driver, |turn, _| turn.refuse(403, "AccessDenied"));
    bucket.generate(KEY, 1, 1 << 32);
    let builder = bucket.builder().transport(TransportChoice::Rdma).part_size(1 << 32).memory_limit(1 << 36);
    let client = builder.upload_checksums(false).build().unwrap();
    let Err(refused) = client.get(OBJECT).fill(Buffer::new(1 << 32)).await else { panic!("it was not refused") };
    assert_eq!(refused.error().kind(), ErrorKind::AccessDenied);
    assert_eq!(
        (last_window(&bucket).len, transfers(&bucket)[0].header("range")),
        (1 << 30, Some("bytes=0-1073741823"))
    );
    failure(client.put(OBJECT, vec![0; 1 << 32]).await, ErrorKind::Rdma, "at most");
    assert_eq!(bucket.count(Call::Put), 0);
}

async fn one_connection_serves_probes_and_transfers(driver: Driver) {
    for speaks_dc in [true, false] {
        let bucket = with_tokens(driver, move |turn, _| if speaks_dc { serve(turn) } else { ignore(turn) });
        let bucket = bucket.holding(LARGE);
        let client = auto(&bucket).connections(1).build().unwrap();
        let puts = [LARGE, MULTIPART, SINGLE].map(|len| client.put(format!("s3://bucket/{len}"), object(2, len)));
        let gets = ALL.map(|destination| destination.whole(client.get(OBJECT), LARGE));
        let (puts, gets) =
            tokio::join!(try_join_all(puts.map(IntoFuture::into_future)), futures_util::future::join_all(gets));
        let mut reports: Vec<Report> = gets.into_iter().map(|outcome| outcome.gives(&object(1, LARGE))).collect();
        reports.extend(puts.unwrap().iter().map(|written| written.report().clone()));
        assert!(reports.iter().all(|report| report.rdma_bytes() == if speaks_dc { report.bytes() } else { 0 }));
        assert_same(&bucket.bytes(&MULTIPART.to_string()), &object(2, MULTIPART));
        assert_at_rest(&client).await;
    }
}
