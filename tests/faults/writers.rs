//! A writer that shares the caller's bytes, and one that is told their exact size.

use crate::prelude::*;

on_both_drivers!(
    shared_bytes_are_not_copied_and_keep_to_the_limit,
    copied_and_shared_bytes_keep_their_order,
    an_exact_size_is_enforced,
    one_task_feeds_many_writers_without_waiting,
);

async fn shared_bytes_are_not_copied_and_keep_to_the_limit(driver: Driver) {
    let (bucket, bytes) = (Bucket::start(driver), bytes::Bytes::from(object(1, 2 * MULTIPART).to_vec()));
    let client = bucket.builder().memory_limit(UPLOAD_PART as u64).build().unwrap();
    let mut writer = client.upload(OBJECT).writer().unwrap();
    writer.put_bytes(bytes.slice(..MIB)).await.unwrap();
    assert!(!bytes.is_unique());
    writer.put_bytes(bytes.slice(MIB..)).await.unwrap();
    assert!(writer.finish().await.unwrap().report().verified().is_some());
    assert_same(&bucket.bytes(KEY), &bytes);
    assert!((UPLOAD_PART..UPLOAD_PART + PART).contains(&(client.snapshot().memory_peak as usize)));
    eventually("the bytes are let go", || bytes.is_unique()).await;
}

async fn copied_and_shared_bytes_keep_their_order(driver: Driver) {
    let (bucket, whole) = (Bucket::start(driver), object(1, 3 * MULTIPART));
    let (client, mut random, mut rest) = (bucket.client(), fastrand::Rng::with_seed(1), whole.clone());
    let mut writer = client.upload(OBJECT).writer().unwrap();
    while !rest.is_empty() {
        let scale = random.u32(..21);
        let piece = rest.split_to(rest.len().min(random.usize(..1 << scale)));
        if random.bool() { writer.put(&piece).await } else { writer.put_bytes(piece).await }.unwrap();
    }
    writer.finish().await.unwrap();
    assert_same(&bucket.bytes(KEY), &whole);
    assert_at_rest(&client).await;
}

async fn an_exact_size_is_enforced(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for size in [0, SMALL, UPLOAD_PART, MULTIPART] {
        let start = || client.upload(OBJECT).exact_size(size as u64).writer().unwrap();
        bucket.generate(KEY, 1, 9);
        let mut long = start();
        long.put(&object(2, size)).await.unwrap();
        assert!(failure(long.put_bytes("x").await, ErrorKind::InvalidInput).to_string().contains("exact size"));
        failure(long.finish().await, ErrorKind::InvalidInput);
        if let Some(fewer) = size.checked_sub(1) {
            let mut short = start();
            short.put(&object(2, fewer)).await.unwrap();
            failure(short.finish().await, ErrorKind::InvalidInput);
        }
        assert_at_rest(&client).await;
        assert_eq!((bucket.bytes(KEY), bucket.open_uploads()), (object(1, 9), 0));

        let mut right = start();
        right.put(&object(2, size)).await.unwrap();
        right.finish().await.unwrap();
        assert_same(&bucket.bytes(KEY), &object(2, size));
    }
}

async fn one_task_feeds_many_writers_without_waiting(driver: Driver) {
    let (bucket, piece) = (Bucket::start(driver), object(1, MIB / 4));
    let client = bucket.builder().memory_limit(32 * MIB as u64).build().unwrap();
    let mut writers: Vec<_> = (0..12).map(|key| client.upload(("bucket", key.to_string())).writer().unwrap()).collect();
    for _ in 0..8 {
        for writer in &mut writers {
            futures_util::FutureExt::now_or_never(writer.put(&piece)).expect("there is room").unwrap();
        }
    }
}
