//! A device that fails or stops fails its own transfers, with the vendor's code, and nothing hangs.

use crate::prelude::*;

on_the_doubles!(
    a_device_error_reaches_every_transfer,
    #[ignore = "slow"]
    a_device_error_is_found_without_a_callback,
    a_stuck_stream_times_out_and_keeps_its_memory,
    #[ignore = "slow"]
    transfers_that_wait_for_staging_fail_with_a_stuck_stream,
    each_failing_call_gives_its_code_and_the_next_transfer_works,
    a_copy_whose_end_nothing_can_show_keeps_its_memory,
    a_failure_half_way_completes_no_upload,
    failures_while_releasing_harm_nothing,
    a_broken_gpu_leaves_the_others_working,
    an_allocation_behind_a_stuck_free_fails,
    a_capture_of_the_applications_is_not_spoilt,
    opening_and_asking_a_stuck_stream_spoil_no_capture,
);

const NOT_READY: i32 = 600;
const PATIENCE: Duration = Duration::from_millis(200);

fn impatient(rig: &Rig) -> Card {
    Card::with(&rig.library, 0, |settings| settings.copy_timeout(PATIENCE).staging_size(8 * MIB))
}

/// Prepares a download and an upload of each kind, calls `sabotage`, and returns how they fail.
async fn failures(card: &Card, bucket: &Bucket, sabotage: impl FnOnce()) -> Vec<Error> {
    bucket.generate(KEY, 1, LARGE as u64);
    let (client, source) = (bucket.client(), card.holding(&object(2, MULTIPART)).await);
    let (small, large) = (card.gpu.alloc(SINGLE).await.unwrap(), card.gpu.alloc(LARGE).await.unwrap());
    sabotage();
    let (small, large, single, multipart) = tokio::join!(
        client.get(OBJECT).range(..SINGLE as u64).fill(small),
        client.get(OBJECT).fill(large),
        client.put("s3://bucket/single", source.slice(..SINGLE)).into_future(),
        client.put("s3://bucket/multipart", source).into_future(),
    );
    client.idle().await;
    assert_eq!((bucket.keys(), bucket.open_uploads()), (vec![KEY.to_owned()], 0));
    vec![small.unwrap_err().into(), large.unwrap_err().into(), single.unwrap_err(), multipart.unwrap_err()]
}

async fn a_device_error_reaches_every_transfer(rig: &Rig) {
    let break_it = || _ = rig.double().set("device_error", ILLEGAL_ADDRESS.into());
    for error in failures(&rig.card(), &rig.bucket(), break_it).await {
        assert_gpu_error(&error, ILLEGAL_ADDRESS);
        let name = rig.library.vendor.pick("CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress");
        assert!(error.to_string().contains(name), "{error}");
    }
}

async fn a_device_error_is_found_without_a_callback(rig: &Rig) {
    let break_it = || _ = rig.double().set("skip_callbacks", 1).set("device_error", ILLEGAL_ADDRESS.into());
    for error in failures(&impatient(rig), &rig.bucket(), break_it).await {
        assert_gpu_error(&error, ILLEGAL_ADDRESS);
    }
}

async fn a_stuck_stream_times_out_and_keeps_its_memory(rig: &Rig) {
    let (card, double, bucket) = (impatient(rig), rig.double(), rig.bucket().holding(SINGLE));
    let (client, buffer) = (bucket.client(), card.gpu.alloc(SINGLE).await.unwrap());
    double.set("stuck", 1);
    let (error, back) = client.get(OBJECT).fill(buffer).await.unwrap_err().into_parts();
    assert_gpu_error(&error, NOT_READY);
    assert!(back.is_none(), "the device may still write to the buffer");
    drop((card, client));
    a_moment().await;
    assert_eq!((double.seen("allocations"), double.seen("free.calls"), double.seen("unpin.calls")), (1, 0, 0));
    double.set("stuck", 0);
    eventually("the late copy ends", || double.seen("copies_pending") == 0).await;
}

async fn transfers_that_wait_for_staging_fail_with_a_stuck_stream(rig: &Rig) {
    let (card, bucket, len) = (impatient(rig), rig.bucket(), 4 * MIB);
    for error in failures(&card, &bucket, || _ = rig.double().set("stuck", 1)).await {
        assert_gpu_error(&error, NOT_READY);
    }
    bucket.generate(KEY, 1, len as u64);
    let (client, mut memory) = (bucket.client(), card.gpu.alloc(8 * len).await.unwrap());
    for result in join_all((0..8).map(|_| client.get(OBJECT).fill(memory.split_to(len)))).await {
        assert_gpu_error(result.unwrap_err().error(), NOT_READY);
    }
}

async fn each_failing_call_gives_its_code_and_the_next_transfer_works(rig: &Rig) {
    let (double, bucket) = (rig.double(), rig.bucket());
    // A device other than the first, so that HIP has to be told.
    double.set("devices", 2);
    for calls in [&["enter"][..], &["to_device", "to_host"], &["callback"]] {
        let card = Card::open(double, 1);
        for error in failures(&card, &bucket, || calls.iter().for_each(|call| _ = double.fail(call, 999))).await {
            assert_gpu_error(&error, 999);
        }
        calls.iter().for_each(|call| _ = double.fail(call, 0));
        card.fill(bucket.client().get(OBJECT), LARGE).await.gives(&object(1, LARGE));
    }
}

