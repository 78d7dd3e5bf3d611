//! A body that crawls far behind its peers is taken over.
//!
//! The rest is asked for on another connection. Only once that reply has begun, for the same version, is the first
//! socket shut down, which ends the receive and so brings the destination back.

use crate::engine::Call;
use crate::engine::connection::Reply;
use futures_util::future::{Either, select};
use objring_runtime::{Interrupter, sleep, timeout_at};
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A shorter body may be in the socket before it is read, so its time is no measure.
const WATCHED_MIN_BYTES: usize = 256 << 10;
const PEERS_MIN: usize = 3;
const PEERS_MAX: usize = 16;
/// A body crawls once it has had this many times what its peers needed for as many bytes.
const FAR_BEHIND: f32 = 4.0;
/// A much shorter body can arrive in one burst, at a pace that no long one keeps up.
const PEER_SHARE_MIN: f32 = 0.25;

/// The length of each of the latest bodies, and below it their seconds for each byte, as the bits of two `f32`.
#[derive(Default)]
pub(super) struct Paces {
    latest: [AtomicU64; PEERS_MAX],
    count: AtomicUsize,
}

/// Watches one read of a body that could be resumed.
pub(crate) struct StragglerMonitor {
    socket: Interrupter,
    len: usize,
    began: Instant,
    /// The count of paces when it began. Later ones met the same network.
    paces_before: usize,
}

impl StragglerMonitor {
    /// For a read of `len` bytes, if that is worth watching.
    pub(crate) fn new(call: &Call, reply: &Reply, len: usize) -> Option<StragglerMonitor> {
        (len >= WATCHED_MIN_BYTES && call.tenant.tuning.hedging).then(|| {
            let paces_before = call.engine().hedging.bodies.count.load(Relaxed);
            StragglerMonitor { socket: reply.interrupter(), len, began: Instant::now(), paces_before }
        })
    }

    /// Runs `read` to its end, which is forced if `replace` has given what to go on with.
    pub(crate) async fn watch<T, R>(
        &self,
        call: &Call,
        mut read: Pin<&mut impl Future<Output = T>>,
        replace: impl AsyncFnOnce() -> Option<R>,
    ) -> (T, Option<R>) {
        match timeout_at(self.began + call.engine().hedging.delay(), read.as_mut()).await {
            Ok(output) => (output, None),
            Err(_) => Box::pin(self.watch_closely(call, read, replace)).await,
        }
    }

    /// All of the bytes have come.
    pub(crate) fn finished(&self, call: &Call) {
        let (paces, pace) = (&call.engine().hedging.bodies, self.began.elapsed().as_secs_f32() / self.len as f32);
        let both = u64::from((self.len as f32).to_bits()) << 32 | u64::from(pace.to_bits());
        paces.latest[paces.count.fetch_add(1, Relaxed) % PEERS_MAX].store(both, Relaxed);
    }

    async fn watch_closely<T, R>(
        &self,
        call: &Call,
        mut read: Pin<&mut impl Future<Output = T>>,
        replace: impl AsyncFnOnce() -> Option<R>,
    ) -> (T, Option<R>) {
        let (engine, hedging) = (call.engine(), &call.engine().hedging);
        let replaced = async {
            let permit = loop {
                if self.is_crawling(&hedging.bodies, hedging.delay()) && engine.may_hedge() {
                    let permit = engine.window.enter_as_hedge().await;
                    if call.begin_hedge() {
                        break permit;
                    }
                }
                sleep(hedging.delay()).await;
            };
            let replacement = Box::pin(replace()).await;
            drop(permit);
            match replacement {
                Some(replacement) => replacement,
                None => pending().await,
            }
        };
        let replacement = match select(read.as_mut(), pin!(replaced)).await {
            Either::Left((output, _)) => return (output, None),
            Either::Right((replacement, _)) => replacement,
        };
        tracing::debug!(waited = ?self.began.elapsed(), "taking over a crawling body");
        engine.counters.hedges_won.fetch_add(1, Relaxed);
        self.socket.interrupt();
        (read.await, Some(replacement))
    }

    /// `grace` stands for what a new request costs.
    fn is_crawling(&self, paces: &Paces, grace: Duration) -> bool {
        let count = paces.count.load(Relaxed);
        let latest = (self.paces_before..count).rev().take(PEERS_MAX);
        let alike = |both: &u64| f32::from_bits((both >> 32) as u32) >= PEER_SHARE_MIN * self.len as f32;
        let latest = latest.map(|at| paces.latest[at % PEERS_MAX].load(Relaxed));
        let mut peers: Vec<f32> = latest.filter(alike).map(|both| f32::from_bits(both as u32)).collect();
        peers.sort_by(f32::total_cmp);
        let taken = self.began.elapsed().saturating_sub(grace).as_secs_f32();
        peers.len() >= PEERS_MIN && taken > FAR_BEHIND * peers[peers.len() / 2] * self.len as f32
    }
}
