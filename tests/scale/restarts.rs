//! A soak against a MinIO that is killed and restarted every few seconds. `OBJRING_SOAK_SECONDS` sets its length.

use crate::minio::Minio;
use crate::support::content::{assert_same, generate};
use crate::support::{self, MIB, assert_at_rest};
use futures_util::TryStreamExt;
use objring::{Buffer, Bytes, Client, Driver, ErrorKind, ObjectInfo};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

const WORKERS: u64 = 12;
const CONNECTIONS: usize = 16;
/// Far beyond all of a call's attempts and the pauses between them.
const HANG: Duration = Duration::from_secs(180);

#[test]
#[ignore = "heavy, and needs MinIO: run with --profile bench"]
fn minio_dies_and_returns_on_uring() {
    soak(Driver::Uring);
}

#[test]
#[ignore = "heavy, and needs MinIO: run with --profile bench"]
fn minio_dies_and_returns_on_epoll() {
    soak(Driver::Epoll);
}

#[derive(Default)]
struct Tally {
    right: AtomicU64,
    failed: Mutex<HashMap<ErrorKind, u64>>,
    stop: AtomicBool,
}

fn soak(driver: Driver) {
    let length = Duration::from_secs(std::env::var("OBJRING_SOAK_SECONDS").map_or(10, |text| text.parse().unwrap()));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let mut minio = Minio::start(port, folder.path());
    let builder = support::builder(&format!("http://127.0.0.1:{port}"), driver);
    let client = builder.connections(CONNECTIONS).part_size(MIB as u64).build().unwrap();
    let (tally, descriptors, began) = (Arc::new(Tally::default()), open_descriptors(), Instant::now());
    let workers: Vec<_> =
        (0..WORKERS).map(|key| runtime.spawn(work(client.clone(), key, Arc::clone(&tally)))).collect();

    let mut samples: Vec<(usize, usize)> = Vec::new();
    while began.elapsed() < length || samples.len() < 3 {
        sleep(Duration::from_millis(fastrand::u64(500..5000)));
        samples.push((resident_mib(), open_descriptors()));
        drop(minio);
        sleep(Duration::from_millis(fastrand::u64(0..3000)));
        minio = Minio::start(port, folder.path());
        let (right, restarted) = (tally.right.load(SeqCst), Instant::now());
        while tally.right.load(SeqCst) < right + WORKERS && !workers.iter().any(|worker| worker.is_finished()) {
            assert!(restarted.elapsed() < HANG, "the client does not recover: {:?}", client.snapshot());
            sleep(Duration::from_millis(50));
        }
        if workers.iter().any(|worker| worker.is_finished()) {
            break;
        }
    }
    tally.stop.store(true, SeqCst);
    workers.into_iter().for_each(|worker| runtime.block_on(worker).expect("a call went wrong"));
    runtime.block_on(assert_at_rest(&client));

    let peak = |some: &[(usize, usize)]| some.iter().fold((0, 0), |most, one| (most.0.max(one.0), most.1.max(one.1)));
    let (early, late) = (peak(&samples[..samples.len() / 2]), peak(&samples[samples.len() / 2..]));
    let (right, failed) = (&tally.right, tally.failed.lock().unwrap());
    println!(
        "{} kills, {right:?} calls right, failed: {failed:?}, {} retries",
        samples.len(),
        client.snapshot().retries
    );
    println!("peak MiB and descriptors: {early:?} in the first half, {late:?} in the second");
    assert!(client.snapshot().retries > 0, "no kill met a call");
    // A completion whose reply was lost can leave nothing to tell its fate by.
    assert!(failed.keys().all(|kind| *kind == ErrorKind::OutcomeUnknown), "a call was lost to a restart");
    // What the workers may hold at once, which a sample can catch or miss.
    assert!(late.0 <= early.0 + 96, "memory grows");
    assert!(late.1 <= descriptors + CONNECTIONS, "descriptors leak");
}

/// Writes and reads one key. An object names its version in its metadata, and that decides its every byte.
async fn work(client: Client, key: u64, tally: Arc<Tally>) {
    let (at, mut stored, mut unsure) = (format!("s3://test/{key}"), None, Vec::new());
    while !tally.stop.load(SeqCst) {
        let round = async {
            if stored.is_none() || fastrand::u8(..4) == 0 {
                let version = fastrand::u64(..1 << 20);
                // A write that fails may have been applied, or may yet be.
                let written = write(&client, &at, version).await.inspect_err(|_| unsure.push(version));
                return written.map(|()| stored = Some(version));
            }
            let (info, range, bytes) = read(&client, &at).await?;
            let version: u64 = info.metadata()["version"].parse().unwrap();
            assert!(Some(version) == stored || unsure.contains(&version), "{at} has gone back to {version}");
            assert_same(&bytes, &generate(version, range.start..range.end.min(len_of(version))));
            Ok(())
        };
        let outcome = tokio::time::timeout(HANG, round).await.unwrap_or_else(|_| panic!("{:?}", client.snapshot()));
        match outcome.inspect_err(|error| eprintln!("{error}")).map_err(|error: objring::Error| error.kind()) {
            Ok(()) => _ = tally.right.fetch_add(1, SeqCst),
            Err(kind) => *tally.failed.lock().unwrap().entry(kind).or_default() += 1,
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
    }
}

fn len_of(version: u64) -> u64 {
    match version % 8 {
        0 => 6 * MIB as u64 + version,
        1..4 => 4096 + version,
        _ => 4096,
    }
}

async fn write(client: &Client, at: &str, version: u64) -> objring::Result<()> {
    let (bytes, name) = (generate(version, 0..len_of(version)), version.to_string());
    if fastrand::bool() {
        return client.put(at, bytes).metadata("version", name).await.map(drop);
    }
    let mut writer = client.upload(at).metadata("version", name).writer()?;
    writer.put(&bytes).await?;
    writer.finish().await.map(drop)
}

async fn read(client: &Client, at: &str) -> objring::Result<(ObjectInfo, Range<u64>, Bytes)> {
    let (get, whole, start) = (client.get(at), 0..u64::MAX, fastrand::u64(..4096));
    match fastrand::u8(..4) {
        0 => get.await.map(|object| (object.info().clone(), whole, object.into_bytes())),
        1 => get.range(start..).await.map(|object| (object.info().clone(), start..u64::MAX, object.into_bytes())),
        2 => Ok(get
            .fill(Buffer::new(7 * MIB))
            .await
            .map(|filled| (filled.info().clone(), whole, filled.into_bytes()))?),
        _ => {
            let reader = get.reader().await?;
            Ok((reader.info().clone(), whole, reader.try_collect::<Vec<Bytes>>().await?.concat().into()))
        }
    }
}

fn resident_mib() -> usize {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * rustix::param::page_size() / MIB
}

fn open_descriptors() -> usize {
    support::destination::entries(Path::new("/proc/self/fd"))
}