async fn a_copy_whose_end_nothing_can_show_keeps_its_memory(rig: &Rig) {
    let (card, double, bucket) = (rig.card(), rig.double(), rig.bucket().holding(SINGLE));
    let (client, buffer) = (bucket.client(), card.gpu.alloc(SINGLE).await.unwrap());
    double.set("stuck", 1).fail("callback", 998).fail("synchronize", 999);
    let (error, back) = client.get(OBJECT).fill(buffer).await.unwrap_err().into_parts();
    assert!(back.is_none(), "the device may still write to the buffer");
    assert_gpu_error(&error, 999);
    assert_eq!(double.seen("copies_pending"), 1);
    // Its staging is gone too, so nothing may wait for that.
    assert_gpu_error(&card.gpu.alloc(1).await.unwrap().write("x".into()).await.unwrap_err().into(), 999);
    drop((card, client));
    double.set("stuck", 0);
    eventually("the copy ends", || (double.seen("copies_pending"), double.seen("allocations")) == (0, 1)).await;
    a_moment().await;
    assert_eq!((double.seen("allocations"), double.seen("unpin.calls")), (1, 0));
}

async fn a_failure_half_way_completes_no_upload(rig: &Rig) {
    let (card, double, bucket) = (rig.card(), rig.double(), rig.bucket().holding(LARGE));
    let (client, source) = (bucket.client(), card.holding(&object(2, 3 * UPLOAD_PART)).await);
    double.set("to_host.after", 2).fail("to_host", 999).set("to_device.after", 2).fail("to_device", 999);
    assert_gpu_error(&client.put(OBJECT, source).await.unwrap_err(), 999);
    assert_gpu_error(&card.fill(client.get(OBJECT), LARGE).await.result.unwrap_err(), 999);
    assert_eq!(double.seen("copies_pending"), 0, "the buffer came back under a copy");
    assert_at_rest(&client).await;
    assert_eq!((bucket.count(Call::Complete), bucket.open_uploads()), (0, 0));
}

async fn failures_while_releasing_harm_nothing(rig: &Rig) {
    let (double, bucket) = (rig.double(), rig.bucket().holding(LARGE));
    let calls = ["free", "unpin", "stream_destroy"];
    calls.iter().for_each(|call| _ = double.fail(call, 999));
    for round in 1..=2 {
        rig.card().fill(bucket.client().get(OBJECT), LARGE).await.gives(&object(1, LARGE));
        eventually("each is tried", || calls.iter().all(|call| double.seen(&format!("{call}.calls")) >= round)).await;
    }
}

async fn a_broken_gpu_leaves_the_others_working(rig: &Rig) {
    let (double, bucket) = (rig.double(), rig.bucket().holding(LARGE));
    double.set("devices", 3).set("stuck", 0b001).set("faulty", 0b010).set("device_error", ILLEGAL_ADDRESS.into());
    let (client, cards) = (bucket.builder().threads(1).build().unwrap(), [0, 1, 2].map(|n| Card::open(double, n)));
    let stuck = tokio::spawn(client.get(OBJECT).fill(cards[0].gpu.alloc(LARGE).await.unwrap()));
    let broken = client.get(OBJECT).fill(cards[1].gpu.alloc(LARGE).await.unwrap()).await;
    assert_gpu_error(broken.unwrap_err().error(), ILLEGAL_ADDRESS);
    cards[2].fill(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));
    double.set("stuck", 0);
    assert_same(&cards[0].peek(&stuck.await.unwrap().unwrap().into_buffer()), &object(1, LARGE));
}

async fn an_allocation_behind_a_stuck_free_fails(rig: &Rig) {
    let (card, double) = (impatient(rig), rig.double());
    double.set("free.held", 1);
    drop(card.gpu.alloc(1).await.unwrap());
    assert_gpu_error(&card.gpu.alloc(1).await.unwrap_err().into(), NOT_READY);
    double.set("free.held", 0);
    drop(card.gpu.alloc(1).await.unwrap());
    eventually("nothing is left", || double.seen("allocations") == 0).await;
}

async fn a_capture_of_the_applications_is_not_spoilt(rig: &Rig) {
    let (card, double) = (rig.card(), rig.double().set("capturing", 1));
    drop(card.gpu.alloc(1).await.unwrap());
    eventually("it is freed", || double.seen("allocations") == 0).await;
}

async fn opening_and_asking_a_stuck_stream_spoil_no_capture(rig: &Rig) {
    let double = rig.double().set("capturing", 1);
    let buffer = impatient(rig).gpu.alloc(1).await.unwrap();
    double.set("stuck", 1);
    assert_gpu_error(&buffer.write("x".into()).await.unwrap_err().into(), NOT_READY);
    double.set("stuck", 0);
    eventually("it is freed", || double.seen("allocations") == 0).await;
}
