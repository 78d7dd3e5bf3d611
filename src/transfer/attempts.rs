//! The attempts of one request: when to try again, after how long, and when to give up.

use super::limits::Lane;
use super::snapshot::Counters;
use super::{Call, hedge};
use crate::http::Head;
use crate::rdma::dialect::Dialect;
use crate::s3::{Request, xml};
use crate::transport::{Failure, Miss, Passage, RdmaSender, Receipt, Remedy, Reply, Transfer};
use crate::{Error, ErrorKind, Result};
use objring_runtime::rdma::Memory;
use objring_runtime::sleep;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const BACKOFF_FIRST: Duration = Duration::from_millis(25);
const THROTTLED_BACKOFF_FIRST: Duration = Duration::from_millis(50);
const BACKOFF_MAX: Duration = Duration::from_secs(20);
/// Resends after a correction, which cost neither an attempt nor budget: one each for region, clock and keys.
const CORRECTIONS_MAX: u32 = 3;
/// Throttled attempts that are forgiven because other requests were getting through.
const FORGIVEN_MAX: u32 = 64;

pub(super) struct Attempts {
    pub(super) call: Arc<Call>,
    lane: Option<Lane>,
    sent: u32,
    sent_at: Instant,
    /// Failures since the last progress, which count towards the limit.
    failures: u32,
    corrections: u32,
    forgiven: u32,
    /// Retries taken from the budget.
    spent: u32,
    /// The client's count of successes when the last attempt failed.
    successes_seen: u64,
    fresh_connection: bool,
    /// Some attempt that failed may have been carried out all the same.
    pub(super) maybe_applied: bool,
    /// Sending the same request again cannot make good a lost race.
    pub(super) race_is_final: bool,
}

impl Attempts {
    pub(super) fn new(call: &Arc<Call>, lane: Option<Lane>) -> Attempts {
        Attempts {
            call: Arc::clone(call),
            lane,
            sent: 0,
            sent_at: Instant::now(),
            failures: 0,
            corrections: 0,
            forgiven: 0,
            spent: 0,
            successes_seen: call.engine().counters.successes.load(Relaxed),
            fresh_connection: false,
            maybe_applied: false,
            race_is_final: false,
        }
    }

    /// Sends `request` until a 2xx head comes back. The lane stays taken, for the body.
    pub(super) async fn send(&mut self, request: &Request) -> Result<(Head, Reply)> {
        loop {
            let fresh = self.begin().await;
            let passage = self.booked();
            let outcome = {
                let first = pin!(self.call.core.sender.send(request, passage, fresh, &self.call.trace));
                hedge::if_overdue(&self.call, request, self.sent_at, first).await
            };
            match outcome {
                Ok(answer) => {
                    let Counters { read_first_byte_latency: reads, other_first_byte_latency: others, .. } =
                        &self.call.engine().counters;
                    if hedge::is_hedgeable(request) { reads } else { others }.record(self.sent_at.elapsed());
                    return Ok(answer);
                }
                Err(failure) => Box::pin(self.recover(failure)).await?,
            }
        }
    }

    /// Makes one attempt to move `bytes` of `request` by RDMA. The caller decides what follows a miss.
    pub(super) async fn send_by_rdma(
        &mut self,
        sender: &RdmaSender,
        dialect: Dialect,
        request: &Request,
        bytes: Range<u64>,
        memory: Memory,
    ) -> Result<(Memory, Result<Receipt, Miss>)> {
        let (fresh_connection, offset, len) = (self.begin().await, bytes.start, bytes.end - bytes.start);
        // The bytes will not take that path.
        drop(self.booked());
        let (trace, busy) = (&self.call.trace, Arc::new(self.call.active()));
        sender.send(&Transfer { dialect, request, offset, len, fresh_connection, trace, busy }, memory).await
    }

    fn booked(&mut self) -> Option<Box<Passage>> {
        self.lane.as_mut()?.passage.take()
    }

    /// Takes a lane for an attempt, and returns whether it needs a new connection.
    async fn begin(&mut self) -> bool {
        if self.lane.is_none() {
            self.lane = Some(self.call.lane().await);
        }
        (self.sent, self.sent_at) = (self.sent + 1, Instant::now());
        std::mem::take(&mut self.fresh_connection)
    }

