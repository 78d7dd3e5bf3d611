//! GPU memory over real verbs. Soft-RoCE takes no dma-buf, so it pins the doubles' memory where it can, or staging.

use crate::card::Card;
use crate::front::Front;
use crate::gpu::{Double, Vendor};
use crate::setup::{OBJECT, PACKET_MAX_BYTES, Setup, assert_fell_back, packets_received};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, assert_at_rest};
use objring::TransportChoice::{Auto, Rdma, Tcp};
use objring::server::{RdmaMode, Server};
use objring::{ChecksumAlgorithm, Driver, ErrorKind, GpuPath};

with_a_device!([rc_v2, rc_v3]:
    pinnable_memory_falls_from_dma_buf_to_a_region,
    other_memory_falls_from_dma_buf_to_staging,
    a_direct_upload_is_summed_or_takes_a_crc,
);
with_a_device!([rc_v2]: a_server_without_rdma_means_staging_over_tcp, a_server_without_parts_gets_only_staged_bytes);

const SMALL: usize = 40_001;
const VERIFIED: Option<ChecksumAlgorithm> = Some(ChecksumAlgorithm::Crc64Nvme);

/// An emulated machine is slow, so each driver gets one vendor.
pub fn double(setup: Setup) -> Double {
    Double::new(if setup.driver == Driver::Uring { Vendor::Cuda } else { Vendor::Hip })
}

pub fn card(double: &Double, pinnable: bool) -> Card {
    Card::with(double.set("pinnable", pinnable.into()), 0, |settings| settings.staging_size(16 * MIB))
}

/// Registers a buffer, and moves objects both ways. The large one takes two parts, and several chunks of staging.
async fn go_both_ways(setup: Setup, double: &Double, path: GpuPath) {
    let (card, server, staged) = (card(double, path == GpuPath::Region), setup.server(), path == GpuPath::Staged);
    let builder = setup.builder(&server.endpoint_url(), Rdma).part_size(5 * MIB as u64);
    let client = builder.gpu_staging(staged).upload_checksums(staged).verify_downloads(staged).build().unwrap();
    let registration = client.register(&card.gpu.alloc(SMALL).await.unwrap()).await.unwrap();
    assert_eq!((registration.path(), double.seen("export.calls") > 0), (path, true));
    assert!(registration.reason().unwrap().contains("dma-buf"), "{registration:?}");

    let sizes = double.vendor.pick([1, 5 * MIB + SMALL], [4097, MIB + 1]);
    for len in sizes {
        let (content, before) = (object(len as u64, len), packets_received().await);
        let written = client.put(OBJECT, card.holding(&content).await).await.unwrap();
        let read = card.fill(client.get(OBJECT), len).await.gives(&content);
        assert!(packets_received().await - before >= 2 * len.div_ceil(PACKET_MAX_BYTES));
        for report in [written.report(), &read] {
            setup.assert_carried(report, len);
            let expected = if staged { (len as u64, VERIFIED) } else { (0, None) };
            assert_eq!((report.gpu_path(), (report.staged_bytes(), report.verified())), (Some(path), expected));
        }
    }
    // A direct download copies only its canaries.
    let copied = if staged { sizes.iter().sum::<usize>() as i64 } else { 0 };
    assert!(["bytes_to_device", "bytes_to_host"].iter().all(|way| (copied..copied + 200).contains(&double.seen(way))));

    let (client, len) = (setup.client(&server.endpoint_url(), Rdma), sizes[1]);
    let content = object(len as u64, len);
    card.fill(client.get(OBJECT).range(7..SMALL as u64), SMALL).await.gives(&content[7..SMALL]);
    client.put(OBJECT, card.holding(&content).await).await.unwrap();
    let report = card.fill(client.get(OBJECT), len).await.gives(&content);
    assert_eq!((report.gpu_path(), report.verified()), (Some(path), VERIFIED));
    assert_at_rest(&client).await;
    assert_eq!(server.open_uploads(), 0);
}

