//! Many ranges into many of the caller's buffers, and a buffer that is made once the size is known.

use crate::prelude::*;
use objring::Buffer;
use std::ops::Range;

on_both_drivers!(
    ranges_in_any_order_land_in_their_buffers,
    gaps_are_discarded_and_count_against_no_limit,
    a_cut_reply_resumes_between_and_within_slices,
    buffers_come_back_after_a_failure,
    no_byte_of_a_second_version_lands,
    a_buffer_is_made_once_the_size_is_known,
);

fn slices(ranges: &[Range<u64>]) -> Vec<(u64, Buffer)> {
    ranges.iter().map(|range| (range.start, guarded((range.end - range.start) as usize))).collect()
}

async fn assert_scatters(get: objring::Get, ranges: &[Range<u64>]) {
    let filled = get.scatter(slices(ranges)).await.unwrap();
    assert_eq!(filled.report().bytes(), ranges.iter().map(|range| range.end - range.start).sum::<u64>());
    let buffers = filled.into_buffer();
    assert_eq!(buffers.len(), ranges.len());
    buffers.iter().zip(ranges).for_each(|(buffer, range)| assert_same(buffer, &generate(1, range.clone())));
}

async fn ranges_in_any_order_land_in_their_buffers(driver: Driver) {
    let (bucket, size) = (Bucket::start(driver).holding(LARGE), LARGE as u64);
    let (client, mut random) = (bucket.client(), fastrand::Rng::with_seed(3));
    assert_scatters(client.get(OBJECT).merge_gap(1000), &[9000..9100, 0..100, 7..7, 1100..1200]).await;
    assert_eq!(bucket.count(Call::Get), 2);
    assert_scatters(client.get(OBJECT), &[]).await;
    assert_scatters(client.get(OBJECT), &[0..size, 0..size, 5..6]).await;
    let open = client.get(OBJECT).open().await.unwrap();
    for round in 0..20 {
        let range = |_| {
            let (start, scale) = (random.u64(..size), random.u32(..18));
            start..size.min(start + random.u64(..1 << scale))
        };
        let ranges: Vec<_> = (0..30).map(range).collect();
        assert_scatters(if round % 2 == 0 { open.get() } else { client.get(OBJECT) }, &ranges).await;
    }
    assert_at_rest(&client).await;
}

async fn gaps_are_discarded_and_count_against_no_limit(driver: Driver) {
    let bucket = Bucket::start(driver).holding(20 * MIB);
    let client = bucket.builder().memory_limit(4 * MIB as u64).part_size(4 * MIB as u64).build().unwrap();
    let ranges: Vec<_> = (0..20).map(|nth| nth << 20..(nth << 20) + (16 << 10)).collect();
    let got = client.get(OBJECT).ranges(ranges.clone()).await.unwrap();
    assert!(got.parts().iter().eq(&ranges.iter().map(|range| generate(1, range.clone())).collect::<Vec<_>>()));
    assert_eq!((client.snapshot().memory_peak, got.report().bytes(), bucket.count(Call::Get)), (20 << 14, 20 << 14, 5));
}

async fn a_cut_reply_resumes_between_and_within_slices(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.nth % 4 < 3 { turn.cut_half_way() } else { turn.serve() });
    let bucket = bucket.holding(LARGE);
    assert_scatters(bucket.client().get(OBJECT), &[0..100, 30_000..50_000, 59_000..60_000]).await;
    assert_eq!(bucket.count(Call::Get), 4);
}

async fn buffers_come_back_after_a_failure(driver: Driver) {
    let (bucket, size) = (Bucket::start(driver).holding(SMALL), SMALL as u64);
    let client = bucket.client();
    for (get, last, kind) in [
        (client.get("s3://bucket/missing"), 50..60, ErrorKind::NotFound),
        (client.get(OBJECT).range(1..), 50..60, ErrorKind::InvalidInput),
        (client.get(OBJECT), size - 5..size + 5, ErrorKind::InvalidRange),
        (client.get(OBJECT), u64::MAX - 10..u64::MAX, ErrorKind::InvalidRange),
    ] {
        let (error, back) = get.scatter(slices(&[0..3, last])).await.unwrap_err().into_parts();
        assert_eq!((error.kind(), back.unwrap().iter().map(|buffer| buffer.len()).collect()), (kind, vec![3, 10]));
    }
}

async fn no_byte_of_a_second_version_lands(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        turn.store.generate(KEY, 2, LARGE as u64);
        response.send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    let get = bucket.builder().concurrency(1).build().unwrap().get(OBJECT).merge_gap(0);
    let (error, back) = get.scatter(slices(&[0..100, 200..300])).await.unwrap_err().into_parts();
    assert!(error.kind() == ErrorKind::ObjectChanged && is_untouched(&back.unwrap()[1]), "{error}");
}

async fn a_buffer_is_made_once_the_size_is_known(driver: Driver) {
    let bucket = Bucket::start(driver).holding(LARGE);
    let client = bucket.client();
    let exact = async |info: objring::ObjectInfo, len| {
        assert!(objring::runtime::Handle::current().is_none() && info.size() == Some(LARGE as u64));
        Ok::<_, Error>(Buffer::new(len))
    };
    assert_same(&client.get(OBJECT).fill_with(exact).await.unwrap().into_buffer(), &object(1, LARGE));
    assert_eq!((bucket.count(Call::Head), bucket.count(Call::Get)), (0, 5));
    assert_eq!(client.get(OBJECT).suffix(10).fill_with(exact).await.unwrap().into_buffer().len(), 10);

    let (error, back) = client.get("s3://bucket/missing").fill_with(exact).await.unwrap_err().into_parts();
    assert!(error.kind() == ErrorKind::NotFound && back.is_none());
    let short = client.get(OBJECT).fill_with(async |_, len| Ok::<_, Error>(guarded(len - 1))).await;
    let (error, back) = short.unwrap_err().into_parts();
    assert!(error.kind() == ErrorKind::BufferTooSmall && is_untouched(&back.unwrap()));
    let refused = client.get(OBJECT).fill_with(async |_, _| Err::<Buffer, _>("over my quota")).await;
    assert!(failure(refused.map_err(Error::from), ErrorKind::Io).to_string().contains("over my quota"));
    assert_at_rest(&client).await;
}
