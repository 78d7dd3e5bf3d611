//! Seeded mixes of readers, writers, tenants, cancels and faults, at tiny limits.
//!
//! `OBJRING_MIXES` sets how many, and `OBJRING_SEED` the first seed.

use super::clock::Clock;
use super::transfers::{Caller, Seen};
use crate::engine::scheduler::{ConcurrencyLimit, Priority, Scheduler, Share};
use futures_util::future::{Either, join_all, select};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

/// No mix needs a quarter of this, at any priority.
const STARVED_AFTER_MILLIS: u64 = 20_000_000;

#[test]
fn every_job_ends_once_and_every_permit_comes_back() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count, seen) = (setting("OBJRING_SEED", 0), setting("OBJRING_MIXES", 500), Rc::new(Seen::default()));
    let mut longest = 0;
    for seed in first..first + count {
        let millis = catch_unwind(AssertUnwindSafe(|| run(seed, &seen)));
        longest = longest.max(millis.unwrap_or_else(|_| panic!("that was with OBJRING_SEED={seed}")));
    }
    let counts = [&seen.parked, &seen.reclaimed, &seen.read_ahead, &seen.memory_waits].map(Cell::get);
    println!(
        "{count} mixes, the longest of {longest} ms; parked, reclaimed, read ahead, waited for memory: {counts:?}"
    );
    assert!(counts.iter().all(|times| *times >= count / 20), "the mixes are too easy");
}

#[test]
fn a_seed_repeats_its_mix() {
    let times = || (0..20).map(|seed| run(seed, &Rc::default())).collect::<Vec<_>>();
    assert_eq!(times(), times());
}

/// Gives the virtual time that the mix took.
fn run(seed: u64, seen: &Rc<Seen>) -> u64 {
    let clock = Rc::new(Clock::new(seed));
    let (sockets, part_size) = (1 << clock.pick(0..5), clock.pick(2..5) << 18);
    let scheduler = Scheduler::new(sockets as usize, part_size * clock.pick(2..20) / 2);
    let limits: Vec<_> = (0..clock.pick(1..3)).map(|_| ConcurrencyLimit::new(Arc::clone(&scheduler), false)).collect();
    let (all_open, fault_rarity) = (Rc::default(), 4 << clock.pick(0..10));
    let tenant = |_| {
        let (limit, most) = (&limits[clock.pick(0..limits.len() as u64) as usize], clock.pick(1..2 * sockets + 1));
        Caller {
            clock: Rc::clone(&clock),
            share: Share::new(Arc::clone(limit), clock.pick(1..5) as u32, most as usize),
            priority: Priority::Normal,
            part_size,
            fault_rarity,
            sockets: [(Rc::clone(&all_open), sockets), (Rc::default(), most)],
            seen: Rc::clone(seen),
        }
    };
    let tenants: Vec<Caller> = (0..clock.pick(1..4)).map(tenant).collect();
    let caller = || {
        let priority = [Priority::High, Priority::Low].get(clock.pick(0..8) as usize).copied().unwrap_or_default();
        // Parts differ in size, as those of a long stream do.
        let part_size = part_size >> clock.pick(0..2);
        Caller { priority, part_size, ..tenants[clock.pick(0..tenants.len() as u64) as usize].clone() }
    };

    let loiterers: Vec<_> = (0..clock.pick(0..4)).map(|_| clock.spawn(caller().loiter())).collect();
    let completions: Vec<Rc<Cell<u32>>> = (0..clock.pick(1..10)).map(|_| Rc::default()).collect();
    let jobs = join_all(completions.iter().map(|completed| clock.spawn(job(caller(), Rc::clone(completed)))));
    let weather = clock.spawn(change_limits(Rc::clone(&clock), Arc::clone(&scheduler), limits.clone()));
    let _main = clock.spawn(async move { drop((jobs.await, loiterers, weather)) });
    while clock.step() {
        assert!(scheduler.is_within_the_limit(), "the memory limit is passed");
        assert!(clock.now.get() < STARVED_AFTER_MILLIS, "a job is stuck or starved: {:?}", scheduler.gauges());
    }
    assert!(!clock.has_tasks() && completions.iter().all(|completed| completed.get() == 1));
    assert!(scheduler.is_at_rest(), "{:?}", scheduler.gauges());
    clock.now.get()
}

async fn job(caller: Caller, completed: Rc<Cell<u32>>) {
    let clock = Rc::clone(&caller.clock);
    clock.sleep(0..300).await;
    let cancelled = async {
        if !clock.one_in(5) {
            std::future::pending::<()>().await;
        }
        clock.sleep(0..1 << clock.pick(1..10)).await;
    };
    if let Either::Left((Err(error), _)) = select(pin!(caller.work()), pin!(cancelled)).await {
        assert_eq!(error.to_string(), "a fault");
    }
    completed.update(|count| count + 1);
}

/// Does what throttling, the tuner and housekeeping do.
async fn change_limits(clock: Rc<Clock>, scheduler: Arc<Scheduler>, limits: Vec<Arc<ConcurrencyLimit>>) {
    loop {
        let size = || clock.pick(1..scheduler.sockets() as u64 + 1) as usize;
        limits.iter().filter(|_| clock.one_in(2)).for_each(|limit| limit.set(size(), size()));
        clock.sleep(1000..1001).await;
        scheduler.tick();
    }
}
