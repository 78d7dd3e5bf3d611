//! Objects go into and out of device memory through the calls that serve host memory.

use crate::prelude::*;
use crate::support::{self, destination::GUARD_BYTES};
use objring::server::Server;
use objring::{Client, Transport};

on_any_gpu!(
    objects_of_every_size_go_both_ways,
    a_range_lands_at_the_front_of_the_buffer,
    a_buffer_that_is_too_small_is_refused,
    many_objects_and_single_parts_are_uploaded,
    a_signed_payload_covers_device_memory,
    a_staged_upload_is_checked_against_the_callers_crc,
    each_small_download_is_there_when_it_resolves,
    a_ring_thread_makes_the_same_calls,
    ranges_are_scattered_and_read_at_any_offset,
    a_writer_takes_device_memory,
    a_cancel_waits_for_the_devices_bytes,
);
// It is slow, so each library gets one driver.
mod a_gibibyte {
    on_the_doubles!(@test goes_both_ways_within_64_mib_of_staging [#[ignore = "moves gigabytes"]] cuda_uring cuda Uring);
    on_the_doubles!(@test goes_both_ways_within_64_mib_of_staging [#[ignore = "moves gigabytes"]] hip_epoll hip Epoll);
    on_the_doubles!(@test goes_both_ways_within_64_mib_of_staging [#[ignore = "needs a GPU"]] installed_auto installed Auto);
}
on_the_doubles!(
    #[ignore = "needs MinIO"]
    minio_takes_and_gives_device_memory
);

async fn objects_of_every_size_go_both_ways(rig: &Rig) {
    let card = rig.card();
    for (bucket, transport) in rig.buckets(|turn| turn.serve()).iter().zip([Transport::Tcp, Transport::Tls]) {
        let client = bucket.builder().part_size(UPLOAD_PART as u64).build().unwrap();
        for len in [0, 1, 255, 4097, MIB - 1, MIB, MIB + 1, 2 * UPLOAD_PART + 3] {
            let content = object(len as u64, len);
            let written = client.put(OBJECT, card.holding(&content).await).await.unwrap();
            assert_same(&bucket.bytes(KEY), &content);
            let read = card.fill(client.get(OBJECT), len).await.gives(&content);
            for report in [written.report(), &read].into_iter().filter(|_| len > 0) {
                assert_staged(report);
                assert_eq!((report.transport(), report.verified()), (transport, Some(ChecksumAlgorithm::Crc64Nvme)));
            }
        }
        let host = client.get(OBJECT).await.unwrap();
        assert_eq!((host.report().gpu_path(), host.report().staged_bytes()), (None, 0));
        assert_at_rest(&client).await;
    }
}

async fn a_range_lands_at_the_front_of_the_buffer(rig: &Rig) {
    let (card, bucket, size) = (rig.card(), rig.bucket(), (5 << 30) + 1);
    bucket.generate(KEY, 1, size);
    let client = bucket.client();
    for range in [7..2007, 65_535..200_001, (1 << 31) - 500..(1 << 31) + 524, (1 << 32) - 5..(1 << 32) + 70_000] {
        card.fill(client.get(OBJECT).range(range.clone()), LARGE).await.gives(&generate(1, range));
    }
    card.fill(client.get(OBJECT).suffix(3000), LARGE).await.gives(&generate(1, size - 3000..size));
    card.fill(client.get(OBJECT).range(size - 9..size + 99), LARGE).await.gives(&generate(1, size - 9..size));
}

async fn a_buffer_that_is_too_small_is_refused(rig: &Rig) {
    let card = rig.card();
    for len in [1, SINGLE, LARGE] {
        let bucket = rig.bucket().holding(len);
        card.fill(bucket.client().get(OBJECT), len - 1).await.fails(ErrorKind::BufferTooSmall);
    }
}

async fn many_objects_and_single_parts_are_uploaded(rig: &Rig) {
    let (card, bucket, content) = (rig.card(), rig.bucket(), object(1, MULTIPART));
    let (client, bytes) = (bucket.client(), card.holding(&content).await);
    let mut results = client.put_many((0..20).map(|n| (format!("s3://bucket/{n}"), bytes.slice(n..n * 1001))));
    while let Some(written) = results.next().await {
        written.unwrap();
    }
    for n in 0..20 {
        assert_same(&bucket.bytes(&n.to_string()), &content[n..n * 1001]);
    }

    let upload = client.upload(OBJECT).multipart().await.unwrap();
    let first = upload.put_part(1, bytes.slice(..UPLOAD_PART)).await.unwrap();
    let second = upload.put_part(2, content.slice(UPLOAD_PART..)).await.unwrap();
    upload.complete([first, second]).await.unwrap();
    assert_same(&bucket.bytes(KEY), &content);

    client.put(OBJECT, card.gpu.alloc(5).await.unwrap().write("owned".into()).await.unwrap()).await.unwrap();
    assert_eq!(bucket.bytes(KEY), "owned");
}

async fn a_signed_payload_covers_device_memory(rig: &Rig) {
    let (card, server) = (rig.card(), Server::builder().credentials(support::credentials()).start().unwrap());
    let builder = support::builder(&server.endpoint_url(), rig.driver).part_size(UPLOAD_PART as u64);
    let client = builder.sign_payloads(true).build().unwrap();
    for content in [object(1, SINGLE), object(2, MULTIPART)] {
        client.put("s3://test/object", card.holding(&content).await).await.unwrap();
        assert_same(client.get("s3://test/object").await.unwrap().bytes(), &content);
    }
}

async fn a_staged_upload_is_checked_against_the_callers_crc(rig: &Rig) {
    for content in [object(2, SINGLE), object(2, MULTIPART)] {
        let (bucket, source) = (rig.bucket(), rig.card().holding(&content).await);
        let (client, crc) = (bucket.client(), crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, &content));
        let error = client.put(OBJECT, source.clone()).crc64nvme(crc ^ 1).await.unwrap_err();
        assert_eq!((error.kind(), bucket.keys().len()), (ErrorKind::ChecksumMismatch, 0));
        client.put(OBJECT, source).crc64nvme(crc).await.unwrap();
        assert_same(&bucket.bytes(KEY), &content);
    }
}

/// Head and body come in one write, so nothing but the copy stands between the reply and the result.
async fn each_small_download_is_there_when_it_resolves(rig: &Rig) {
    let (card, bucket) = (Arc::new(rig.card()), rig.bucket().holding(4000));
    let client = bucket.client();
    let tasks = (0..8).map(|task| {
        let (card, client) = (Arc::clone(&card), client.clone());
        tokio::spawn(async move {
            for start in task * 25..(task + 1) * 25 {
                let range = start..start + 999;
                card.fill(client.get(OBJECT).range(range.clone()), 999).await.gives(&generate(1, range));
            }
        })
    });
    join_all(tasks).await.into_iter().for_each(Result::unwrap);
}

async fn a_ring_thread_makes_the_same_calls(rig: &Rig) {
    let (card, bucket) = (rig.card(), rig.bucket().holding(LARGE));
    let client = bucket.client();
    let (gpu, on_ring) = (card.gpu.clone(), client.clone());
    let task = client.rings().next().unwrap().spawn(|| async move {
        let buffer = on_ring.get(OBJECT).fill(gpu.alloc(LARGE).await?).await?.into_buffer();
        on_ring.put("s3://bucket/copy", buffer).await
    });
    task.await.unwrap().unwrap();
    assert_same(&bucket.bytes("copy"), &object(1, LARGE));
}

async fn goes_both_ways_within_64_mib_of_staging(rig: &Rig) {
    let (card, server) = (rig.card(), Server::builder().storage_limit(4 << 30).start().unwrap());
    let client = support::builder(&server.endpoint_url(), rig.driver).build().unwrap();
    there_and_back(&card, &client, "s3://test/object", 1 << 30).await;
    assert!((1..=64 * MIB).contains(&card.gpu.staging_peak()), "{} bytes", card.gpu.staging_peak());
    assert!(rig.double.as_ref().is_none_or(|double| double.seen("pinned_peak") <= 64 << 20));
}

async fn minio_takes_and_gives_device_memory(rig: &Rig) {
    let variable = |name| std::env::var(name).expect("run this under scripts/with-servers");
    for endpoint in ["OBJRING_MINIO", "OBJRING_MINIO_TLS"] {
        let builder = support::builder(&variable(endpoint), rig.driver).ca_bundle(variable("OBJRING_MINIO_CA"));
        let (client, key) = (builder.build().unwrap(), format!("s3://test/gpu-{:016x}", fastrand::u64(..)));
        for len in [0, SINGLE, 20 * MIB + 1] {
            there_and_back(&rig.card(), &client, &key, len).await;
        }
        client.delete(&key).await.unwrap();
    }
}

/// Checks the bytes a piece at a time, on the server and then on the device.
async fn there_and_back(card: &Card, client: &Client, key: &str, len: usize) {
    let pieces = || (0..len).step_by(16 * MIB).map(|at| (at, generate(1, at as u64..len.min(at + 16 * MIB) as u64)));
    let source = card.gpu.alloc(len + GUARD_BYTES + 2).await.unwrap().split_off(GUARD_BYTES + 2);
    pieces().for_each(|(at, piece)| card.device.poke(source.as_ptr().addr() + at, &piece));
    assert_eq!(client.put(key, source).await.unwrap().report().staged_bytes(), len as u64);

    let (buffer, guards) = card.guarded(len).await;
    let filled = client.get(key).fill(buffer).await.unwrap();
    assert_eq!((filled.report().bytes(), filled.report().staged_bytes()), (len as u64, len as u64));
    let buffer = filled.into_buffer();
    for (at, piece) in pieces() {
        assert_same(&card.device.peek(buffer.as_ptr().addr() + at, piece.len()), &piece);
        assert_same(client.get(key).range(at as u64..(at + piece.len()) as u64).await.unwrap().bytes(), &piece);
    }
    card.assert_intact(&guards);
}

async fn ranges_are_scattered_and_read_at_any_offset(rig: &Rig) {
    let (card, bucket, whole) = (rig.card(), rig.bucket().holding(LARGE), object(1, LARGE));
    let (client, ranges) = (bucket.client(), [900..1001, 5..LARGE, 0..77, 2000..2001]);
    let (mut slices, mut guards) = (Vec::new(), Vec::new());
    for range in &ranges {
        let (buffer, around) = card.guarded(range.len()).await;
        slices.push((range.start as u64, buffer));
        guards.push(around);
    }
    let filled = client.get(OBJECT).scatter(slices).await.unwrap();
    assert_staged(filled.report());
    filled.into_buffer().iter().zip(ranges).for_each(|(buffer, range)| assert_same(&card.peek(buffer), &whole[range]));
    guards.iter().for_each(|around| card.assert_intact(around));

    let made = client.get(OBJECT).fill_with(|_, len| card.gpu.alloc(len)).await.unwrap();
    assert_same(&card.peek(&made.into_buffer()), &whole);
    let read = client.get(OBJECT).open().await.unwrap().read_at(3, card.guarded(SINGLE).await.0).await.unwrap();
    assert_same(&card.peek(&read.into_buffer()), &whole[3..][..SINGLE]);
}

async fn a_writer_takes_device_memory(rig: &Rig) {
    let (card, bucket, whole) = (rig.card(), rig.bucket(), object(1, 2 * MULTIPART));
    let (client, on_device) = (bucket.client(), card.holding(&whole).await);
    let mut exact = client.upload(OBJECT).exact_size(whole.len() as u64).writer().unwrap();
    exact.put_bytes(on_device.clone()).await.unwrap();
    assert_staged(exact.finish().await.unwrap().report());
    assert_same(&bucket.bytes(KEY), &whole);
    assert_eq!(client.snapshot().memory_peak, 0, "whole parts are not copied to the host's memory");

    let mut mixed = client.upload("s3://bucket/mixed").writer().unwrap();
    mixed.put(&whole[..9]).await.unwrap();
    mixed.put_bytes(on_device.slice(9..whole.len() - 9)).await.unwrap();
    mixed.put(&whole[whole.len() - 9..]).await.unwrap();
    assert!(mixed.finish().await.unwrap().report().verified().is_some());
    assert_same(&bucket.bytes("mixed"), &whole);
}

async fn a_cancel_waits_for_the_devices_bytes(rig: &Rig) {
    let (card, bucket) = (rig.card(), rig.bucket());
    let (client, mut bytes) = (bucket.client(), card.gpu.alloc(MULTIPART).await.unwrap().into_bytes());
    for micros in [0, 300, 1000, 3000] {
        let control = objring::Control::new();
        let put = client.put(OBJECT, bytes.clone()).control(&control);
        drop(tokio::time::timeout(std::time::Duration::from_micros(micros), put).await);
        control.cancel().await;
        bytes = bytes.try_into_buffer().expect("something still holds the bytes").into_bytes();
    }
}
