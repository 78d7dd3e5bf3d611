//! The limit on bandwidth: a bucket for each direction, from which bytes are paid for before they can move.
//!
//! A sender is slowed only by the receive window, and the kernel fills a window whether or not anyone reads. So each
//! socket's buffer has a fixed size, a request pays for all of it before it is sent, and each read pays for the room
//! that it opens. What did not arrive in the end is given back.

use objring_runtime::timeout;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex as Queue, Notify};

/// An interface also counts packet headers: 4.5 % at an MTU of 1,500, and next to nothing with jumbo frames.
const PAYLOAD_SHARE: f64 = 0.97;
/// What is saved up while nobody asks, so that a thread which wakes late loses nothing.
const BURST_SECONDS: f64 = 0.05;
const CHANGE_LIFETIME_MIN: Duration = Duration::from_millis(250);
const WINDOW_SECONDS: f64 = 0.01;
const WINDOW_MIN_BYTES: u64 = 64 << 10;
const WINDOW_MAX_BYTES: u64 = 2 << 20;
const QUANTA_PER_WINDOW: u64 = 4;
/// The headers of a packet and of an acknowledgement, which outweigh the allowance above in a small request.
const REQUEST_OVERHEAD_BYTES: u64 = 100;
/// Typical sizes, in and out. They move before a connection has a request to charge them to.
const TCP_HANDSHAKE_BYTES: (u64, u64) = (80, 150);
const TLS_HANDSHAKE_BYTES: (u64, u64) = (4 << 10, 2 << 10);

pub(crate) struct RateLimit {
    incoming: Arc<Bucket>,
    outgoing: Arc<Bucket>,
    window: u64,
    /// New requests join the bucket's queue one at a time, so that a crowd of them cannot starve open replies.
    newcomers: Queue<()>,
    /// What short replies left of their windows, oldest first: at most one for each request that was under way.
    /// Each goes towards the next window, since many at once would overflow the bucket.
    change: Mutex<VecDeque<(u64, Instant)>>,
}

/// One request's account.
pub(super) struct Pace {
    rate_limit: Arc<RateLimit>,
    paid_for_window: bool,
    paid: Cell<u64>,
    received: Cell<u64>,
    /// More may be on its way: from the sending of the request to the end of its reply.
    open: Cell<bool>,
    waiting_to_send: Cell<bool>,
}

/// Bytes that RDMA may move. Unless they are spent, dropping this gives them back.
pub(crate) struct Allowance<'a> {
    bucket: &'a Bucket,
    bytes: u64,
}

impl RateLimit {
    /// A tenant's limit lies `within` that of the threads which it shares, and pays both.
    pub(crate) fn new(bytes_per_second: u64, within: Option<&RateLimit>) -> RateLimit {
        let rate = bytes_per_second as f64 * PAYLOAD_SHARE;
        let window =
            ((rate * WINDOW_SECONDS) as u64).clamp(WINDOW_MIN_BYTES, within.map_or(WINDOW_MAX_BYTES, |all| all.window));
        let bucket =
            |outer: Option<&Arc<Bucket>>| Bucket::new(rate, (rate * BURST_SECONDS).max(window as f64), outer.cloned());
        let (incoming, outgoing) = (bucket(within.map(|all| &all.incoming)), bucket(within.map(|all| &all.outgoing)));
        RateLimit { incoming, outgoing, window, newcomers: Queue::new(()), change: Mutex::default() }
    }

    /// The size of each socket's buffers.
    pub(super) fn window(&self) -> usize {
        self.window as usize
    }

    /// The most to send or receive in one turn.
    pub(super) fn quantum(&self) -> usize {
        (self.window / QUANTA_PER_WINDOW) as usize
    }

    /// Waits until a request may be sent. Unless its reply may have a long `body`, that is paid for afterwards.
    pub(super) async fn admit(self: &Arc<RateLimit>, body: bool) -> Pace {
        let paid = if body { self.window } else { 0 };
        if body {
            let _turn = self.newcomers.lock().await;
            self.incoming.pay(paid - self.take_change()).await;
        }
        let (open, waiting_to_send) = (Cell::new(false), Cell::new(false));
        Pace {
            rate_limit: Arc::clone(self),
            paid_for_window: body,
            paid: Cell::new(paid),
            received: Cell::new(0),
            open,
            waiting_to_send,
        }
    }

    fn take_change(&self) -> u64 {
        let mut change = self.change.lock().unwrap_or_else(PoisonError::into_inner);
        // It must outlast the wait of a request that had none, and so pays for a whole window.
        let lifetime = Duration::from_secs_f64(2.0 * self.window as f64 / self.incoming.rate).max(CHANGE_LIFETIME_MIN);
        while let Some((bytes, _)) = change.pop_front_if(|(_, time)| time.elapsed() > lifetime) {
            self.incoming.adjust(bytes as f64);
        }
        change.pop_front().map_or(0, |(bytes, _)| bytes)
    }

