//! GPU memory that the NIC reaches through a dma-buf, which Soft-RoCE cannot do. The host faults on that memory.

use crate::card::Card;
use crate::gpu::{Double, Vendor};
use crate::prelude::*;
use crc_fast::CrcAlgorithm::Crc64Nvme;
use objring::{ChecksumAlgorithm, GpuPath};

on_the_double!(
    a_dma_buf_carries_objects_both_ways_with_no_copy,
    registration_falls_from_a_dma_buf_to_a_region_to_staging,
    a_direct_download_is_verified,
    a_direct_upload_takes_the_callers_crc,
    a_confirmation_of_bytes_that_never_came_is_not_believed,
    a_registration_is_made_once_and_a_sample_token_opens_nothing,
    a_stuck_registration_fails_its_transfer,
    a_wrong_byte_in_a_direct_upload_is_never_stored,
    a_server_that_reads_zeros_and_repeats_crcs_is_caught_and_remembered,
    an_upload_is_completed_only_once_every_part_is_confirmed,
    a_declined_transfer_is_staged_and_says_so,
    a_dropped_download_is_revoked_before_its_memory_is_freed,
);

const VERIFIED: Option<ChecksumAlgorithm> = Some(ChecksumAlgorithm::Crc64Nvme);

fn crc(bytes: &[u8]) -> u64 {
    crc_fast::checksum(Crc64Nvme, bytes)
}

fn open_dma_bufs() -> usize {
    let targets = std::fs::read_dir("/proc/self/fd").unwrap().flat_map(|entry| entry.unwrap().path().read_link());
    targets.filter(|target| target.to_string_lossy().contains("gpu-double-dmabuf")).count()
}

#[track_caller]
fn assert_path(report: &Report, path: GpuPath) {
    let staged = if path == GpuPath::Staged { report.bytes() } else { 0 };
    assert_eq!((report.gpu_path(), report.staged_bytes()), (Some(path), staged), "{report:?}");
}

/// Sends an object from the device and fetches it again, by RDMA and on `path`.
async fn go_both_ways(card: &Card, client: &Client, bucket: &Bucket, len: usize, path: GpuPath) {
    let content = object(len as u64, len);
    let written = client.put(OBJECT, card.holding(&content).await).await.unwrap();
    assert_same(&bucket.bytes(KEY), &content);
    for report in [written.report(), &card.fill(client.get(OBJECT), len).await.gives(&content)] {
        assert_by_dc(report);
        assert_path(report, path);
    }
}

async fn a_dma_buf_carries_objects_both_ways_with_no_copy(driver: Driver) {
    for double in Vendor::BOTH.map(Double::new) {
        let (card, bucket) = (Card::open(&double, 0), conforming(driver));
        let unchecked = bucket.builder().upload_checksums(false).verify_downloads(false);
        let client = unchecked.transport(TransportChoice::Rdma).gpu_staging(false).build().unwrap();
        for len in [1, 4096, SINGLE, LARGE, MULTIPART] {
            go_both_ways(&card, &client, &bucket, len, GpuPath::DmaBuf).await;
        }
        assert!(double.seen("export.calls") > 0);
        let copied = double.seen("bytes_to_device") + double.seen("bytes_to_host");
        assert!(copied < 8192, "{copied} bytes are more than the canaries");
        assert_at_rest(&client).await;
        eventually("the memory is freed", || double.seen("allocations") == 0).await;
        assert_eq!((seen("regions_exposed"), open_dma_bufs()), (0, 0));
    }
}

async fn registration_falls_from_a_dma_buf_to_a_region_to_staging(driver: Driver) {
    for vendor in Vendor::BOTH {
        let exports = vendor.pick(&["cuMemGetHandleForAddressRange"][..], &["hsa_amd_portable_export_dmabuf"]);
        let obstacles = [
            (exports, 1, 0, "cannot export"),
            (&[], 0, 0, vendor.pick("801", "4096")),
            (&[], 1, libc::EOPNOTSUPP, "not supported"),
        ];
        for (missing, dmabuf, nic_error, reason) in obstacles {
            let (double, bucket) = (Double::without(vendor, missing), conforming(driver));
            let (card, client) = (Card::open(double.set("dmabuf", dmabuf), 0), client(&bucket));
            set("dmabuf_error", nic_error);
            for (pinnable, path) in [(1, GpuPath::Region), (0, GpuPath::Staged)] {
                double.set("pinnable", pinnable);
                let registration = client.register(&card.gpu.alloc(SINGLE).await.unwrap()).await.unwrap();
                assert_eq!(registration.path(), path);
                assert!(registration.reason().unwrap().contains(reason), "{registration:?}");
                go_both_ways(&card, &client, &bucket, LARGE, path).await;
            }
        }
    }
}

