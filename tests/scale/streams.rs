//! A storage service's ordinary load, by this process's resident memory and the bytes that a server sends.

use crate::program::{Listening, objring};
use crate::support::content::{assert_same, object};
use crate::support::{self, MIB, assert_at_rest, eventually, on_both_drivers};
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, Driver};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};

on_both_drivers!(
    #[ignore = "heavy: run with --profile bench"]
    two_hundred_slow_readers_keep_to_the_limit,
    #[ignore = "heavy: run with --profile bench"]
    a_thousand_writers_hold_only_what_they_were_given,
    #[ignore = "heavy: run with --profile bench"]
    reading_one_byte_fetches_little,
    #[ignore = "heavy: run with --profile bench"]
    small_results_take_little_and_give_it_back,
    #[ignore = "heavy: run with --profile bench"]
    ranges_hold_only_what_was_asked_for,
);

const LARGE: &str = "s3://test/large";
const LIMIT: usize = 256 * MIB;

/// This process's memory, beyond what it had when this was made.
struct Resident(usize);

impl Resident {
    fn from_now() -> Resident {
        objring_runtime::pool::release_idle();
        objring_runtime::pool::trim_heap();
        std::fs::write("/proc/self/clear_refs", "5").unwrap();
        Resident(Resident(0).read("VmRSS:"))
    }

    fn read(&self, field: &str) -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kibibytes = status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap();
        (kibibytes.parse::<usize>().unwrap() << 10).saturating_sub(self.0)
    }

    #[track_caller]
    fn assert_at_most(&self, field: &str, most: usize) {
        let bytes = self.read(field);
        println!("{field} {} KiB, of at most {}", bytes >> 10, most >> 10);
        assert!(bytes <= most);
    }
}

/// Stores [`LARGE`], and gives a client and the object's bytes.
async fn prepare(server: &Listening, driver: Driver) -> (Client, Bytes) {
    let (builder, bytes) = (support::builder(&server.url, driver), object(1, 160 * MIB));
    builder.clone().build().unwrap().put(LARGE, bytes.clone()).await.unwrap();
    (builder.memory_limit(LIMIT as u64).build().unwrap(), bytes)
}

async fn two_hundred_slow_readers_keep_to_the_limit(driver: Driver) {
    let server = Listening::server(driver);
    let ((client, whole), resident) = (prepare(&server, driver).await, Resident::from_now());
    // Some are quick at first, and so earn all the read-ahead that there is.
    let read = async |nth: usize| {
        let (mut reader, mut piece) = (client.get(LARGE).reader().await.unwrap(), vec![0; 64 << 10]);
        let quick_pieces = if nth.is_multiple_of(10) { 500 } else { 0 };
        for (at, expected) in whole.chunks(piece.len()).take(quick_pieces + 25).enumerate() {
            reader.read_exact(&mut piece).await.unwrap();
            assert_same(&piece, expected);
            if at >= quick_pieces {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    };
    let beside = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        for _ in 0..100 {
            let waits = *client.get(LARGE).range(..4096).await.unwrap().report().timings();
            assert_eq!((waits.admission, waits.memory), (Duration::ZERO, Duration::ZERO));
        }
    };
    tokio::join!(join_all((0..200).map(read)), beside);
    resident.assert_at_most("VmHWM:", LIMIT / 4 * 5);
    assert_at_rest(&client).await;
}

async fn a_thousand_writers_hold_only_what_they_were_given(driver: Driver) {
    let server = Listening::server(driver);
    let client = support::builder(&server.url, driver).memory_limit(LIMIT as u64).build().unwrap();
    let (resident, mut writers) = (Resident::from_now(), Vec::new());
    for nth in 0..1000 {
        writers
            .push_mut(client.upload(("test", nth.to_string())).writer().unwrap())
            .put(&object(nth, 10_000))
            .await
            .unwrap();
    }
    assert!(join_all(writers.into_iter().map(objring::Writer::finish)).await.iter().all(Result::is_ok));
    resident.assert_at_most("VmHWM:", 64 * MIB);
    assert_same(client.get("s3://test/999").await.unwrap().bytes(), &object(999, 10_000));
}

async fn reading_one_byte_fetches_little(driver: Driver) {
    let server = Listening::start(&mut objring(driver, "serve --listen 127.0.0.1:0 --connection-rate 10000000"));
    let (_, whole) = prepare(&server, driver).await;
    // A relay for one connection, which counts what the server sends. A second would never be answered.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = support::builder(&format!("http://{}", listener.local_addr().unwrap()), driver).build().unwrap();
    let relay = async {
        let (mut near, mut far) =
            (listener.accept().await.unwrap().0, TcpStream::connect(&server.url[7..]).await.unwrap());
        let ((mut requests, mut replies), (from_server, mut to_server)) = (near.split(), far.split());
        let mut counted = from_server.take(u64::MAX);
        tokio::select! {
            _ = tokio::io::copy(&mut requests, &mut to_server) => {}
            _ = tokio::io::copy(&mut counted, &mut replies) => {}
        }
        u64::MAX - counted.limit()
    };
    let read = async {
        let mut reader = client.get(LARGE).reader().await.unwrap();
        assert_eq!(reader.read_u8().await.unwrap(), whole[0]);
        assert!(client.snapshot().bytes_received <= 128 << 10);
        tokio::time::sleep(Duration::from_secs(2)).await;
    };
    let sent = tokio::join!(relay, read).0;
    println!("{} KiB were sent", sent >> 10);
    assert!(sent < 12 << 20 && client.snapshot().connections_opened == 1);
}

async fn small_results_take_little_and_give_it_back(driver: Driver) {
    const COUNT: usize = 100_000;
    let server = Listening::server(driver);
    let client = support::builder(&server.url, driver).concurrency(32).build().unwrap();
    client.put("s3://test/small", object(1, 200)).await.unwrap();
    let resident = Resident::from_now();
    let results = client.get_many(std::iter::repeat_n("s3://test/small", COUNT)).map_ok(objring::Object::into_bytes);
    let kept: Vec<Bytes> = results.try_collect().await.unwrap();
    assert!(kept.len() == COUNT && kept.iter().all(|bytes| *bytes == kept[0]) && kept[0] == object(1, 200));
    resident.assert_at_most("VmRSS:", 3 * 200 * COUNT);
    drop(kept);
    eventually("the memory is given back", || resident.read("VmRSS:") < 200 * COUNT / 4).await;
}

async fn ranges_hold_only_what_was_asked_for(driver: Driver) {
    let server = Listening::server(driver);
    let ((client, whole), resident) = (prepare(&server, driver).await, Resident::from_now());
    let ranges: Vec<_> = (0..50).map(|nth| nth << 20..(nth << 20) + (16 << 10)).collect();
    let kept: Vec<_> =
        stream::repeat(()).take(20).then(|()| client.get(LARGE).ranges(ranges.clone())).try_collect().await.unwrap();
    for (part, range) in kept.iter().flat_map(|got| got.parts().iter().zip(&ranges)) {
        assert_same(part, &whole[range.start as usize..range.end as usize]);
    }
    resident.assert_at_most("VmHWM:", 20 * 50 * (16 << 10) / 4 * 5);
    assert!(client.snapshot().memory_peak < MIB as u64);
}
