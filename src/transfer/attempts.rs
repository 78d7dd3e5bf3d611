//! The attempts of one request: when to try again, after how long, and when to give up.
//!
//! Failures are counted while the server serves others. While it is away they are not, and time is the limit.

use super::availability::suggests_an_outage;
use super::capabilities::may_be_about_checksums;
use super::limits::Lane;
use super::snapshot::Counters;
use super::{Call, hedge};
use crate::http::{Head, Method};
use crate::rdma::dialect::Dialect;
use crate::s3::headers::Headers;
use crate::s3::{Request, xml};
use crate::transport::{Failure, Miss, Passage, RdmaSender, Receipt, Remedy, Reply, Transfer};
use crate::{Error, ErrorKind, Result};
use objring_runtime::rdma::Memory;
use objring_runtime::{sleep, timeout_at};
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const DEFAULT_ATTEMPTS: u32 = 8;
const DEFAULT_RETRY_FOR: Duration = Duration::from_secs(120);
/// How long a request is retried on a server that has never answered, or has been away for too long already.
const BRIEF_RETRY_FOR: Duration = Duration::from_secs(5);
const DOUBT_A_500_AFTER: Duration = Duration::from_secs(15);
/// After this many failures in a row, even a request's first one is put down to an outage.
const OUTAGE_FAILURES: u32 = 16;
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
    /// When those began, and when the outage began that the latest belonged to.
    failing_since: Option<Instant>,
    outage: Option<Instant>,
    corrections: u32,
    forgiven: u32,
    /// Retries taken from the budget.
    spent: u32,
    /// The client's count of successes when the last attempt failed.
    successes_seen: u64,
    fresh_connection: bool,
    /// Some attempt that failed may have been carried out all the same.
    pub(super) maybe_applied: bool,
    /// Which passing failures this request is not sent again for.
    pub(super) is_final: fn(&Error) -> bool,
}

/// What comes between two attempts, besides any delay that the server asked for.
enum Pause {
    Sleep(Duration),
    /// A turn to try the server, in the outage that `began` then.
    Turn {
        began: Instant,
        until: Instant,
    },
}

impl Attempts {
    pub(super) fn new(call: &Arc<Call>, lane: Option<Lane>) -> Attempts {
        Attempts {
            call: Arc::clone(call),
            lane,
            sent: 0,
            sent_at: Instant::now(),
            failures: 0,
            failing_since: None,
            outage: None,
            corrections: 0,
            forgiven: 0,
            spent: 0,
            successes_seen: call.engine().counters.successes.load(Relaxed),
            fresh_connection: false,
            maybe_applied: false,
            is_final: |_| false,
        }
    }

