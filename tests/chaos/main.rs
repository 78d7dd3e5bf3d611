//! Thousands of transfers under random faults, and tests that count what the whole process holds.
//!
//! `OBJRING_SEED` chooses the transfers and faults, and `OBJRING_ROUNDS` how many transfers there are. Threads race,
//! so a seed repeats the mixture but not the order.

#[path = "../support/mod.rs"]
mod shared;

mod support {
    pub(crate) use crate::shared::*;
    use std::sync::{Mutex, PoisonError};

    /// Descriptors and memory are counted over the process, so tests take turns, their executors included.
    pub fn run(test: impl Future<Output = ()>) {
        static ALONE: Mutex<()> = Mutex::new(());
        let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
        crate::shared::run(test);
    }
}

mod footprint;
mod transfers;
mod weather;

use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use objring::{Client, Driver};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use support::bucket::{Bucket, Call, PART, Quirks};
use support::destination::entries;
use support::{MIB, assert_at_rest, eventually, on_both_drivers};
use transfers::{Ending, Scene};
use weather::Weather;

on_both_drivers!(
    transfers_under_random_faults_end_right_and_leak_nothing,
    servers_that_lack_a_capability_give_no_wrong_byte_and_no_false_ok,
    #[ignore = "heavy: run with --profile bench"]
    dropped_futures_leak_nothing,
);

const USUAL_ROUNDS: u64 = if cfg!(debug_assertions) { 1000 } else { 4000 };
const TRANSFERS_AT_ONCE: usize = 24;
const CONNECTIONS: usize = 16;
/// Long enough for the slowest honest transfer, on a busy machine.
const HANG: Duration = Duration::from_secs(180);

async fn transfers_under_random_faults_end_right_and_leak_nothing(driver: Driver) {
    let endings = run(driver, Mixture { fault_percent: 12, drop_percent: 20 }, Quirks::default(), USUAL_ROUNDS).await;
    assert!(share(&endings, Ending::Right) > 0.4 && share(&endings, Ending::Failed) > 0.0);
}

async fn servers_that_lack_a_capability_give_no_wrong_byte_and_no_false_ok(driver: Driver) {
    let sound = Quirks::default();
    let servers = [
        Quirks { parrots_crc: true, ignores_conditions_on: &[Call::Put, Call::Complete, Call::Copy], ..sound },
        Quirks {
            ignores_crc: true,
            ignores_conditions_on: &[Call::Complete, Call::Copy],
            matches_only_bare_etags: true,
            takes_keys_for_paths: true,
            ..sound
        },
        Quirks {
            refuses_checksums_on: &[Call::Get, Call::Head, Call::Put, Call::Create, Call::Part, Call::Complete],
            ignores_conditions_on: &[Call::Copy],
            ignores_if_match_on_a_missing_key: true,
            refuses_bulk_deletes: true,
            ..sound
        },
    ];
    for quirks in servers {
        let endings = run(driver, Mixture { fault_percent: 12, drop_percent: 10 }, quirks, USUAL_ROUNDS / 4).await;
        assert!(share(&endings, Ending::Right) > 0.4, "{quirks:?}");
    }
}

async fn dropped_futures_leak_nothing(driver: Driver) {
    let endings = run(driver, Mixture { fault_percent: 0, drop_percent: 100 }, Quirks::default(), USUAL_ROUNDS).await;
    assert!(share(&endings, Ending::Dropped) > 0.2);
    assert_eq!(share(&endings, Ending::Failed), 0.0, "a dropped call harmed another");
}

#[derive(Clone, Copy)]
struct Mixture {
    fault_percent: u8,
    drop_percent: u8,
}

async fn run(driver: Driver, mixture: Mixture, quirks: Quirks, usual_rounds: u64) -> Vec<Ending> {
    let (seed, rounds) = (setting("OBJRING_SEED").unwrap_or_else(|| fastrand::u64(..)), setting("OBJRING_ROUNDS"));
    // The harness shows this if the test fails.
    println!("OBJRING_SEED={seed}");
    let (descriptors, folder) = (open_descriptors(), tempfile::tempdir().unwrap());
    let weather = Arc::new(Weather::new(seed, mixture.fault_percent));
    let script = Arc::clone(&weather);
    let bucket = Bucket::scripted_with_probes(driver, move |turn| script.answer(turn)).with(quirks);
    let scene =
        Arc::new(Scene::new(client(&bucket, mixture), bucket, folder.path(), mixture.fault_percent > 0, quirks));

    let mut seeds = Rng::with_seed(seed);
    let launch = |round: u64| {
        let (scene, mut rng) = (Arc::clone(&scene), seeds.fork());
        tokio::spawn(async move {
            let dropped = rng.u8(..100) < mixture.drop_percent;
            let ending = tokio::time::timeout(HANG, scene.play(round, rng, dropped)).await;
            ending.unwrap_or_else(|_| panic!("round {round} hangs: {:?}", scene.client.snapshot()))
        })
    };
    let rounds = stream::iter(0..rounds.unwrap_or(usual_rounds)).map(launch).buffer_unordered(TRANSFERS_AT_ONCE);
    let endings: Vec<Ending> = rounds.try_collect().await.expect("a transfer went wrong");
    for ending in [Ending::Right, Ending::Failed, Ending::Dropped] {
        println!("{ending:?}: {:.1} %", 100.0 * share(&endings, ending));
    }

    assert_eq!(weather.outages() > 0, mixture.fault_percent > 0);
    assert_nothing_is_left(&scene, &weather).await;
    drop(scene);
    eventually("every descriptor is closed", || open_descriptors() <= descriptors).await;
    endings
}

fn client(bucket: &Bucket, mixture: Mixture) -> Client {
    let builder = bucket.builder().threads(3).connections(CONNECTIONS).part_size(PART as u64 / 4);
    let builder = builder.memory_limit(64 * MIB as u64);
    // On a busy machine this also cuts honest replies short, which is one more fault.
    let stall_timeout = if mixture.fault_percent > 0 { Duration::from_millis(300) } else { HANG };
    builder.stall_timeout(stall_timeout).build().unwrap()
}

async fn assert_nothing_is_left(scene: &Scene, weather: &Weather) {
    let Scene { client, bucket, .. } = scene;
    assert_at_rest(client).await;
    scene.check_saved_files();
    // Only a reply to Create names its upload, so each one that the client gave up on may have left one open.
    assert!(bucket.open_uploads() <= weather.unheard_creates(), "{} uploads are left open", bucket.open_uploads());
    scene.check_abandoned_writes();
    assert!(!bucket.keys().iter().any(|key| key.contains("objring-probe")), "a scratch object is left");

    weather.clear();
    eventually("the server closes what the client has", || bucket.server.connections_open() <= CONNECTIONS).await;
    scene.check_pooled_connections(4 * CONNECTIONS).await;
    // Each connection keeps a small buffer for heads.
    let only_heads = || client.snapshot().buffer_bytes <= client.snapshot().connections * (8 << 10);
    eventually("every buffer is freed", only_heads).await;
    let tasks = || client.snapshot().rings.iter().map(|ring| ring.tasks).sum::<usize>();
    eventually("only the housekeeping task is left", || tasks() <= 1).await;
}

fn share(endings: &[Ending], of: Ending) -> f64 {
    endings.iter().filter(|ending| **ending == of).count() as f64 / endings.len() as f64
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn open_descriptors() -> usize {
    entries(Path::new("/proc/self/fd"))
}
