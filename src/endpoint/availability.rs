//! Whether the server is there. While it is away, requests that have failed take turns to try it.

use crate::{Error, ErrorKind};
use futures_util::future::select;
use objring_runtime::sleep;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tokio::sync::Notify;

/// The time between two tries is a quarter of the outage's age, within these bounds.
const PAUSE_MIN: Duration = Duration::from_millis(50);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// With no request for this long, nothing shows that a new failure belongs to the same outage.
const UNWATCHED_MAX: Duration = Duration::from_secs(30);
/// A caller who has waited this long is told why.
const WARN_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Availability {
    has_answered: AtomicBool,
    /// Lets requests skip the lock while all is well.
    failing: AtomicBool,
    outage: Mutex<Option<Outage>>,
    ended: Notify,
    turn: tokio::sync::Mutex<()>,
}

/// Failures with no served request between them.
#[derive(Clone, Copy)]
pub(crate) struct Outage {
    pub(crate) began: Instant,
    pub(crate) failures: u32,
    latest: Instant,
    announced: bool,
}

/// Whether `error` could be the server's absence, and is not about one request's content.
pub(crate) fn suggests_an_outage(error: &Error) -> bool {
    use ErrorKind::*;
    error.is_transient()
        && match error.kind() {
            Connect | Tls | Proxy | Disconnected | TimedOut | Throttled => true,
            Service => !matches!(error.status(), Some(200 | 400)),
            _ => false,
        }
}

impl Availability {
    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// The server has dealt with a request that was sent at `sent_at`. One from before an outage does not end it.
    pub(crate) fn served(&self, sent_at: Instant) {
        if !self.has_answered() {
            self.has_answered.store(true, Relaxed);
        }
        if self.failing.load(Relaxed) {
            let mut outage = self.lock();
            if outage.take_if(|outage| outage.began <= sent_at).is_some() {
                self.failing.store(false, Relaxed);
                self.ended.notify_waiters();
            }
        }
    }

    pub(crate) fn failed(&self, sent_at: Instant, error: &Error) -> Outage {
        // A gateway's error shows as well as a reply that the address is right.
        self.has_answered.fetch_or(error.status().is_some(), Relaxed);
        let (mut outage, now) = (self.lock(), Instant::now());
        outage.take_if(|outage| sent_at > outage.latest + UNWATCHED_MAX);
        let outage = outage.get_or_insert(Outage { began: now, failures: 0, latest: now, announced: false });
        (outage.failures, outage.latest) = (outage.failures.saturating_add(1), now);
        self.failing.store(true, Relaxed);
        *outage
    }

    /// Warns once in each outage that goes on.
    pub(crate) fn announce(&self, error: &Error, retry_for: Duration) {
        let is_due = |outage: &&mut Outage| !outage.announced && outage.began.elapsed() > WARN_AFTER;
        if self.lock().as_mut().filter(is_due).map(|outage| outage.announced = true).is_some() {
            tracing::warn!("the server is failing, and is tried for up to {retry_for:?}: {error}");
        }
    }

    /// Returns when the outage that `began` then has ended, or it is the caller's turn to try.
    pub(crate) async fn wait_for_turn(&self, began: Instant) {
        let ended = self.ended.notified();
        if self.lock().is_none_or(|outage| outage.began != began) {
            return;
        }
        let turn = async {
            let _turn = self.turn.lock().await;
            let pause = (began.elapsed() / 4).clamp(PAUSE_MIN, PAUSE_MAX);
            sleep(pause.mul_f64(0.75 + fastrand::f64() / 4.0)).await;
        };
        select(pin!(ended), pin!(turn)).await;
    }

    fn lock(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