async fn a_direct_download_is_verified(driver: Driver) {
    let (flips, flipping) = switch();
    let bucket = once_proven(driver, move |turn, window| {
        let (response, bytes) = (transfer(turn, window)?, turn.answer()?.body.bytes());
        if flipping.load(SeqCst) {
            let middle = bytes.len() / 2;
            Window { address: window.address + middle as u64, ..window }.write(&[bytes[middle] ^ 1]).unwrap();
        }
        response.send(turn.peer)
    });
    for (vendor, len) in Vendor::BOTH.into_iter().flat_map(|vendor| [(vendor, SINGLE), (vendor, LARGE)]) {
        bucket.generate(KEY, 1, len as u64);
        let (double, client) = (Double::new(vendor), client(&bucket));
        let card = Card::open(&double, 0);
        flips.store(false, SeqCst);
        let unchecked = auto(&bucket).verify_downloads(false).build().unwrap();
        assert_eq!(card.fill(unchecked.get(OBJECT), len).await.gives(&object(1, len)).verified(), None);
        let report = card.fill(client.get(OBJECT), len).await.gives(&object(1, len));
        assert_eq!(report.verified(), VERIFIED);
        assert_path(&report, GpuPath::DmaBuf);
        assert_eq!(double.seen("bytes_to_host") as usize / len, 1, "only the second download is read back");

        flips.store(true, SeqCst);
        card.fill(client.get(OBJECT), len).await.fails(ErrorKind::ChecksumMismatch);
        card.fill(unchecked.get(OBJECT).read_back(), len).await.fails(ErrorKind::ChecksumMismatch);
    }
}

async fn a_direct_upload_takes_the_callers_crc(driver: Driver) {
    let servers = [Quirks::default(), Quirks { ignores_crc: true, has_md5_etags: true, ..Quirks::default() }];
    for (quirks, (vendor, len)) in servers.into_iter().flat_map(|quirks| CASES.map(|case| (quirks, case))) {
        let (double, bucket, content) =
            (Double::new(vendor), conforming(driver).with(quirks).holding(9), object(2, len));
        let (source, client) = (Card::open(&double, 0).holding(&content).await, client(&bucket));
        failure(client.put(OBJECT, source.clone()).crc64nvme(crc(&content) ^ 1).await, ErrorKind::ChecksumMismatch, "");
        assert_same(&bucket.bytes(KEY), &object(1, 9));

        let before = double.seen("bytes_to_host");
        let written = client.put(OBJECT, source).crc64nvme(crc(&content)).await.unwrap();
        assert_same(&bucket.bytes(KEY), &content);
        assert_by_dc(written.report());
        assert_path(written.report(), GpuPath::DmaBuf);
        if !quirks.ignores_crc {
            let summed = if len == SINGLE { 0 } else { len as i64 };
            assert_eq!((written.report().verified(), double.seen("bytes_to_host") - before), (VERIFIED, summed));
        }
        assert_eq!(bucket.open_uploads(), 0);
    }
}

const CASES: [(Vendor, usize); 4] =
    [(Vendor::Cuda, SINGLE), (Vendor::Hip, SINGLE), (Vendor::Cuda, MULTIPART), (Vendor::Hip, MULTIPART)];

