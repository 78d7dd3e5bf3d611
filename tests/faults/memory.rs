//! The memory limit, and callers who sit on what it counts.

use crate::prelude::*;
use futures_util::FutureExt;
use futures_util::future::join_all;

on_both_drivers!(
    transfers_go_on_while_the_caller_holds_ten_times_the_limit,
    transfers_of_every_kind_share_a_tight_limit,
    a_late_first_part_and_a_slow_consumer_stay_within_the_limit,
    idle_writers_block_nothing_else,
    #[ignore = "slow"]
    a_call_fails_for_memory_only_once_an_idle_writer_has_sat_on_it,
    writers_that_need_many_times_the_limit_all_finish,
    read_ahead_is_taken_back_when_others_need_the_memory,
    unread_readers_block_nothing_else,
    an_unread_reader_that_cannot_resume_gives_way_only_if_it_must,
    #[ignore = "slow"]
    unread_streams_of_results_block_nothing_else,
);

const LIMIT: u64 = 2 << 20;

async fn transfers_go_on_while_the_caller_holds_ten_times_the_limit(driver: Driver) {
    let bucket = Bucket::start(driver).holding(MIB / 2);
    let client = bucket.builder().memory_limit(LIMIT).concurrency(8).build().unwrap();
    let mut held: Vec<_> = client.get_many([OBJECT; 40]).try_collect().await.unwrap();
    held.push(client.get(OBJECT).await.unwrap());
    let expected = object(1, MIB / 2);
    held.iter().for_each(|got| assert_same(got.bytes(), &expected));
    assert!(client.snapshot().memory_peak <= LIMIT);
    assert_at_rest(&client).await;
}

async fn transfers_of_every_kind_share_a_tight_limit(driver: Driver) {
    let (bucket, expected) = (Bucket::start(driver).holding(MIB), object(1, MIB));
    let client = bucket.builder().memory_limit(LIMIT).concurrency(3).build().unwrap();
    for outcome in join_all(ALL.repeat(4).into_iter().map(|each| each.whole(client.get(OBJECT), MIB))).await {
        outcome.gives(&expected);
    }
    assert_at_rest(&client).await;
}

async fn a_late_first_part_and_a_slow_consumer_stay_within_the_limit(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        let response = turn.answer()?;
        response.send_only(turn.peer, 0)?;
        if turn.nth == 0 {
            held.wait();
        }
        response.send_body(turn.peer, 0..response.body.len())
    });
    let bucket = bucket.holding(16 * MIB);
    let client = bucket.builder().memory_limit(LIMIT).part_size(LIMIT / 4).build().unwrap();
    let mut reader = client.get(OBJECT).reader().await.unwrap();
    sleep(A_WHILE).await;
    gate.open();
    let mut offset = 0;
    while let Some(chunk) = reader.chunk().await.unwrap() {
        assert_same(&chunk, &generate(1, offset..offset + chunk.len() as u64));
        offset += chunk.len() as u64;
        sleep(Duration::from_millis(u64::from(offset > 4 << 20))).await;
    }
    assert_eq!(offset, 16 << 20);
    assert!(client.snapshot().memory_peak <= LIMIT);
}

async fn assert_small_calls_proceed(client: &Client) {
    let calls = async {
        assert_eq!(client.list("s3://bucket").stream().next().await.unwrap().unwrap().key(), KEY);
        assert_same(client.get(OBJECT).range(..100).await.unwrap().bytes(), &object(1, 100));
        client.put("s3://bucket/small", "x").await.unwrap();
    };
    tokio::time::timeout(Duration::from_secs(30), calls).await.expect("small calls are blocked");
}

async fn idle_writers_block_nothing_else(driver: Driver) {
    let bucket = Bucket::start(driver).holding(MIB);
    let client = bucket.builder().concurrency(2).memory_limit(UPLOAD_PART as u64).build().unwrap();
    let mut writers: Vec<_> = (0..20).map(|n| client.upload(("bucket", format!("w{n}"))).writer().unwrap()).collect();
    for writer in &mut writers {
        writer.put(b"a few bytes").await.unwrap();
    }
    assert_small_calls_proceed(&client).await;
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, MIB));
    for writer in writers {
        assert_eq!(bucket.bytes(writer.finish().await.unwrap().location().key()), "a few bytes");
    }
}

async fn a_call_fails_for_memory_only_once_an_idle_writer_has_sat_on_it(driver: Driver) {
    let bucket = Bucket::start(driver).holding(2 * MIB);
    let client = bucket.builder().memory_limit(UPLOAD_PART as u64).stall_timeout(STALL).build().unwrap();
    let [mut idle, mut other] = ["idle", "other"].map(|key| client.upload(("bucket", key)).writer().unwrap());
    idle.put(&object(2, 4 * MIB)).await.unwrap();
    assert_small_calls_proceed(&client).await;

    let bytes = object(3, 2 * MIB);
    let (write, get) = tokio::select! {
        both = async { tokio::join!(other.put(&bytes), client.get(OBJECT).into_future()) } => both,
        // What other callers do meanwhile gives no hope.
        () = async { loop { client.get(OBJECT).range(..300_000).await.unwrap(); sleep(A_WHILE).await } } => unreachable!(),
    };
    for error in [failure(write, ErrorKind::MemoryFull), failure(get, ErrorKind::MemoryFull)] {
        assert!(error.to_string().contains("unfinished writers"), "{error}");
    }
    failure(other.finish().await, ErrorKind::MemoryFull);

    // A writer that is only slow is waited for, however long it takes.
    let trickle = async {
        for _ in 0..3 {
            sleep(2 * STALL).await;
            idle.put(&object(2, MIB / 4)).await.unwrap();
        }
        idle.finish().await.unwrap();
    };
    assert_same(tokio::join!(client.get(OBJECT).into_future(), trickle).0.unwrap().bytes(), &object(1, 2 * MIB));
    assert_eq!(bucket.keys(), ["idle", KEY, "small"]);
}

