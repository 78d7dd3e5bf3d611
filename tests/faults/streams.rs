//! Readers, writers and streams of many calls move only as fast as their other end.

use crate::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

on_both_drivers!(
    a_reader_fetches_only_as_far_ahead_as_it_keeps_up,
    slow_readers_outnumber_the_sockets_without_closing_one_for_each_chunk,
    #[ignore = "slow"]
    an_unread_reader_gives_up_its_connection_in_time,
    a_dropped_reader_stops_fetching,
    #[ignore = "slow"]
    a_writer_waits_for_the_server,
    a_writer_that_has_failed_stays_failed,
    get_many_takes_input_only_as_it_has_room,
    put_many_takes_input_only_as_it_has_room,
    one_failure_does_not_end_the_rest,
    a_reader_feeds_a_writer_at_a_limit_of_one_part,
);

async fn a_reader_fetches_only_as_far_ahead_as_it_keeps_up(driver: Driver) {
    let bucket = distant(driver).holding(100 * PART);
    let client = bucket.builder().concurrency(4).build().unwrap();
    let (mut reader, mut bytes) = (client.get(OBJECT).reader().await.unwrap(), vec![0; 30 * PART]);
    sleep(A_WHILE).await;
    assert_eq!(bucket.count(Call::Get), 1);
    reader.read_exact(&mut bytes).await.unwrap();
    eventually("it reads ahead", || bucket.count(Call::Get) >= 34).await;
    sleep(A_WHILE).await;
    assert!(bucket.count(Call::Get) <= 48, "{} requests", bucket.count(Call::Get));
    eventually("an idle reader is no load on the server", || client.snapshot().requests_active == 0).await;
    reader.read_to_end(&mut bytes).await.unwrap();
    assert_same(&bytes, &object(1, 100 * PART));
}

async fn a_dropped_reader_stops_fetching(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| if turn.nth == 0 { turn.serve() } else { turn.peer.stay_silent() });
    bucket.generate(KEY, 1, 1 << 40);
    let client = bucket.builder().concurrency(4).stall_timeout(600 * STALL).build().unwrap();
    let mut reader = client.get(OBJECT).reader().await.unwrap();
    let mut more_than_comes = vec![0; PART + 1];
    tokio::select! {
        read = reader.read_exact(&mut more_than_comes) => panic!("{read:?}"),
        () = eventually("later parts are under way", || bucket.count(Call::Get) >= 3) => drop(reader),
    }
    eventually("their connections close", || bucket.server.connections_open() == 0).await;
    assert_at_rest(&client).await;
    assert!(bucket.count(Call::Get) <= 5);
}

async fn slow_readers_outnumber_the_sockets_without_closing_one_for_each_chunk(driver: Driver) {
    let (bucket, whole) = (Bucket::start(driver).holding(2 * MIB), object(1, 2 * MIB));
    let client = bucket.builder().connections(2).part_size(8 * MIB as u64).build().unwrap();
    let mut readers = Vec::new();
    for _ in 0..10 {
        readers.push(client.get(OBJECT).reader().await.unwrap());
    }
    for piece in whole.chunks(PART) {
        for reader in &mut readers {
            let mut read = vec![0; PART];
            reader.read_exact(&mut read).await.unwrap();
            assert_same(&read, piece);
        }
    }
    for reader in &mut readers {
        assert!(reader.chunk().await.unwrap().is_none() && reader.report().unwrap().verified().is_some());
    }
    let now = client.snapshot();
    assert!(now.connections_peak == 2 && now.connections_opened <= 14 && now.retries == 0, "{now:?}");
}

async fn an_unread_reader_gives_up_its_connection_in_time(driver: Driver) {
    let bucket = Bucket::start(driver).holding(8 * MIB);
    let client = bucket.builder().part_size(8 * MIB as u64).build().unwrap();
    let reader = client.get(OBJECT).reader().await.unwrap();
    eventually("its reply is suspended", || client.snapshot().requests_suspended == 1).await;
    eventually("its connection is closed", || client.snapshot().connections == 0).await;
    assert_same(&reader.try_collect::<Vec<_>>().await.unwrap().concat(), &object(1, 8 * MIB));
}

