//! Spreads requests over links in proportion to what each delivers, and around those that fail.
//!
//! All the parts of an object may be launched before the first has ended. So until every link has been measured,
//! each takes two parts and one more for each that it finishes, and further parts wait.

use super::LinkStats;
use super::health::{Delivery, Fault, Health};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use tokio::sync::Notify;

const FIRST_PARTS: u64 = 2;
/// The first few samples mostly show connecting, and the bursts that a shaper allows.
const PARTS_TO_MEASURE: u64 = 8;
/// Where no link is the bottleneck, each delivers whatever it is given. This pulls such a split back towards even.
const WEIGHT_MIN: f64 = 1.0 / 32.0;
/// A request stays on its own thread's NIC until that is this many times as loaded as another.
const HOME_ADVANTAGE: f64 = 2.0;

/// How well a link suits a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Good,
    /// For when the good ones are much busier.
    Remote,
    /// For when the others are set aside.
    Spare,
    Unfit,
}

pub(crate) struct Balancer {
    traffic: Vec<Traffic>,
    links: Mutex<Vec<Link>>,
    part_ended: Notify,
}

/// What is counted without the lock.
#[derive(Default)]
struct Traffic {
    name: String,
    received: AtomicU64,
    sent: AtomicU64,
    requests: AtomicU64,
}

struct Link {
    health: Health,
    delivery: Delivery,
    on_trial: bool,
    parts: u64,
    parts_ended: u64,
    failures: u64,
    chosen_at: Instant,
}

/// One attempt's use of a link. Dropped with no verdict, it says nothing for or against it.
pub(crate) struct Ticket {
    balancer: Arc<Balancer>,
    index: usize,
    part: bool,
    trial: bool,
    epoch: u32,
    mark: f64,
    moved: Cell<u64>,
    stage: Cell<Stage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Booked,
    Begun,
    Succeeded,
    Failed,
}

impl Balancer {
    pub(crate) fn new(names: impl Iterator<Item = String>) -> Arc<Balancer> {
        let traffic: Vec<Traffic> = names.map(|name| Traffic { name, ..Traffic::default() }).collect();
        let links = Mutex::new(traffic.iter().map(|_| Link::new(Instant::now())).collect());
        Arc::new(Balancer { traffic, links, part_ended: Notify::new() })
    }

    /// Takes a link, of which at least one must be fit. Only a `part` may have to wait.
    pub(crate) async fn take(self: &Arc<Balancer>, part: bool, fit: impl Fn(usize) -> Fit) -> Ticket {
        loop {
            let part_ended = self.part_ended.notified();
            if let Some(ticket) = self.try_take(part, &fit) {
                return ticket;
            }
            part_ended.await;
        }
    }

    fn try_take(self: &Arc<Balancer>, part: bool, fit: impl Fn(usize) -> Fit) -> Option<Ticket> {
        let mut links = self.lock();
        let now = Instant::now();
        let index = choose(&links, part, fit, now)?;
        let link = &mut links[index];
        let trial = link.wants_trial(now);
        (link.on_trial, link.chosen_at) = (link.on_trial || trial, now);
        link.parts += u64::from(part);
        let (epoch, mark, stage) = (link.health.epoch, link.delivery.begin(now), Cell::new(Stage::Booked));
        Some(Ticket { balancer: Arc::clone(self), index, part, trial, epoch, mark, moved: Cell::new(0), stage })
    }

    /// The link that a request would take now.
    pub(crate) fn best(&self, fit: impl Fn(usize) -> Fit) -> usize {
        choose(&self.lock(), false, fit, Instant::now()).expect("only a part has to wait")
    }

    /// Whether any link that is fit is not set aside.
    pub(crate) fn has_sound(&self, fit: impl Fn(usize) -> Fit) -> bool {
        self.lock().iter().enumerate().any(|(index, link)| link.health.is_sound() && fit(index) != Fit::Unfit)
    }