async fn writers_that_need_many_times_the_limit_all_finish(driver: Driver) {
    let (bucket, bytes) = (Bucket::start(driver), object(1, MULTIPART));
    let client = bucket.builder().memory_limit(2 * UPLOAD_PART as u64).build().unwrap();
    let write = async |key: usize| {
        let mut writer = client.upload(("bucket", key.to_string())).writer().unwrap();
        for piece in bytes.chunks(100_000) {
            writer.put(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
        writer.finish().await.unwrap();
        assert_same(&bucket.bytes(&key.to_string()), &bytes);
    };
    join_all((0..8).map(write)).await;
    assert!(client.snapshot().memory_peak <= 2 * UPLOAD_PART as u64);
    assert_at_rest(&client).await;
}

async fn read_ahead_is_taken_back_when_others_need_the_memory(driver: Driver) {
    let (bucket, whole) = (distant(driver).holding(6 * MIB), object(1, 6 * MIB));
    let client = bucket.builder().concurrency(4).memory_limit(LIMIT).part_size(LIMIT / 8).build().unwrap();
    let (mut reader, mut bytes) = (client.get(OBJECT).reader().await.unwrap(), Vec::new());
    for _ in 0..2 {
        let until = bytes.len() + 2 * MIB;
        while bytes.len() < until {
            bytes.extend(reader.chunk().await.unwrap().unwrap());
        }
        eventually("it has read ahead", || client.snapshot().memory_parked > LIMIT / 8).await;
        assert_same(client.get(OBJECT).range(..LIMIT).await.unwrap().bytes(), &whole[..LIMIT as usize]);
    }
    while let Some(chunk) = reader.chunk().await.unwrap() {
        bytes.extend(chunk);
    }
    assert_same(&bytes, &whole);
    let report = reader.report().unwrap();
    assert!(report.verified().is_some() && report.bytes() == 6 << 20 && report.retries() == 0, "{report:?}");
    assert_at_rest(&client).await;
}

async fn unread_readers_block_nothing_else(driver: Driver) {
    let bucket = Bucket::start(driver).holding(4 * MIB);
    let client = bucket.builder().concurrency(2).memory_limit(LIMIT).part_size(LIMIT / 4).build().unwrap();
    let mut readers = Vec::new();
    for _ in 0..6 {
        readers.push(client.get(OBJECT).reader().await.unwrap());
    }
    assert_small_calls_proceed(&client).await;
    assert_same(client.get(OBJECT).range(..LIMIT).await.unwrap().bytes(), &object(1, LIMIT as usize));
    for reader in readers {
        assert_same(&reader.try_collect::<Vec<_>>().await.unwrap().concat(), &object(1, 4 * MIB));
    }
    assert_at_rest(&client).await;
}

async fn an_unread_reader_that_cannot_resume_gives_way_only_if_it_must(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.without("etag").send(turn.peer)).holding(MIB);
    let client = bucket.builder().concurrency(1).stall_timeout(STALL).build().unwrap();
    let reader = client.get(OBJECT).reader().await.unwrap();
    sleep(STALL + A_WHILE).await;
    assert_same(&reader.try_collect::<Vec<_>>().await.unwrap().concat(), &object(1, MIB));

    let reader = client.get(OBJECT).reader().await.unwrap();
    assert_small_calls_proceed(&client).await;
    failure(reader.try_collect::<Vec<_>>().await, ErrorKind::Protocol);
}

/// Together the streams have more calls waiting for memory than the client admits at once.
async fn unread_streams_of_results_block_nothing_else(driver: Driver) {
    let bucket =
        Bucket::scripted(driver, |turn| match turn.request.header("if-match").or(turn.request.header("range")) {
            None if turn.call == Call::Get => turn.answer()?.send_only(turn.peer, 0).and_then(|()| turn.peer.close()),
            _ => turn.serve(),
        });
    let bucket = bucket.holding(MIB / 4);
    let client = bucket.builder().memory_limit(LIMIT).concurrency(128).part_size(LIMIT).build().unwrap();
    let mut streams: Vec<_> = (0..10).map(|_| client.get_many([OBJECT; 128])).collect();
    for stream in &mut streams {
        tokio::task::unconstrained(stream.next()).now_or_never();
    }
    eventually("the streams wait for memory", || client.snapshot().memory_waiting > 1000).await;
    assert_small_calls_proceed(&client).await;
    drop(streams);
    assert_at_rest(&client).await;
}
