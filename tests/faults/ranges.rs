//! Ranges: at the edges of an object, from servers that ignore or mangle them, and many in one call.

use crate::prelude::*;
use objring::Buffer;

on_both_drivers!(
    every_size_around_a_part_boundary_arrives_whole,
    offsets_past_32_bits_are_exact,
    an_empty_object_gives_no_bytes,
    an_object_that_appears_after_a_416_is_not_taken_for_empty,
    a_range_stops_at_the_end_and_cannot_start_past_it,
    a_whole_object_comes_from_a_server_that_ignores_range,
    a_cut_body_resumes_on_a_server_that_ignores_range,
    a_range_fails_on_a_server_that_ignores_it,
    a_200_with_a_partial_body_is_not_taken_for_the_whole,
    a_mangled_range_never_reaches_the_destination,
    a_buffer_that_is_too_small_is_left_untouched,
    near_ranges_share_a_request,
);

async fn every_size_around_a_part_boundary_arrives_whole(driver: Driver) {
    let bucket = Bucket::start(driver);
    let client = bucket.client();
    for len in [1, 4096, 8192, PART - 1, PART, PART + 1, 2 * PART, LARGE] {
        bucket.generate(KEY, 1, len as u64);
        for destination in ALL {
            destination.whole(client.get(OBJECT), len).await.gives(&object(1, len));
        }
    }
    assert_at_rest(&client).await;
}

async fn offsets_past_32_bits_are_exact(driver: Driver) {
    const SIZE: u64 = (5 << 30) + 1;
    let bucket = Bucket::start(driver);
    bucket.generate(KEY, 1, SIZE);
    let client = bucket.client();
    assert_eq!(client.head(OBJECT).await.unwrap().size(), Some(SIZE));
    assert_eq!(client.list("s3://bucket").stream().next().await.unwrap().unwrap().size(), SIZE);
    for start in [(2 << 30) - 512, (4 << 30) - 512, SIZE - 1024] {
        for destination in ALL {
            destination.range(client.get(OBJECT), start..start + 1024).await.gives(&generate(1, start..start + 1024));
            let sent = bucket.requests(Call::Get).pop().unwrap();
            assert_eq!(sent.header("range"), Some(&*format!("bytes={start}-{}", start + 1023)));
        }
    }
    let start = SIZE - LARGE as u64;
    for get in [client.get(OBJECT).suffix(LARGE as u64), client.get(OBJECT).range(start..)] {
        let tail = get.await.unwrap();
        assert_same(tail.bytes(), &generate(1, start..SIZE));
        assert_eq!(tail.info().size(), Some(SIZE));
    }
}

async fn an_empty_object_gives_no_bytes(driver: Driver) {
    let bucket = Bucket::start(driver).holding(0);
    let client = bucket.client();
    for destination in WHOLE {
        destination.whole(client.get(OBJECT), 0).await.gives(b"");
        destination.range(client.get(OBJECT), 0..100).await.gives(b"");
        destination.whole(client.get(OBJECT).suffix(100), 100).await.gives(b"");
    }
    for destination in ALL {
        destination.range(client.get(OBJECT), 0..0).await.gives(b"");
        destination.range(client.get("s3://bucket/missing"), 0..0).await.fails(ErrorKind::NotFound);
    }
}

async fn an_object_that_appears_after_a_416_is_not_taken_for_empty(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?;
        turn.store.generate(KEY, 2, SMALL as u64);
        response.send(turn.peer)
    });
    for destination in ALL {
        bucket.generate(KEY, 1, 0);
        destination.range(bucket.client().get(OBJECT), 0..100).await.fails(ErrorKind::ObjectChanged);
    }
}

async fn a_range_stops_at_the_end_and_cannot_start_past_it(driver: Driver) {
    let (bucket, size) = (Bucket::start(driver).holding(LARGE), LARGE as u64);
    let client = bucket.client();
    for destination in ALL {
        destination.range(client.get(OBJECT), 5..size + 999).await.gives(&generate(1, 5..size));
        destination.range(client.get(OBJECT), size..size + 1).await.fails(ErrorKind::InvalidRange);
    }
    assert_same(client.get(OBJECT).suffix(u64::MAX).await.unwrap().bytes(), &object(1, LARGE));
    assert_same(client.get(OBJECT).range(..=u64::MAX).await.unwrap().bytes(), &object(1, LARGE));
}

async fn a_whole_object_comes_from_a_server_that_ignores_range(driver: Driver) {
    for (ignore_every, concurrency) in [(1, 1), (1, 8), (2, 8), (3, 2)] {
        let bucket = Bucket::scripted(driver, move |turn| {
            turn.answer_ignoring(if turn.nth % ignore_every == 0 { &["range"] } else { &[] })?.send(turn.peer)
        });
        let bucket = bucket.holding(LARGE);
        let client = bucket.builder().concurrency(concurrency).build().unwrap();
        for destination in ALL {
            destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));
        }
        assert_at_rest(&client).await;
    }
}

