//! `cp -r` holds no more for many objects than for few.

use crate::harness::{World, finish};
use crate::support::on_both_drivers;
use objring::Driver;
use std::fs;
use std::time::Duration;

on_both_drivers!(
    the_peak_does_not_grow_with_the_objects,
    #[ignore = "copies 330,000 objects"]
    the_peak_is_the_same_for_100_000_objects,
);

const GROWTH_MAX_KIB: u64 = 4 << 10;

async fn the_peak_does_not_grow_with_the_objects(driver: Driver) {
    // With keys this long, remembering each would show.
    compare(driver, [2_000, 8_000], &format!("{}/", "k".repeat(240)).repeat(4)).await;
}

async fn the_peak_is_the_same_for_100_000_objects(driver: Driver) {
    compare(driver, [10_000, 100_000], "").await;
}

async fn compare(driver: Driver, counts: [usize; 2], folders: &str) {
    let mut peaks = Vec::new();
    for count in counts {
        let world = World::new(driver);
        world.put_keys((0..count).map(|n| format!("a/{folders}{n}"))).await;
        let down = peak_kib(&world, "cp -r s3://test/a out", count).await;
        let up = peak_kib(&world, "cp -r out s3://test/b", count).await;
        peaks.push([down, up, peak_kib(&world, "cp -r s3://test/b s3://test/c", count).await]);
    }
    println!("peak KiB down, up and across, for {counts:?} objects: {peaks:?}");
    assert!(peaks[0].iter().zip(&peaks[1]).all(|(few, many)| *few > 0 && *many < few + GROWTH_MAX_KIB), "{peaks:?}");
}

/// Reads /proc, since the figure from `wait4` includes the memory of the process that forked.
async fn peak_kib(world: &World, line: &str, count: usize) -> u64 {
    let child = world.command(&format!("{line} --memory-limit 256M --concurrency 32")).spawn().unwrap();
    let (status, mut peak) = (format!("/proc/{}/status", child.id().unwrap()), 0);
    let read = || fs::read_to_string(&status).ok()?.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok();
    let watch = async {
        while let Some(kib) = read() {
            peak = kib;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let (ran, ()) = tokio::join!(finish(child), watch);
    assert_eq!(ran.succeeded().text().lines().count(), count);
    peak
}
