//! The memory that the process really takes, as against what the client counts.

use crate::support::bucket::Bucket;
use crate::support::content::{assert_same, generate};
use crate::support::{MIB, on_both_drivers};
use objring::Driver;
use std::time::Duration;

on_both_drivers!(
    #[ignore = "heavy: run with --profile bench"]
    a_slow_load_stays_within_its_memory_limit,
    #[ignore = "heavy: run with --profile bench"]
    a_slow_load_of_2_gib_stays_within_its_memory_limit,
);

/// The pool's idle blocks, the parts that the consumer has, and the server, which is in this process too.
const OVERHEAD_BYTES: u64 = 64 << 20;
const OBJECTS: u64 = 2;

async fn a_slow_load_stays_within_its_memory_limit(driver: Driver) {
    load(driver, 16 << 20, 2 << 20, 256 << 20).await;
}

async fn a_slow_load_of_2_gib_stays_within_its_memory_limit(driver: Driver) {
    load(driver, 64 << 20, 8 << 20, 2 << 30).await;
}

/// Streams several objects at once. Their first parts are late, and their consumers slow.
async fn load(driver: Driver, limit: u64, part_size: u64, total: u64) {
    let bucket = Bucket::scripted(driver, move |turn| {
        let response = turn.answer()?;
        response.send_only(turn.peer, 0)?;
        if response.status == 200 {
            std::thread::sleep(Duration::from_millis(300));
        }
        response.send_body(turn.peer, 0..response.body.len())
    });
    let client = bucket.builder().memory_limit(limit).part_size(part_size).build().unwrap();
    let before = resident_bytes();
    let consume = async |version: u64| {
        bucket.generate(&version.to_string(), version, total / OBJECTS);
        let mut reader = client.get(("bucket", version.to_string())).reader().await.unwrap();
        let (mut offset, mut peak) = (0, 0);
        while let Some(chunk) = reader.chunk().await.unwrap() {
            if (offset + chunk.len() as u64) / part_size > offset / part_size {
                tokio::time::sleep(Duration::from_millis(10)).await;
                peak = resident_bytes().max(peak);
            }
            for piece in chunk.chunks(MIB) {
                assert_same(piece, &generate(version, offset..offset + piece.len() as u64));
                offset += piece.len() as u64;
            }
        }
        assert_eq!(offset, total / OBJECTS);
        peak
    };
    let peaks = futures_util::future::join_all((0..OBJECTS).map(consume)).await;
    let growth = peaks.into_iter().max().unwrap().saturating_sub(before);
    assert!(growth <= limit + OVERHEAD_BYTES, "the process grew by {} MiB", growth >> 20);
    assert!(client.snapshot().memory_peak <= limit + limit / 4);
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}