async fn a_cut_body_resumes_on_a_server_that_ignores_range(driver: Driver) {
    for destination in WHOLE {
        let bucket = Bucket::scripted(driver, |turn| match turn.nth {
            0 => turn.cut_half_way(),
            _ => turn.answer_ignoring(&["range"])?.send(turn.peer),
        });
        let bucket = bucket.holding(SMALL);
        destination.whole(bucket.client().get(OBJECT), SMALL).await.gives(&object(1, SMALL));
    }
}

async fn a_range_fails_on_a_server_that_ignores_it(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer_ignoring(&["range"])?.send(turn.peer)).holding(LARGE);
    let client = bucket.client();
    for destination in ALL {
        destination.range(client.get(OBJECT), 100..200).await.fails(ErrorKind::Protocol);
        destination.range(client.get(OBJECT), 0..200).await.gives(&object(1, 200));
    }
    failure(client.get(OBJECT).suffix(100).await, ErrorKind::Protocol);
}

async fn a_200_with_a_partial_body_is_not_taken_for_the_whole(driver: Driver) {
    for dropped in ["none", "content-range"] {
        let bucket = Bucket::scripted(driver, move |turn| {
            Response { status: 200, ..turn.answer()?.without(dropped).without_checksum() }.send(turn.peer)
        });
        let bucket = bucket.holding(LARGE);
        let client = bucket.client();
        for destination in WHOLE {
            destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));
        }
        for (destination, span) in ALL.into_iter().flat_map(|each| [(each, 100..200), (each, 0..2 * PART as u64)]) {
            match destination.range(client.get(OBJECT), span.clone()).await {
                outcome if dropped == "none" => drop(outcome.gives(&generate(1, span))),
                outcome => drop(outcome.fails(ErrorKind::Protocol)),
            }
        }
    }
}

async fn a_mangled_range_never_reaches_the_destination(driver: Driver) {
    let mangles: [fn(Response) -> Response; 7] = [
        |response| response.with("content-range", "bytes 101-200/3000"),
        |response| response.with("content-range", "bytes 0-99/3000"),
        |response| response.with("content-range", "bytes 100-199/150"),
        |response| response.with("content-range", "bytes 199-100/3000"),
        |response| response.without("content-range"),
        |response| Response { body: response.body.slice(0..50), ..response },
        |response| {
            Response { body: response.body.slice(0..50), ..response }.with("content-range", "bytes 100-149/3000")
        },
    ];
    for mangle in mangles {
        let bucket = Bucket::scripted(driver, move |turn| mangle(turn.answer()?).send(turn.peer)).holding(SMALL);
        let client = bucket.client();
        for destination in ALL {
            destination.range(client.get(OBJECT), 100..200).await.fails(ErrorKind::Protocol);
        }
        let (_, buffer) = client.get(OBJECT).range(100..200).fill(guarded(100)).await.unwrap_err().into_parts();
        assert!(is_untouched(&buffer.unwrap()));
        assert_eq!(client.snapshot().connections, 0);
    }
}

async fn a_buffer_that_is_too_small_is_left_untouched(driver: Driver) {
    let bucket = Bucket::start(driver).holding(SMALL);
    let client = bucket.client();
    let (error, buffer) = client.get(OBJECT).fill(guarded(SMALL - 1)).await.unwrap_err().into_parts();
    assert_eq!(error.kind(), ErrorKind::BufferTooSmall);
    assert!(is_untouched(&buffer.unwrap()));

    let roomy: Buffer = client.get(OBJECT).fill(guarded(SMALL + 100)).await.unwrap().into_buffer();
    assert_same(&roomy[..SMALL], &object(1, SMALL));
    assert!(is_untouched(&roomy[SMALL..]));
}

async fn near_ranges_share_a_request(driver: Driver) {
    let bucket = Bucket::start(driver).holding(LARGE);
    let wanted = [9000..9100, 0..100, 50..60, 1100..1200, 7..7, 2201..2300, 0..100];
    let got = bucket.client().get(OBJECT).merge_gap(1000).ranges(wanted.clone()).await.unwrap();
    assert_eq!(got.parts(), wanted.map(|range| generate(1, range)));
    let mut sent: Vec<_> =
        bucket.requests(Call::Get).iter().map(|get| get.header("range").unwrap().to_owned()).collect();
    sent.sort();
    assert_eq!(sent, ["bytes=0-1199", "bytes=2201-2299", "bytes=9000-9099"]);
}