    /// Sends `request` until a 2xx head comes back. The lane stays taken, for the body.
    pub(super) async fn send(&mut self, request: &Request) -> Result<(Head, Reply)> {
        let is_read = hedge::is_hedgeable(request);
        let unasked = is_read && self.call.core.capabilities.checksum_mode.get() == Some(false);
        let (mut amended, mut refused_checksum_mode) = (unasked.then(|| Box::new(request.without_checksums())), false);
        let mut lengthened = false;
        loop {
            let (fresh, request) = (self.begin().await, amended.as_deref().unwrap_or(request));
            let passage = self.booked();
            let outcome = {
                let first = pin!(self.call.core.sender.send(request, passage, fresh, &self.call.trace));
                hedge::if_overdue(&self.call, request, self.sent_at, first).await
            };
            let (core, checksum_mode) = (&self.call.core, &self.call.core.capabilities.checksum_mode);
            let failure = match outcome {
                Ok(answer) => {
                    core.availability.served(self.sent_at);
                    let Counters { read_first_byte_latency: reads, other_first_byte_latency: others, .. } =
                        &core.engine.counters;
                    if is_read { reads } else { others }.record(self.sent_at.elapsed());
                    if is_read
                        && checksum_mode.get().is_none()
                        && (refused_checksum_mode || request.headers.has_checksum())
                    {
                        core.capabilities.note_checksum_mode(refused_checksum_mode);
                    }
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            if is_read && request.headers.has_checksum() && matches!(failure.remedy, Remedy::Wait(_)) {
                refused_checksum_mode = may_be_about_checksums(&failure.error) && checksum_mode.get() != Some(true);
                // Under SSE-KMS a HEAD needs the right to decrypt only if it asks for the checksum.
                if refused_checksum_mode || (request.method == Method::Head && failure.error.status() == Some(403)) {
                    amended = Some(Box::new(request.without_checksums()));
                    continue;
                }
            }
            // A server that is only slow would otherwise never get to answer.
            let was_silent = failure.error.kind() == ErrorKind::TimedOut && failure.maybe_applied;
            if was_silent && !lengthened && core.tuning.max_attempts.is_none() {
                (amended, lengthened) = (Some(Box::new(request.clone().patient())), true);
            }
            Box::pin(self.recover(failure)).await?;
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
        let outage = suggests_an_outage(&error) && matches!(remedy, Remedy::Wait(_));
        if !outage && error.status().is_some() {
            self.call.core.availability.served(self.sent_at);
        }
        let at_once = Some(Pause::Sleep(Duration::ZERO));
        let (pause, asked) = match remedy {
            // A new connection cannot be stale, so this does not repeat.
            Remedy::Reconnect => {
                self.fresh_connection = true;
                (at_once, Duration::ZERO)
            }
            Remedy::Resend => {
                self.corrections += 1;
                (at_once.filter(|_| self.corrections <= CORRECTIONS_MAX), Duration::ZERO)
            }
            // Each time there is one sound link fewer.
            Remedy::Elsewhere => (at_once, Duration::ZERO),
            Remedy::Wait(asked) if !error.is_transient() || (self.is_final)(&error) => (None, asked),
            Remedy::Wait(asked) => (self.plan_retry(&error, outage), asked.min(BACKOFF_MAX)),
        };
        if let Some(pause) = pause {
            tracing::debug!(reason = %error, "retrying");
            self.call.trace.retried(&error);
            self.call.engine().counters.retries.fetch_add(1, Relaxed);
            if self.pause(pause, asked, &error).await {
                return Ok(());
            }
        }
        self.leave_lane();
        Err(error.after_attempts(self.sent))
    }

    /// What to wait for after a passing failure, or `None` if the request has had its attempts or its time.
    fn plan_retry(&mut self, error: &Error, suggests_an_outage: bool) -> Option<Pause> {
        let (call, now) = (Arc::clone(&self.call), Instant::now());
        let (tuning, availability) = (&call.core.tuning, &call.core.availability);
        let (failing_since, throttled) = (*self.failing_since.get_or_insert(now), error.kind() == ErrorKind::Throttled);
        if throttled {
            call.engine().counters.throttled.fetch_add(1, Relaxed);
            call.engine().window.throttled(self.sent_at);
        }
        let outage = suggests_an_outage.then(|| availability.failed(self.sent_at, error));
        let retry_for = tuning.retry_for.unwrap_or(DEFAULT_RETRY_FOR);
        if tuning.retry_for.is_some() && now >= failing_since + retry_for {
            return None;
        }
        if let Some(outage) = outage.filter(|_| tuning.max_attempts.is_none()) {
            let (began, until) = (outage.began, outage.began + retry_for);
            let again = self.outage.replace(began) == Some(began);
            if !availability.has_answered() || now >= until {
                if now >= failing_since + BRIEF_RETRY_FOR {
                    return None;
                }
            } else if again || (outage.failures > OUTAGE_FAILURES && !throttled) {
                availability.announce(error, retry_for);
                return Some(Pause::Turn { began, until });
            }
        }
        let max_attempts = tuning.max_attempts.unwrap_or(DEFAULT_ATTEMPTS);
        if throttled { self.after_throttling(max_attempts) } else { self.after_fault(max_attempts) }.map(Pause::Sleep)
    }

    /// Returns false if the server stayed away for too long, or is not away.
    async fn pause(&mut self, pause: Pause, asked: Duration, after: &Error) -> bool {
        let call = Arc::clone(&self.call);
        let in_time = match pause {
            Pause::Sleep(own) if own.max(asked).is_zero() => return true,
            Pause::Sleep(own) => {
                // A throttled request sleeps in its lane, which is what slows the client down.
                self.lane.take_if(|_| after.kind() != ErrorKind::Throttled);
                call.trace.timed(|time| &mut time.backoff, sleep(own.max(asked))).await;
                true
            }
            Pause::Turn { began, until } => {
                self.leave_lane();
                let waiting = async {
                    sleep(asked).await;
                    call.core.availability.wait_for_turn(began).await;
                };
                call.trace.timed(|time| &mut time.backoff, timeout_at(until, waiting)).await.is_ok()
                    && !self.fails_alone(after).await
            }
        };
        self.leave_lane();
        in_time
    }

    /// Whether the server is there after all. Some answer 500 for good to a key that collides with a folder.
    async fn fails_alone(&self, error: &Error) -> bool {
        if error.status() != Some(500) || self.failing_since.is_none_or(|since| since.elapsed() < DOUBT_A_500_AFTER) {
            return false;
        }
        let (call, _lane) = (&self.call, self.call.lane().await);
        let (request, sent_at) = (Request::to_bucket(Method::Head, &call.location, Headers::default()), Instant::now());
        let failure = call.core.sender.send(&request, None, false, &call.trace).await.err();
        let is_there = failure.is_none_or(|failure| !suggests_an_outage(&failure.error));
        if is_there {
            call.core.availability.served(sent_at);
        }
        is_there
    }

    fn after_fault(&mut self, max_attempts: u32) -> Option<Duration> {
        self.failures += 1;
        if self.failures >= max_attempts || !self.call.engine().budget.try_spend() {
            return None;
        }
        self.spent += 1;
        Some(self.backoff(BACKOFF_FIRST).mul_f64(fastrand::f64()))
    }

    /// The window holds throttled retries back, so they take nothing from the budget.
    fn after_throttling(&mut self, max_attempts: u32) -> Option<Duration> {
        let successes = self.call.engine().counters.successes.load(Relaxed);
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
        (self.failures, self.corrections, self.outage) = (0, 0, None);
        if self.failing_since.take().is_some() {
            self.call.trace.update(|report| report.last_failure = None);
        }
    }

    pub(super) fn succeeded(&mut self) {
        self.progressed();
        self.call.core.availability.served(self.sent_at);
        self.call.engine().counters.successes.fetch_add(1, Relaxed);
        self.call.engine().window.succeeded(self.lane.as_ref(), self.sent_at);
    }

    /// For work of several requests that has failed as a whole: returns once it may start over.
    pub(super) async fn start_over(&mut self, error: Error) -> Result<()> {
        (self.sent, self.sent_at, self.outage) = (self.sent + 1, Instant::now(), None);
        self.recover(Failure::unanswered(error)).await
    }

    pub(super) fn leave_lane(&mut self) {
        self.lane = None;
    }
}

/// Whether a conditional write met another one, and wrote nothing.
pub(super) fn lost_a_race(error: &Error) -> bool {
    error.code() == Some("ConditionalRequestConflict")
}