/// The server gets a wrong byte in the first transfer of each upload's last part.
async fn a_wrong_byte_in_a_direct_upload_is_never_stored(driver: Driver) {
    let sound = Quirks::default();
    let servers = [
        sound,
        Quirks { ignores_crc: true, has_md5_etags: true, ..sound },
        Quirks { parrots_crc: true, has_md5_etags: true, ..sound },
        Quirks { ignores_crc: true, ..sound },
    ];
    for (quirks, (vendor, len)) in servers.into_iter().flat_map(|quirks| CASES.map(|case| (quirks, case))) {
        let (flips, flipping) = switch();
        let bucket = once_proven(driver, move |turn, window| {
            let mut bytes = window.read(window.len).unwrap();
            if bytes.len() == SINGLE && flipping.swap(false, SeqCst) {
                bytes[SINGLE / 2] ^= 1;
            }
            turn.answer_with(bytes.into()).with(REPLY, 200).with(COUNT, window.len).send(turn.peer)
        });
        let (double, bucket, content) = (Double::new(vendor), bucket.with(quirks).holding(9), object(2, len));
        let source = Card::open(&double, 0).holding(&content).await;
        let direct_only = auto(&bucket).gpu_staging(false).build().unwrap();
        assert!(direct_only.put(OBJECT, source.clone()).await.is_err(), "{quirks:?}");
        assert_same(&bucket.bytes(KEY), &object(1, 9));

        flips.store(true, SeqCst);
        client(&bucket).put(OBJECT, source).await.unwrap();
        assert_same(&bucket.bytes(KEY), &content);
        assert!(!flips.load(SeqCst));
    }
}

async fn a_server_that_reads_zeros_and_repeats_crcs_is_caught_and_remembered(driver: Driver) {
    for probes in [true, false] {
        let (double, content) = (Double::new(Vendor::Cuda), object(2, SINGLE));
        let source = Card::open(&double, 0).holding(&content).await;
        let device = source.as_ptr().addr() as u64;
        let bucket = with_tokens(driver, move |turn, window| match window.address == device {
            true => turn.answer_with(vec![0; SINGLE].into()).with(REPLY, 200).with(COUNT, SINGLE).send(turn.peer),
            false => serve(turn),
        });
        let bucket = bucket.with(Quirks { parrots_crc: true, has_md5_etags: true, ..Quirks::default() });
        let client = auto(&bucket).probe_server(probes).build().unwrap();
        let put = |key: usize| client.put(("bucket", key.to_string()), source.clone()).into_future();
        futures_util::future::try_join_all((0..8).map(put)).await.unwrap();
        let before = transfers(&bucket).len();
        assert_path(put(8).await.unwrap().report(), GpuPath::Staged);
        assert_eq!(transfers(&bucket).len(), before + 1);
        (0..9).for_each(|key| assert_same(&bucket.bytes(&key.to_string()), &content));
    }
}

async fn a_confirmation_of_bytes_that_never_came_is_not_believed(driver: Driver) {
    let bucket = once_proven(driver, |turn, window| {
        let response = turn.answer()?;
        window.write(&response.body.bytes()[..100]).unwrap();
        without_body(response).with(REPLY, 206).with(COUNT, window.len).send(turn.peer)
    });
    let bucket = bucket.holding(SINGLE);
    for double in Vendor::BOTH.map(Double::new) {
        let report = Card::open(&double, 0).fill(client(&bucket).get(OBJECT), SINGLE).await.gives(&object(1, SINGLE));
        assert_by_tcp(&report, "never wrote");
    }
}

async fn a_registration_is_made_once_and_a_sample_token_opens_nothing(driver: Driver) {
    for double in Vendor::BOTH.map(Double::new) {
        let (card, bucket) = (Card::open(&double, 0), conforming(driver));
        let (client, buffer) = (client(&bucket), card.gpu.alloc(SINGLE).await.unwrap());
        for _ in 0..3 {
            let registration = client.register(&buffer).await.unwrap();
            assert_eq!((registration.path(), registration.reason()), (GpuPath::DmaBuf, None));
        }
        assert_eq!(double.seen("export.calls"), 1);
        let address = buffer.as_ptr().addr() as u64;
        let window = parse_dc(&client.sample_rdma_token(buffer).await.unwrap());
        assert_eq!((window.address, window.len, window.read(1)), (address, SINGLE as u64, Err(Refused::NoRegion)));
        assert_eq!(bucket.server.connections_accepted(), 0);
    }
}

