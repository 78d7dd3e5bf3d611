//! The idle connections of all ring threads, and the count of all sockets.
//!
//! A socket is tied to no ring, so any thread takes any idle one. The scheduler grants no more requests
//! than this pool has sockets, so a caller that gets here finds a free slot or an idle connection to replace.

use super::counts::SocketCounts;
use super::http::{Connection, Slot};
use super::stream::Leftover;
use crate::endpoint::PoolKey;
use objring_runtime::{loop_time, sleep};
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Servers close idle connections after 5 to 20 s, and middleboxes may do so without telling.
const IDLE_MAX: Duration = Duration::from_secs(10);
/// A connection that has been reused this often, and has only just answered, is nearly sure to be sound.
const PROVEN_AFTER_REUSES: u32 = 16;
const PROVEN_IDLE_MAX: Duration = Duration::from_millis(50);

pub(crate) struct Pool {
    /// By route, oldest first.
    idle: Mutex<BTreeMap<PoolKey, VecDeque<Idle>>>,
    pub(crate) sockets: Arc<SocketCounts>,
    opened: AtomicU64,
    peak: AtomicUsize,
    limit: usize,
}

struct Idle {
    connection: Box<Connection>,
    since: Instant,
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Pool {
        Pool {
            idle: Mutex::default(),
            sockets: Arc::default(),
            opened: AtomicU64::new(0),
            peak: AtomicUsize::new(0),
            limit,
        }
    }

    /// The most recently used connection on `route` that is still sound and has waited at most `idle_max`.
    ///
    /// Bytes that came unasked would be read as the next reply. Looking for them takes a system call, so for a request
    /// that is `cheap_to_repeat` on a proven connection, that is left to the reply's own receive.
    pub(super) fn take(
        &self,
        route: PoolKey,
        idle_max: Duration,
        cheap_to_repeat: bool,
        now: Instant,
    ) -> Option<Box<Connection>> {
        loop {
            let recent = |idle: &mut Idle| now <= idle.since + idle_max.min(IDLE_MAX);
            let Idle { mut connection, since } = self.lock().get_mut(&route)?.pop_back_if(recent)?;
            let is_proven = connection.reuses >= PROVEN_AFTER_REUSES && now <= since + PROVEN_IDLE_MAX;
            (connection.was_inspected, connection.reuses) =
                (!(cheap_to_repeat && is_proven), connection.reuses.saturating_add(1));
            let leftover = match connection.was_inspected {
                true => connection.stream.leftover(),
                false => connection.stream.leftover_in_the_session(),
            };
            if now < connection.retire_at && leftover == Leftover::Nothing {
                return Some(connection);
            }
        }
    }

    pub(super) fn put(&self, connection: Box<Connection>) {
        let since = loop_time();
        self.lock().entry(connection.route).or_default().push_back(Idle { connection, since });
    }

    /// Makes room for a new socket, by closing the longest idle one if need be.
    pub(super) async fn slot(&self) -> Slot {
        let claim = |open: usize| (open < self.limit).then_some(open + 1);
        while self.sockets.open.fetch_update(Ordering::AcqRel, Ordering::Acquire, claim).is_err() {
            let oldest = {
                let mut idle = self.lock();
                let queues = idle.values_mut().filter(|queue| !queue.is_empty());
                queues.min_by_key(|queue| queue[0].since).and_then(VecDeque::pop_front)
            };
            if oldest.is_none() {
                // Another thread is between giving up its permit and closing its socket.
                sleep(Duration::from_millis(1)).await;
            }
        }
        self.opened.fetch_add(1, Ordering::Relaxed);
        self.peak.fetch_max(self.sockets.open.load(Ordering::Relaxed), Ordering::Relaxed);
        Slot(Arc::clone(&self.sockets))
    }

    /// Closes the connections on `route` that were idle before `time`: when one has died in silence, so have they.
    pub(super) fn close_route(&self, route: PoolKey, time: Instant) {
        self.close_where(|idle| idle.connection.route == route && idle.since <= time);
    }

    pub(crate) fn close_expired(&self) {
        let now = Instant::now();
        self.close_where(|idle| idle.since + IDLE_MAX <= now || idle.connection.retire_at <= now);
    }

    /// The sockets that are open, the idle ones among them, and all that were ever opened.
    pub(crate) fn counts(&self) -> (usize, usize, u64) {
        let idle = self.lock().values().map(VecDeque::len).sum();
        (self.sockets.open.load(Ordering::Relaxed), idle, self.opened.load(Ordering::Relaxed))
    }

    /// The most sockets that were open at once.
    pub(crate) fn peak(&self) -> usize {
        self.peak.load(Ordering::Relaxed)
    }

    fn close_where(&self, doomed: impl Fn(&Idle) -> bool) {
        let mut closing: Vec<Idle> = Vec::new();
        self.lock().retain(|_, queue| {
            let (gone, kept): (VecDeque<Idle>, VecDeque<Idle>) = queue.drain(..).partition(&doomed);
            closing.extend(gone);
            *queue = kept;
            !queue.is_empty()
        });
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<PoolKey, VecDeque<Idle>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
