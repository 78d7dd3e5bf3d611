//! An object that is pinned to one version, and read at any offset.

use crate::prelude::*;
use objring::Buffer;
use std::io::SeekFrom;
use tokio::io::{AsyncReadExt, AsyncSeekExt};

on_both_drivers!(
    reads_at_any_offset_stop_at_the_end,
    twenty_seeks_fetch_little_more_than_they_read,
    read_ahead_grows_with_sequential_reads_and_stops_at_a_seek,
    random_seeks_and_reads_match_the_object,
    reading_from_start_to_end_verifies_the_checksum,
    a_replaced_object_is_never_mixed_in,
    what_cannot_be_pinned_is_refused,
);

/// How many bytes each GET has asked for.
fn asked(bucket: &Bucket) -> Vec<u64> {
    let len = |range: &str| {
        let (first, last) = range.strip_prefix("bytes=").unwrap().split_once('-').unwrap();
        last.parse::<u64>().unwrap() + 1 - first.parse::<u64>().unwrap()
    };
    bucket.requests(Call::Get).iter().map(|get| len(get.header("range").unwrap())).collect()
}

async fn reads_at_any_offset_stop_at_the_end(driver: Driver) {
    let (bucket, size) = (Bucket::start(driver).holding(LARGE), LARGE as u64);
    let open = bucket.client().get(OBJECT).open().await.unwrap();
    assert_eq!(open.size(), size);
    for (offset, len) in [(0, 1), (5, 3 * PART), (size - 10, 100), (0, LARGE), (size, 100), (u64::MAX, 1), (9, 0)] {
        let (filled, start) = (open.read_at(offset, guarded(len)).await.unwrap(), offset.min(size));
        assert_same(filled.bytes(), &generate(1, start..size.min(start + len as u64)));
        assert_eq!(filled.report().verified().is_some(), len == LARGE);
    }
    for destination in ALL {
        destination.range(open.get(), 7..size).await.gives(&generate(1, 7..size));
        destination.range(open.get(), size..size + 1).await.fails(ErrorKind::InvalidRange);
    }
    assert_eq!(bucket.count(Call::Head), 1);
    assert!(bucket.requests(Call::Get).iter().all(|get| get.header("if-match") == open.info().etag()));
}

async fn twenty_seeks_fetch_little_more_than_they_read(driver: Driver) {
    let bucket = Bucket::start(driver).holding(1 << 30);
    let client = bucket.builder().part_size(8 << 20).build().unwrap();
    let (mut open, mut read) = (client.get(OBJECT).open().await.unwrap(), [0; 4096]);
    for offset in (0..20).map(|nth| nth * 487_654_321 % (1 << 30)) {
        open.seek(SeekFrom::Start(offset)).await.unwrap();
        open.read_exact(&mut read).await.unwrap();
        assert_same(&read, &generate(1, offset..offset + 4096));
    }
    assert_eq!((asked(&bucket), client.snapshot().connections_opened), (vec![4096; 20], 1));
}

async fn read_ahead_grows_with_sequential_reads_and_stops_at_a_seek(driver: Driver) {
    let bucket = Bucket::start(driver).holding(1 << 30);
    let client = bucket.builder().part_size(MIB as u64).build().unwrap();
    let (mut open, mut read) = (client.get(OBJECT).open().await.unwrap(), [0; 4096]);
    for _ in 0..1024 {
        open.read_exact(&mut read).await.unwrap();
        open.stream_position().await.unwrap();
    }
    let sizes = asked(&bucket);
    assert!(sizes[0] == 4096 && sizes.is_sorted() && sizes.last() == Some(&(1 << 20)) && sizes.len() < 45, "{sizes:?}");
    open.seek(SeekFrom::End(-(1 << 29))).await.unwrap();
    assert_at_rest(&client).await;
    sleep(A_WHILE).await;
    open.read_exact(&mut read).await.unwrap();
    assert_eq!(asked(&bucket).last(), Some(&4096));
}

async fn random_seeks_and_reads_match_the_object(driver: Driver) {
    let (bucket, mut random) = (Bucket::start(driver).holding(LARGE), fastrand::Rng::with_seed(5));
    let (mut open, mut model) =
        (bucket.client().get(OBJECT).open().await.unwrap(), std::io::Cursor::new(object(1, LARGE)));
    for _ in 0..300 {
        let to = match random.u8(..4) {
            0 => SeekFrom::Start(random.u64(..LARGE as u64 + 9)),
            1 => SeekFrom::End(random.i64(-9000..9)),
            2 => SeekFrom::Current(random.i64(-300_000..3000)),
            _ => SeekFrom::Current(random.i64(0..100)),
        };
        assert_eq!(open.seek(to).await.ok(), model.seek(to).await.ok());
        let (len, mut read, mut expected) = (random.u64(..30_000), Vec::new(), Vec::new());
        (&mut open).take(len).read_to_end(&mut read).await.unwrap();
        (&mut model).take(len).read_to_end(&mut expected).await.unwrap();
        assert_same(&read, &expected);
    }
}

async fn reading_from_start_to_end_verifies_the_checksum(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match turn.call {
        Call::Head => turn.answer()?.with("x-amz-checksum-crc64nvme", "AAAAAAAAAAA=").send(turn.peer),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(LARGE);
    let (mut open, mut read) = (bucket.client().get(OBJECT).open().await.unwrap(), Vec::new());
    for _ in 0..2 {
        let error = open.read_to_end(&mut read).await.unwrap_err().downcast::<Error>().unwrap();
        assert!(error.kind() == ErrorKind::ChecksumMismatch && read.len() < LARGE, "{error}");
    }
}

async fn a_replaced_object_is_never_mixed_in(driver: Driver) {
    for is_versioned in [false, true] {
        let bucket = Bucket::start(driver).with(Quirks { is_versioned, ..Quirks::default() }).holding(LARGE);
        let mut open = bucket.client().get(OBJECT).open().await.unwrap();
        bucket.generate(KEY, 2, LARGE as u64);
        let (at, mut read) = (open.read_at(100, Buffer::new(100)).await.map_err(Error::from), Vec::new());
        let streamed = open.read_to_end(&mut read).await.map_err(|error| error.downcast::<Error>().unwrap());
        if is_versioned {
            assert_same(at.unwrap().bytes(), &generate(1, 100..200));
            assert_same(&read, &object(1, LARGE));
        } else {
            failure(at, ErrorKind::ObjectChanged);
            failure(streamed, ErrorKind::ObjectChanged);
        }
    }
}

async fn what_cannot_be_pinned_is_refused(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.without("etag").send(turn.peer)).holding(SMALL);
    failure(bucket.client().get(OBJECT).open().await, ErrorKind::Protocol);

    let bucket = Bucket::start(driver).holding(SMALL);
    let client = bucket.client();
    failure(client.get("s3://bucket/missing").open().await, ErrorKind::NotFound);
    failure(client.get(OBJECT).range(1..).open().await, ErrorKind::InvalidInput);
    failure(client.get(OBJECT).if_match("other").open().await, ErrorKind::PreconditionFailed);
    failure(client.get(OBJECT).open().await.unwrap().get().if_none_match("v1").await, ErrorKind::InvalidInput);
}
