//! Objects cross the NIC whole, into and out of every kind of place.

use crate::front::Front;
use crate::setup::{OBJECT, PACKET_MAX_BYTES, Setup, packets_received};
use crate::support::content::{assert_same, object};
use crate::support::destination::{ALL, WHOLE};
use crate::support::{MIB, assert_at_rest};
use crate::wire::CHECKSUM;
use objring::TransportChoice::{Rdma, Tcp};
use objring::{ChecksumAlgorithm, ErrorKind};

with_a_device!([rc_v2, rc_v3]:
    small_objects_go_both_ways,
    a_64_mib_object_goes_both_ways,
    every_destination_takes_objects_and_ranges,
    files_and_writers_upload,
    a_wrong_checksum_fails_a_download,
    an_empty_or_missing_object_is_no_rdma_failure,
);

async fn go_both_ways(setup: Setup, sizes: &[usize]) {
    let server = setup.server();
    let client = setup.client(&server.endpoint_url(), Rdma);
    // So that no probe's packets are counted.
    client.put(OBJECT, "first").await.unwrap();
    client.get(OBJECT).await.unwrap();
    for &len in sizes {
        let (content, packets) = (object(len as u64, len), len.div_ceil(PACKET_MAX_BYTES));
        let at_start = packets_received().await;
        setup.assert_carried(client.put(OBJECT, content.clone()).await.unwrap().report(), len);
        let after_put = packets_received().await;
        assert!(after_put - at_start >= packets, "{} packets for a PUT of {len} bytes", after_put - at_start);

        let got = client.get(OBJECT).await.unwrap();
        let for_get = packets_received().await - after_put;
        assert!(for_get >= packets, "{for_get} packets for a GET of {len} bytes");
        assert_same(got.bytes(), &content);
        setup.assert_carried(got.report(), len);
        assert_eq!(got.report().verified(), Some(ChecksumAlgorithm::Crc64Nvme));
        assert_eq!(got.report().copied_bytes(), 0);
    }
    assert_at_rest(&client).await;
    assert_eq!(server.open_uploads(), 0);
}

async fn small_objects_go_both_ways(setup: Setup) {
    go_both_ways(setup, &[1, 2, 4095, 4096, 4097, 65_537, MIB + 1]).await;
}

async fn a_64_mib_object_goes_both_ways(setup: Setup) {
    go_both_ways(setup, &[64 * MIB]).await;
}

async fn every_destination_takes_objects_and_ranges(setup: Setup) {
    const LEN: usize = 200_003;
    let (server, content, key) = (setup.server(), object(1, LEN), "s3://test/a b+c/ü?=%");
    setup.client(&server.endpoint_url(), Tcp).put(key, content.clone()).await.unwrap();
    let client = setup.builder(&server.endpoint_url(), Rdma).part_size(64 << 10).build().unwrap();
    for destination in WHOLE {
        let report = destination.whole(client.get(key), LEN).await.gives(&content);
        setup.assert_carried(&report, LEN);
        assert_eq!(report.verified(), Some(ChecksumAlgorithm::Crc64Nvme), "{destination:?}");
    }
    for destination in ALL {
        let report = destination.range(client.get(key), 1001..150_000).await.gives(&content[1001..150_000]);
        setup.assert_carried(&report, 148_999);
    }
    for (get, from) in [(client.get(key).suffix(5), LEN - 5), (client.get(key).range(199_000..999_999), 199_000)] {
        let got = get.await.unwrap();
        assert_same(got.bytes(), &content[from..]);
        setup.assert_carried(got.report(), LEN - from);
    }
    assert_at_rest(&client).await;
}

async fn files_and_writers_upload(setup: Setup) {
    const LEN: usize = 5 * MIB + 70_001;
    let (server, file) = (setup.server(), tempfile::NamedTempFile::new().unwrap());
    let client = setup.builder(&server.endpoint_url(), Rdma).part_size(5 * MIB as u64).build().unwrap();
    let plain = setup.client(&server.endpoint_url(), Tcp);

    std::fs::write(&file, object(1, LEN)).unwrap();
    setup.assert_carried(client.put_file(OBJECT, file.path()).await.unwrap().report(), LEN);
    assert_same(plain.get(OBJECT).await.unwrap().bytes(), &object(1, LEN));

    let (mut writer, content) = (client.upload(OBJECT).writer().unwrap(), object(2, LEN));
    for piece in content.chunks(1_000_003) {
        writer.put(piece).await.unwrap();
    }
    let written = writer.finish().await.unwrap();
    setup.assert_carried(written.report(), LEN);
    assert_same(plain.get(OBJECT).await.unwrap().bytes(), &content);

    let across_parts = 5 * MIB - 9000..5 * MIB + 9000;
    let got = client.get(OBJECT).range(across_parts.start as u64..across_parts.end as u64).await.unwrap();
    assert_same(got.bytes(), &content[across_parts]);
    assert_eq!(server.open_uploads(), 0);
}

async fn a_wrong_checksum_fails_a_download(setup: Setup) {
    let front = Front::scripted(setup, |passing| {
        let mut reply = passing.forward()?;
        for (name, value) in &mut reply.headers {
            match name.as_str() {
                CHECKSUM => *value = "AAAAAAAAAAE=".to_owned(),
                "x-amz-rdma-checksum" => *value = "CRC64NVME AAAAAAAAAAE=".to_owned(),
                _ => {}
            }
        }
        passing.send(&reply)
    });
    front.store("object", &object(1, 9000));
    let error = setup.client(&front.url(), Rdma).get(OBJECT).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ChecksumMismatch, "{error}");
}

async fn an_empty_or_missing_object_is_no_rdma_failure(setup: Setup) {
    let server = setup.server();
    let client = setup.client(&server.endpoint_url(), Rdma);
    for get in [client.get(OBJECT), client.get(OBJECT).range(0..9000)] {
        assert_eq!(get.await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    client.put(OBJECT, "").await.unwrap();
    assert_eq!(client.get(OBJECT).await.unwrap().bytes(), "");
    setup.assert_carried(client.put(OBJECT, "x").await.unwrap().report(), 1);
}