    pub(crate) fn stats(&self) -> Vec<LinkStats> {
        let stats = |(link, traffic): (&Link, &Traffic)| LinkStats {
            name: traffic.name.clone(),
            cpus: String::new(),
            bytes_received: traffic.received.load(Relaxed),
            bytes_sent: traffic.sent.load(Relaxed),
            requests: traffic.requests.load(Relaxed),
            failures: link.failures,
            set_aside: !link.health.is_sound(),
        };
        self.lock().iter().zip(&self.traffic).map(stats).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Link>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn choose(links: &[Link], part: bool, fit: impl Fn(usize) -> Fit, now: Instant) -> Option<usize> {
    let rank = |index: usize| {
        let resting = !links[index].health.is_sound() && !links[index].wants_trial(now);
        (fit(index) == Fit::Unfit, resting, fit(index) == Fit::Spare)
    };
    let best_rank = (0..links.len()).map(rank).min()?;
    let candidates = || links.iter().enumerate().filter(|(index, _)| rank(*index) == best_rank);
    let fastest = candidates().filter_map(|(_, link)| link.delivery.rate()).fold(0.0, f64::max);
    let measuring =
        part && candidates().count() > 1 && candidates().any(|(_, link)| link.parts_ended < PARTS_TO_MEASURE);
    let load = |index: usize, link: &Link| {
        let weight = link.delivery.rate().map_or(1.0, |rate| rate / fastest) + WEIGHT_MIN;
        let in_use = f64::from(link.delivery.in_use);
        match fit(index) {
            _ if link.wants_trial(now) => -1.0,
            Fit::Remote => (in_use + 1.0) * HOME_ADVANTAGE / weight,
            _ => in_use / weight,
        }
    };
    candidates()
        .filter(|(_, link)| !measuring || link.parts < FIRST_PARTS + link.parts_ended)
        .map(|(index, link)| (load(index, link), link.chosen_at, index))
        .min_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)))
        .map(|(_, _, index)| index)
}

impl Link {
    fn new(now: Instant) -> Link {
        let (health, delivery) = (Health::default(), Delivery::new(now));
        Link { health, delivery, on_trial: false, parts: 0, parts_ended: 0, failures: 0, chosen_at: now }
    }

    fn wants_trial(&self, now: Instant) -> bool {
        !self.on_trial && self.health.is_due_for_trial(now)
    }
}

impl Ticket {
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// Whether this attempt is to show that a link which was set aside works again.
    pub(crate) fn is_trial(&self) -> bool {
        self.trial
    }

    pub(crate) fn begin(&self) {
        self.stage.set(Stage::Begun);
        self.traffic().requests.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_received(&self, bytes: u64) {
        self.credit(bytes);
        self.traffic().received.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn count_sent(&self, bytes: u64) {
        self.credit(bytes);
        self.traffic().sent.fetch_add(bytes, Relaxed);
    }

    /// Adds to what the link has delivered, and not to its counters.
    pub(crate) fn credit(&self, bytes: u64) {
        self.moved.update(|moved| moved + bytes);
    }

    /// A failure that was noted earlier stands.
    pub(crate) fn succeeded(&self) {
        self.stage.update(|stage| if stage == Stage::Failed { stage } else { Stage::Succeeded });
    }

    pub(crate) fn failed(&self, fault: Fault, reason: &impl std::fmt::Display) {
        if self.stage.replace(Stage::Failed) == Stage::Failed {
            return;
        }
        let mut links = self.balancer.lock();
        let (alone, link) = (links.len() == 1, &mut links[self.index]);
        link.failures += 1;
        let set_aside = link.health.epoch == self.epoch && link.health.failed(fault, self.trial, Instant::now());
        drop(links);
        if set_aside && !alone {
            tracing::warn!(link = self.traffic().name, %reason, "a link is set aside, and will be tried again");
        }
    }

    fn traffic(&self) -> &Traffic {
        &self.balancer.traffic[self.index]
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let succeeded = self.stage.get() == Stage::Succeeded;
        let mut links = self.balancer.lock();
        let link = &mut links[self.index];
        link.delivery.end(self.mark, if succeeded { self.moved.get() } else { 0 }, Instant::now());
        link.on_trial &= !self.trial;
        link.parts -= u64::from(self.part);
        link.parts_ended += u64::from(self.part && succeeded);
        let back = succeeded && link.health.epoch == self.epoch && link.health.succeeded();
        drop(links);
        if back {
            tracing::info!(link = self.traffic().name, "a link is in use again");
        }
        if self.part || self.trial {
            self.balancer.part_ended.notify_waiters();
        }
    }
}