    /// Saves up for a whole RDMA transfer, which nothing can slow once it has begun.
    pub(crate) async fn save_up(&self, bytes: u64, incoming: bool) -> Allowance<'_> {
        let bucket = if incoming { &self.incoming } else { &self.outgoing };
        let (_turn, mut allowance) = (bucket.savers.lock().await, Allowance { bucket, bytes: 0 });
        while allowance.bytes < bytes {
            let step = (bytes - allowance.bytes).min(self.quantum() as u64);
            bucket.pay(step).await;
            allowance.bytes += step;
        }
        allowance
    }
}

impl Pace {
    /// Pays for what can arrive once `reading` more bytes have left the socket, of a body with `remaining` to go.
    pub(super) async fn before_receive(&self, reading: u64, remaining: Option<u64>) {
        let reachable = self.received.get() + (self.rate_limit.window + reading).min(remaining.unwrap_or(u64::MAX));
        if reachable > self.paid.get() {
            self.rate_limit.incoming.pay(reachable - self.paid.get()).await;
            self.paid.set(reachable);
        }
    }

    pub(super) async fn before_send(&self, bytes: u64) {
        struct Waiting<'a>(&'a Cell<bool>);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.set(false);
            }
        }
        self.waiting_to_send.set(true);
        let _waiting = Waiting(&self.waiting_to_send);
        let first = !self.open.replace(true);
        self.rate_limit.outgoing.pay(bytes + if first { REQUEST_OVERHEAD_BYTES } else { 0 }).await;
        self.count_received(if first { REQUEST_OVERHEAD_BYTES } else { 0 });
    }

    pub(super) fn is_waiting_to_send(&self) -> bool {
        self.waiting_to_send.get()
    }

    pub(super) fn count_received(&self, bytes: u64) {
        self.received.update(|received| received + bytes);
    }

    pub(super) fn count_handshake(&self, tls: bool) {
        let (incoming, outgoing) = if tls { TLS_HANDSHAKE_BYTES } else { TCP_HANDSHAKE_BYTES };
        self.rate_limit.incoming.adjust(-(incoming as f64));
        self.rate_limit.outgoing.adjust(-(outgoing as f64));
    }

    pub(super) fn reply_ended(&self) {
        self.open.set(false);
    }
}

impl Drop for Pace {
    fn drop(&mut self) {
        let unused = self.paid.get() as f64 - self.received.get() as f64;
        let rate_limit = &self.rate_limit;
        if self.open.get() {
            rate_limit.incoming.adjust(unused.min(0.0));
        } else if self.paid_for_window && self.paid.get() == rate_limit.window && unused > 0.0 {
            rate_limit.change.lock().unwrap_or_else(PoisonError::into_inner).push_back((unused as u64, Instant::now()));
        } else {
            rate_limit.incoming.adjust(unused);
        }
    }
}

impl Allowance<'_> {
    pub(crate) fn spend(mut self) {
        self.bytes = 0;
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.bucket.adjust(self.bytes as f64);
    }
}

/// Serves payers in order. One may overdraw it, and the next waits until that is made good.
struct Bucket {
    rate: f64,
    capacity: f64,
    level: Mutex<(f64, Instant)>,
    payers: Queue<()>,
    /// One RDMA transfer saves up at a time, or all of them would start together.
    savers: Queue<()>,
    refunded: Notify,
    outer: Option<Arc<Bucket>>,
}

impl Bucket {
    fn new(rate: f64, capacity: f64, outer: Option<Arc<Bucket>>) -> Arc<Bucket> {
        let (level, refunded) = (Mutex::new((0.0, Instant::now())), Notify::new());
        Arc::new(Bucket { rate, capacity, level, payers: Queue::new(()), savers: Queue::new(()), refunded, outer })
    }

    async fn pay(&self, bytes: u64) {
        for bucket in std::iter::once(self).chain(self.outer.as_deref()) {
            bucket.pay_own(bytes).await;
        }
    }

    async fn pay_own(&self, bytes: u64) {
        let _turn = self.payers.lock().await;
        loop {
            let refunded = self.refunded.notified();
            let debt = {
                let mut level = self.level();
                if level.0 >= 0.0 {
                    level.0 -= bytes as f64;
                    return;
                }
                -level.0
            };
            let _ = timeout(Duration::from_secs_f64(debt / self.rate), refunded).await;
        }
    }

    fn adjust(&self, bytes: f64) {
        self.outer.iter().for_each(|outer| outer.adjust(bytes));
        self.level().0 += bytes;
        if bytes > 0.0 {
            self.refunded.notify_waiters();
        }
    }

    /// The level, brought up to date.
    fn level(&self) -> MutexGuard<'_, (f64, Instant)> {
        let mut level = self.level.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        *level = (self.capacity.min(level.0 + self.rate * now.duration_since(level.1).as_secs_f64()), now);
        level
    }
}
