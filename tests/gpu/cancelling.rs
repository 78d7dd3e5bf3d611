//! A future that is dropped leaves the device its memory until the copy is over. The doubles count every breach.

use crate::prelude::*;

on_any_gpu!(transfers_dropped_at_any_moment_leave_staging_usable);
on_the_doubles!(memory_outlives_a_dropped_future, memory_outlives_a_stopped_ring, a_timeout_returns_no_busy_buffer);

async fn transfers_dropped_at_any_moment_leave_staging_usable(rig: &Rig) {
    let card = Card::with(&rig.library, 0, |settings| settings.staging_size(8 * MIB));
    let (bucket, content) = (rig.bucket().holding(MULTIPART), object(1, MULTIPART));
    let (client, source) = (bucket.builder().part_size(2 * MIB as u64).build().unwrap(), card.holding(&content).await);
    for milliseconds in 0..16 {
        let download = client.get(OBJECT).fill(card.gpu.alloc(MULTIPART).await.unwrap());
        let upload = client.put("s3://bucket/written", source.clone()).into_future();
        let both = async { tokio::join!(download, upload) };
        let _ = tokio::time::timeout(Duration::from_millis(milliseconds), both).await;
    }
    card.fill(client.get(OBJECT), MULTIPART).await.gives(&content);
    client.put("s3://bucket/written", source).await.unwrap();
    assert_same(&bucket.bytes("written"), &content);
    assert_at_rest(&client).await;
}

/// Starts one copy of each kind on a stuck device, drops the futures and the GPU, and returns the client.
async fn abandon_copies(rig: &Rig, bucket: &Bucket) -> objring::Client {
    let (gpu, double, client) = (rig.double().settings().open(0).unwrap(), rig.double(), bucket.client());
    let alloc = async || gpu.alloc(SINGLE).await.unwrap();
    let (filled, sent, written, read) = (alloc().await, alloc().await, alloc().await, alloc().await);
    double.set("stuck", 1);
    tokio::select! {
        _ = client.get(OBJECT).fill(filled) => panic!("the download ended"),
        _ = client.put("s3://bucket/written", sent) => panic!("the upload ended"),
        _ = written.write(object(1, SINGLE)) => panic!("the write ended"),
        _ = async move { read.read().await } => panic!("the read ended"),
        () = eventually("all four wait for the device", || double.seen("copies_pending") >= 4) => client,
    }
}

async fn assert_released_only_afterwards(double: &Double) {
    a_moment().await;
    assert_eq!(["free.calls", "unpin.calls", "release.calls"].map(|counter| double.seen(counter)), [0; 3]);
    double.set("stuck", 0);
    let held = || ["allocations", "pinned_bytes", "streams", "contexts"].map(|counter| double.seen(counter));
    eventually("everything is released", || held() == [0; 4]).await;
}

async fn memory_outlives_a_dropped_future(rig: &Rig) {
    let bucket = rig.bucket().holding(SINGLE);
    let client = abandon_copies(rig, &bucket).await;
    assert_released_only_afterwards(rig.double()).await;
    assert_at_rest(&client).await;
    assert_eq!(bucket.keys(), [KEY]);
}

async fn memory_outlives_a_stopped_ring(rig: &Rig) {
    let bucket = rig.bucket().holding(SINGLE);
    let client = abandon_copies(rig, &bucket).await;
    // A ring that stops waits for its copies.
    let stopping = tokio::task::spawn_blocking(|| drop(client));
    assert_released_only_afterwards(rig.double()).await;
    stopping.await.unwrap();
}

async fn a_timeout_returns_no_busy_buffer(rig: &Rig) {
    let (card, double, bucket) = (rig.card(), rig.double(), rig.bucket().holding(SINGLE));
    let client = bucket.client();
    // So that the timeout falls during the copy, and not during the first use of the device or the server.
    card.fill(client.get(OBJECT), SINGLE).await.gives(&object(1, SINGLE));
    let buffer = card.gpu.alloc(SINGLE).await.unwrap();
    double.set("latency_us", 500_000);
    let (error, back) =
        client.get(OBJECT).timeout(Duration::from_millis(100)).fill(buffer).await.unwrap_err().into_parts();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(back.is_none() || double.seen("copies_pending") == 0, "the buffer came back under a copy");
}
