//! What is asked of the NIC and the GPU when memory is registered, and how often.

use crate::card::Card;
use crate::gpu::{Double, Vendor};
use crate::prelude::*;
use objring::{Buffer, GpuPath};

on_the_double!(
    the_parts_of_a_buffer_share_one_registration,
    so_do_those_of_a_gpus_plain_region,
    what_is_kept_leaves_half_of_the_lockable_memory,
    without_windows_each_part_has_a_region,
    only_a_source_has_relaxed_ordering,
    gpu_memory_gets_synchronous_copies_once_or_is_staged,
    memory_that_takes_no_attribute_sets_its_contexts_flag,
    a_library_that_has_no_such_setting_still_goes_directly,
);

const PARTS: i64 = 5;
const NOT_SUPPORTED: i32 = 801;

/// A client whose probe is behind it.
async fn proven(bucket: &Bucket) -> Client {
    let client = demanding(bucket);
    client.get(OBJECT).range(0..2).await.unwrap();
    client
}

/// How many regions two downloads into one buffer make.
async fn regions_for_two_downloads(client: &Client) -> i64 {
    let (before, mut buffer) = (seen("regions_made"), Buffer::new(LARGE));
    for _ in 0..2 {
        buffer.fill(0);
        let filled = client.get(OBJECT).fill(buffer).await.unwrap();
        assert_by_dc(filled.report());
        buffer = filled.into_buffer();
        assert_same(&buffer, &object(1, LARGE));
    }
    assert_eq!(seen("regions_exposed"), 0);
    seen("regions_made") - before
}

async fn the_parts_of_a_buffer_share_one_registration(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    assert_eq!((regions_for_two_downloads(&proven(&bucket).await).await, seen("binds")), (1, 2 * PARTS));
}

async fn so_do_those_of_a_gpus_plain_region(driver: Driver) {
    let (double, bucket) = (Double::new(Vendor::Cuda), conforming(driver).holding(LARGE));
    let card = Card::open(double.set("dmabuf", 0).set("pinnable", 1), 0);
    let report = card.fill(demanding(&bucket).get(OBJECT), LARGE).await.gives(&object(1, LARGE));
    assert_eq!((report.gpu_path(), seen("binds"), seen("relaxed_writes")), (Some(GpuPath::Region), PARTS, 0));
}

async fn what_is_kept_leaves_half_of_the_lockable_memory(driver: Driver) {
    let bytes = 3 * objring_runtime::pool::footprint(LARGE) as libc::rlim_t;
    // SAFETY: the limit outlives the call, and this test has a process of its own.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes }) }, 0);
    let bucket = conforming(driver).holding(LARGE);
    let client = proven(&bucket).await;
    let kept = client.get(OBJECT).fill(Buffer::new(LARGE)).await.unwrap();
    assert_eq!(regions_for_two_downloads(&client).await, 2 * PARTS);
    drop(kept);
    objring_runtime::pool::release_idle();
    assert_eq!(regions_for_two_downloads(&client).await, 1);
}

async fn without_windows_each_part_has_a_region(driver: Driver) {
    let bucket = conforming(driver).holding(LARGE);
    for switch in ["window_error", "bind_status"] {
        set(switch, 6);
        assert!(regions_for_two_downloads(&proven(&bucket).await).await >= 2 * PARTS);
        set(switch, 0);
    }
    assert_eq!(seen("binds"), 1, "a bind that fails is not tried again");
}

/// No completion tells of a server's writes, so they must not be overtaken by its reply.
async fn only_a_source_has_relaxed_ordering(driver: Driver) {
    let (double, bucket) = (Double::new(Vendor::Hip), conforming(driver).holding(LARGE));
    let (card, client) = (Card::open(&double, 0), demanding(&bucket));
    let pooled = client.get(OBJECT).await.unwrap().bytes().clone();
    client.put(OBJECT, pooled).await.unwrap();
    client.put(OBJECT, object(1, LARGE)).await.unwrap();
    client.put(OBJECT, card.holding(&object(1, LARGE)).await).await.unwrap();
    read(&client, LARGE).await;
    card.fill(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));
    let puts = tokens(&bucket).iter().filter(|request| request.method == "PUT").count() as i64;
    assert!(puts >= 3);
    assert_eq!((seen("relaxed_reads"), seen("relaxed_writes")), (puts, 0));
}

async fn path_of_a_download(card: &Card, bucket: &Bucket) -> GpuPath {
    card.fill(client(bucket).get(OBJECT), LARGE).await.gives(&object(1, LARGE)).gpu_path().unwrap()
}

async fn gpu_memory_gets_synchronous_copies_once_or_is_staged(driver: Driver) {
    for double in Vendor::BOTH.map(Double::new) {
        let (card, bucket) = (Card::open(&double, 0), conforming(driver).holding(LARGE));
        assert_eq!(path_of_a_download(&card, &bucket).await, GpuPath::DmaBuf);
        assert_eq!(["synchronous_ranges", "attribute.calls", "context_flags"].map(|it| double.seen(it)), [1, 1, 0]);

        double.fail("attribute", 999);
        assert_eq!(path_of_a_download(&card, &bucket).await, GpuPath::Staged);
        let registration = client(&bucket).register(&card.gpu.alloc(1).await.unwrap()).await.unwrap();
        assert!(registration.reason().unwrap().contains("PointerSetAttribute"), "{registration:?}");
    }
}

/// As that of cuMemMap, which PyTorch's expandable segments are.
async fn memory_that_takes_no_attribute_sets_its_contexts_flag(driver: Driver) {
    let (double, bucket) = (Double::new(Vendor::Cuda), conforming(driver).holding(LARGE));
    double.fail("attribute", NOT_SUPPORTED).set("context_flags", 0x04);
    assert_eq!(path_of_a_download(&Card::open(&double, 0), &bucket).await, GpuPath::DmaBuf);
    assert_eq!(double.seen("context_flags"), 0x84);
}

async fn a_library_that_has_no_such_setting_still_goes_directly(driver: Driver) {
    let lacks =
        [(Vendor::Cuda, &["cuCtxSetFlags"][..]), (Vendor::Hip, &["hipPointerSetAttribute"]), (Vendor::Hip, &[])];
    for (vendor, missing) in lacks {
        let (double, bucket) = (Double::without(vendor, missing), conforming(driver).holding(LARGE));
        double.fail("attribute", NOT_SUPPORTED);
        assert_eq!(path_of_a_download(&Card::open(&double, 0), &bucket).await, GpuPath::DmaBuf);
    }
}