async fn a_writer_waits_for_the_server(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        if turn.call == Call::Part {
            held.wait();
        }
        turn.serve()
    });
    let client = bucket.builder().concurrency(1).build().unwrap();
    let (bytes, (taken, count)) = (object(1, 4 * UPLOAD_PART), counter());
    let (mut writer, source) = (client.upload(OBJECT).writer().unwrap(), bytes.clone());
    let writing = tokio::spawn(async move {
        for piece in source.chunks(MIB) {
            writer.write_all(piece).await?;
            count.fetch_add(piece.len(), SeqCst);
        }
        writer.shutdown().await
    });
    eventually("two parts are taken", || taken.load(SeqCst) >= 2 * UPLOAD_PART).await;
    sleep(A_WHILE).await;
    assert_eq!(taken.load(SeqCst), 2 * UPLOAD_PART);
    gate.open();
    writing.await.unwrap().unwrap();
    assert_same(&bucket.bytes(KEY), &bytes);
}

async fn a_writer_that_has_failed_stays_failed(driver: Driver) {
    let bucket =
        Bucket::scripted(
            driver,
            |turn| if turn.is(Call::Part, 0) { turn.refuse(403, "AccessDenied") } else { turn.serve() },
        );
    let mut writer = bucket.builder().concurrency(1).build().unwrap().upload(OBJECT).writer().unwrap();
    let _ = writer.put(&vec![1; MULTIPART]).await;
    // The writer hears of the failure only once the upload has been aborted.
    while writer.put(b"more").await.is_ok() {
        sleep(Duration::from_millis(5)).await;
    }
    failure(writer.put(b"more").await, ErrorKind::AccessDenied);
    assert!(writer.flush().await.is_err());
    failure(writer.finish().await, ErrorKind::AccessDenied);
    assert_eq!((bucket.content(KEY), bucket.open_uploads()), (None, 0));
}

async fn get_many_takes_input_only_as_it_has_room(driver: Driver) {
    let (bucket, taken) = (Bucket::start(driver).holding(SMALL), AtomicUsize::new(0));
    let client = bucket.builder().concurrency(4).build().unwrap();
    let mut results = client.get_many(std::iter::repeat(OBJECT).inspect(|_| _ = taken.fetch_add(1, SeqCst)));
    for given in 1..50 {
        assert_same(results.next().await.unwrap().unwrap().bytes(), &object(1, SMALL));
        assert!(taken.load(SeqCst) <= given + 4);
    }
    drop(results);
    assert_at_rest(&client).await;
}

async fn put_many_takes_input_only_as_it_has_room(driver: Driver) {
    let (bucket, taken) = (Bucket::start(driver), AtomicUsize::new(0));
    let client = bucket.builder().concurrency(4).build().unwrap();
    let objects = std::iter::repeat_with(|| taken.fetch_add(1, SeqCst).to_string());
    let mut results = client.put_many(objects.map(|key| (("bucket", key.clone()), key)));
    for given in 1..50 {
        let written = results.next().await.unwrap().unwrap();
        assert_eq!(bucket.bytes(written.location().key()), written.location().key());
        assert!(taken.load(SeqCst) <= given + 4);
    }
}

async fn one_failure_does_not_end_the_rest(driver: Driver) {
    let bucket = Bucket::start(driver).holding(LARGE);
    let results: Vec<_> = bucket.client().get_many(["s3://bucket/missing", "no url", OBJECT, OBJECT]).collect().await;
    let mut kinds: Vec<String> =
        results.iter().filter_map(|got| Some(format!("{:?}", got.as_ref().err()?.kind()))).collect();
    kinds.sort();
    assert_eq!(kinds, ["InvalidInput", "NotFound"]);
    assert_eq!(results.iter().flatten().filter(|got| got.bytes() == &object(1, LARGE)).count(), 2);
}

async fn a_reader_feeds_a_writer_at_a_limit_of_one_part(driver: Driver) {
    let bucket = Bucket::start(driver).holding(2 * MULTIPART);
    for connections in [1, 8] {
        let builder = bucket.builder().threads(4).connections(connections).part_size(MIB as u64);
        let client = builder.memory_limit(UPLOAD_PART as u64).build().unwrap();
        let (mut reader, mut start) = (client.get(OBJECT).reader().await.unwrap(), vec![0; 2 * MIB]);
        // The reader has every chance to take the memory that the writer needs.
        reader.read_exact(&mut start).await.unwrap();
        sleep(A_WHILE).await;
        let mut writer = client.upload("s3://bucket/copy").writer().unwrap();
        writer.put(&start).await.unwrap();
        tokio::io::copy_buf(&mut reader, &mut writer).await.unwrap();
        writer.finish().await.unwrap();
        assert_same(&bucket.bytes("copy"), &bucket.bytes(KEY));
        assert!(client.snapshot().memory_peak <= UPLOAD_PART as u64 * 5 / 4);
    }
}