    /// Sends `request` until `parse` accepts the whole reply.
    pub(super) async fn exchange<T>(
        &mut self,
        request: &Request,
        parse: impl Fn(Head, &[u8]) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (head, reply) = self.send(request).await?;
            let body = reply.collect(xml::DOCUMENT_MAX_BYTES, &self.call.engine().pool, &self.call.trace).await;
            match body.and_then(|body| xml::refuse_error(&body).and_then(|()| parse(head, &body))) {
                Ok(value) => {
                    self.succeeded();
                    self.leave_lane();
                    return Ok(value);
                }
                Err(error) => {
                    // An error document inside a 200 is as definite as any other, unless it is an internal one.
                    let maybe_applied = error.code().is_none_or(|code| code == "InternalError");
                    Box::pin(self.recover(Failure { maybe_applied, ..Failure::unanswered(error) })).await?;
                }
            }
        }
    }

    /// As [`Attempts::exchange`], for the request that makes a write visible.
    ///
    /// A conditional write that is sent again can be refused because of itself, so it leaves the call in doubt.
    pub(super) async fn commit<T>(&mut self, request: &Request, parse: impl Fn(Head, &[u8]) -> Result<T>) -> Result<T> {
        let conditional = request.headers.has_write_condition();
        self.call.in_doubt.store(conditional, Relaxed);
        let outcome = self.exchange(request, parse).await;
        self.call.in_doubt.store(conditional && outcome.is_err() && self.maybe_applied, Relaxed);
        outcome
    }

    /// Returns once the request may be sent again, or with the error that ends it.
    pub(super) async fn recover(&mut self, failure: Failure) -> Result<()> {
        let Failure { error, remedy, maybe_applied } = failure;
        self.maybe_applied |= maybe_applied;
        let delay = match remedy {
            // A new connection cannot be stale, so this does not repeat.
            Remedy::Reconnect => {
                self.fresh_connection = true;
                Some(Duration::ZERO)
            }
            Remedy::Resend => {
                self.corrections += 1;
                (self.corrections <= CORRECTIONS_MAX).then_some(Duration::ZERO)
            }
            // Each time there is one sound link fewer.
            Remedy::Elsewhere => Some(Duration::ZERO),
            Remedy::Wait(_) if !error.is_transient() || (self.race_is_final && lost_a_race(&error)) => None,
            Remedy::Wait(asked) if error.kind() == ErrorKind::Throttled => {
                self.after_throttling().map(|own| own.max(asked))
            }
            Remedy::Wait(asked) => self.after_fault().map(|own| own.max(asked)),
        };
        let Some(delay) = delay else {
            self.leave_lane();
            return Err(error.after_attempts(self.sent));
        };
        tracing::debug!(reason = %error, ?delay, "retrying");
        self.call.trace.retried(&error);
        self.call.engine().counters.retries.fetch_add(1, Relaxed);
        if !delay.is_zero() {
            // A throttled request sleeps in its lane, which is what slows the client down.
            self.lane.take_if(|_| error.kind() != ErrorKind::Throttled);
            self.call.trace.timed(|time| &mut time.backoff, sleep(delay.min(BACKOFF_MAX))).await;
            self.leave_lane();
        }
        Ok(())
    }

    fn after_fault(&mut self) -> Option<Duration> {
        self.failures += 1;
        if self.failures >= self.call.core.tuning.max_attempts.unwrap_or(8) || !self.call.engine().budget.try_spend() {
            return None;
        }
        self.spent += 1;
        Some(self.backoff(BACKOFF_FIRST).mul_f64(fastrand::f64()))
    }

    /// The window holds throttled retries back, so they take nothing from the budget.
    fn after_throttling(&mut self) -> Option<Duration> {
        let (engine, max_attempts) = (self.call.engine(), self.call.core.tuning.max_attempts.unwrap_or(8));
        engine.counters.throttled.fetch_add(1, Relaxed);
        engine.window.throttled(self.sent_at);
        let successes = engine.counters.successes.load(Relaxed);
        let others_succeed = std::mem::replace(&mut self.successes_seen, successes) != successes;
        if others_succeed && self.failures > 0 && self.forgiven < FORGIVEN_MAX {
            self.forgiven += 1;
        } else {
            self.failures += 1;
        }
        (self.failures < max_attempts)
            .then(|| self.backoff(THROTTLED_BACKOFF_FIRST).mul_f64(0.5 + fastrand::f64() / 2.0))
    }

    fn backoff(&self, first: Duration) -> Duration {
        first.saturating_mul(2u32.saturating_pow(self.failures - 1)).min(BACKOFF_MAX)
    }

    /// Some of a body has arrived for good, so earlier failures no longer count, unless retries are off.
    pub(super) fn progressed(&mut self) {
        self.call.engine().budget.succeeded(std::mem::take(&mut self.spent));
        (self.failures, self.corrections) = (0, 0);
    }

    pub(super) fn succeeded(&mut self) {
        self.progressed();
        self.call.engine().counters.successes.fetch_add(1, Relaxed);
        self.call.engine().window.succeeded(self.lane.as_ref(), self.sent_at);
    }

    pub(super) fn leave_lane(&mut self) {
        self.lane = None;
    }
}

/// Whether a conditional write met another one, and wrote nothing.
pub(super) fn lost_a_race(error: &Error) -> bool {
    error.code() == Some("ConditionalRequestConflict")
}