async fn pinnable_memory_falls_from_dma_buf_to_a_region(setup: Setup) {
    go_both_ways(setup, &double(setup), GpuPath::Region).await;
}

async fn other_memory_falls_from_dma_buf_to_staging(setup: Setup) {
    let double = double(setup);
    go_both_ways(setup, &double, GpuPath::Staged).await;

    let (card, front) = (card(&double, false), Front::start(setup));
    front.store("object", &object(1, SMALL));
    let client = setup.builder(&front.url(), Rdma).gpu_staging(false).build().unwrap();
    let source = card.holding(&object(2, SMALL)).await;
    let refusals = [
        client.register(&card.gpu.alloc(SMALL).await.unwrap()).await.unwrap_err(),
        card.fill(client.get(OBJECT), SMALL).await.result.unwrap_err(),
        client.put(OBJECT, source).await.unwrap_err(),
    ];
    assert!(refusals.iter().all(|error| error.to_string().contains("staging")), "{refusals:?}");
    assert_same(&front.stored("object"), &object(1, SMALL));
}

async fn a_direct_upload_is_summed_or_takes_a_crc(setup: Setup) {
    let double = double(setup);
    let (card, front) = (card(&double, true), Front::start(setup));
    let client = setup.client(&front.url(), Rdma);
    let crc = |version| crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, &object(version, SMALL));

    let written = client.put(OBJECT, card.holding(&object(1, SMALL)).await).crc64nvme(crc(1)).await.unwrap();
    setup.assert_carried(written.report(), SMALL);
    assert_eq!((written.report().verified(), double.seen("to_host.calls")), (VERIFIED, 0));
    assert_same(&front.stored("object"), &object(1, SMALL));

    let written = client.put(OBJECT, card.holding(&object(2, SMALL)).await).await.unwrap();
    setup.assert_carried(written.report(), SMALL);
    assert_eq!((written.report().verified(), written.report().gpu_path()), (VERIFIED, Some(GpuPath::Region)));

    let wrong = client.put(OBJECT, card.holding(&object(3, SMALL)).await).crc64nvme(crc(1)).await;
    assert_eq!(wrong.unwrap_err().kind(), ErrorKind::ChecksumMismatch);
    assert_same(&front.stored("object"), &object(2, SMALL));
}

async fn a_server_without_rdma_means_staging_over_tcp(setup: Setup) {
    let (double, server) = (double(setup), Server::builder().rdma(RdmaMode::Off).start().unwrap());
    let (card, client, content) = (card(&double, true), setup.client(&server.endpoint_url(), Auto), object(1, SMALL));
    let written = client.put(OBJECT, card.holding(&content).await).await.unwrap();
    assert_same(setup.client(&server.endpoint_url(), Tcp).get(OBJECT).await.unwrap().bytes(), &content);
    for report in [written.report(), &card.fill(client.get(OBJECT), SMALL).await.gives(&content)] {
        assert_fell_back(report, SMALL, "rc-v2");
        assert_eq!((report.gpu_path(), report.staged_bytes()), (Some(GpuPath::Staged), SMALL as u64));
    }
}

/// It would store a single PUT before anything could be compared.
async fn a_server_without_parts_gets_only_staged_bytes(setup: Setup) {
    let front = Front::scripted(setup, |passing| match passing.request.header("x-amz-rdma-target") {
        Some(target) if target.contains('?') => passing.peer.refuse(501, "NotImplemented"),
        _ => passing.pass(),
    });
    front.store("object", b"old");
    let (double, content) = (double(setup), object(1, SMALL));
    let (source, client) = (card(&double, true).holding(&content).await, setup.client(&front.url(), Rdma));
    let wrong = client.put(OBJECT, source.clone()).crc64nvme(1).await;
    assert_eq!((wrong.unwrap_err().kind(), front.stored("object")), (ErrorKind::ChecksumMismatch, "old".into()));

    let written = client.put(OBJECT, source).await.unwrap();
    setup.assert_carried(written.report(), SMALL);
    assert_eq!((written.report().gpu_path(), front.stored("object")), (Some(GpuPath::Staged), content));
}