async fn a_stuck_registration_fails_its_transfer(driver: Driver) {
    let (double, bucket) = (Double::new(Vendor::Cuda), conforming(driver).holding(SINGLE));
    let card = Card::with(&double, 0, |settings| settings.copy_timeout(std::time::Duration::from_millis(500)));
    let (client, buffer) = (client(&bucket), card.gpu.alloc(SINGLE).await.unwrap());
    double.set("export.held", 1);
    let error = client.register(&buffer).await.unwrap_err();
    assert!(error.gpu_code() == Some(600) && error.to_string().contains("registration"), "{error}");
    double.set("export.held", 0);
    go_both_ways(&card, &client, &bucket, SINGLE, GpuPath::DmaBuf).await;
}

/// A server that ignores a token stores no bytes, which in a single PUT would empty the object.
async fn an_upload_is_completed_only_once_every_part_is_confirmed(driver: Driver) {
    for (vendor, len) in [(Vendor::Cuda, SINGLE), (Vendor::Hip, MULTIPART)] {
        let (ignores, ignoring) = switch();
        let bucket =
            once_proven(driver, move |turn, window| match ignoring.load(SeqCst) && window.len == SINGLE as u64 {
                true => ignore(turn),
                false => serve(turn),
            });
        let (double, bucket, content) = (Double::new(vendor), bucket.holding(9), object(2, len));
        let (source, client) = (Card::open(&double, 0).holding(&content).await, demanding(&bucket));
        failure(client.put(OBJECT, source.clone()).await, ErrorKind::Rdma, "");
        assert_at_rest(&client).await;
        assert_same(&bucket.bytes(KEY), &object(1, 9));
        assert_eq!((bucket.count(Call::Complete), bucket.open_uploads()), (0, 0));

        ignores.store(false, SeqCst);
        let written = demanding(&bucket).put(OBJECT, source).await.unwrap();
        assert_same(&bucket.bytes(KEY), &content);
        assert_eq!(
            (bucket.count(Call::Put), bucket.count(Call::Complete), written.report().verified()),
            (0, 1, VERIFIED)
        );
    }
}

async fn a_declined_transfer_is_staged_and_says_so(driver: Driver) {
    let decline = |turn: &mut Turn, _| match turn.call {
        Call::Get => turn.answer()?.with(REPLY, 501).send(turn.peer),
        _ => Response::error(501, "NotImplemented").with(REPLY, 501).send(turn.peer),
    };
    for double in Vendor::BOTH.map(Double::new) {
        let (card, bucket, content) =
            (Card::open(&double, 0), once_proven(driver, decline).holding(LARGE), object(1, LARGE));
        let read = card.fill(client(&bucket).get(OBJECT), LARGE).await.gives(&content);
        let written = client(&bucket).put("s3://bucket/written", card.holding(&content).await).await.unwrap();
        assert_same(&bucket.bytes("written"), &content);
        for report in [&read, written.report()] {
            assert_by_tcp(report, "declined");
            assert_path(report, GpuPath::Staged);
        }
        assert_eq!(read.verified(), Some(ChecksumAlgorithm::Crc64Nvme));

        let direct_only = auto(&bucket).gpu_staging(false).build().unwrap();
        let error = card.fill(direct_only.get(OBJECT), LARGE).await.result.unwrap_err().to_string();
        assert!(error.contains("staging") && error.contains("declined"), "{error}");
    }
}

async fn a_dropped_download_is_revoked_before_its_memory_is_freed(driver: Driver) {
    for double in Vendor::BOTH.map(Double::new) {
        let bucket = once_proven(driver, |turn, _| turn.peer.stay_silent()).holding(SINGLE);
        let (client, buffer) = (client(&bucket), Card::open(&double, 0).gpu.alloc(SINGLE).await.unwrap());
        double.set("free.held", 1);
        tokio::select! {
            _ = client.get(OBJECT).fill(buffer) => panic!("the server answered"),
            () = eventually("the token is sent", || !transfers(&bucket).is_empty()) => {}
        }
        eventually("the memory is about to be freed", || double.seen("free.calls") == 1).await;
        assert_eq!(last_window(&bucket).write(b"late"), Err(Refused::NoRegion));
        double.set("free.held", 0);
    }
}
