//! When to try again, after how long, and when to give up.
//!
//! Failures are counted while the server serves others. While it is away they are not, and time is the limit.

use super::attempts::{Attempts, Failing};
use crate::endpoint::availability::suggests_an_outage;
use crate::engine::connection::{Failure, RetryAction};
use crate::engine::scheduler::Kind;
use crate::protocol::http::Method;
use crate::protocol::s3::Request;
use crate::protocol::s3::headers::Headers;
use crate::{Error, ErrorKind, Result};
use objring_runtime::{sleep, timeout_at};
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
    /// Returns once the request may be sent again, or with the error that ends it.
    pub(crate) async fn recover(&mut self, failure: Failure) -> Result<()> {
        let Failure { error, action, maybe_applied } = failure;
        self.maybe_applied |= maybe_applied;
        let outage = suggests_an_outage(&error) && matches!(action, RetryAction::Wait(_));
        if !outage && error.status().is_some() {
            self.call.tenant.endpoint.availability.served(self.sent_at);
        }
        let at_once = Some(Pause::Sleep(Duration::ZERO));
        let (pause, asked) = match action {
            // A new connection cannot be stale, so this does not repeat.
            RetryAction::Reconnect => {
                self.fresh_connection = true;
                (at_once, Duration::ZERO)
            }
            RetryAction::Resend => {
                self.corrections += 1;
                (at_once.filter(|_| self.corrections <= CORRECTIONS_MAX), Duration::ZERO)
            }
            RetryAction::NewSession => {
                let is_first = !std::mem::replace(&mut self.changed_session, true);
                (at_once.filter(|_| is_first), Duration::ZERO)
            }
            // Each time there is one sound link fewer.
            RetryAction::Elsewhere => (at_once, Duration::ZERO),
            RetryAction::Wait(asked) if !error.is_transient() || (self.is_final)(&error) => (None, asked),
            RetryAction::Wait(asked) => (self.plan_retry(&error, outage), asked.min(BACKOFF_MAX)),
        };
        if let Some(pause) = pause {
            tracing::debug!(reason = %error, "retrying");
            self.call.trace.retried(&error);
            self.call.engine().counters.retries.fetch_add(1, Relaxed);
            if self.pause(pause, asked, &error).await {
                return Ok(());
            }
        }
        self.release_permit();
        Err(error.after_attempts(self.sent))
    }

    /// What to wait for after a passing failure, or `None` if the request has had its attempts or its time.
    fn plan_retry(&mut self, error: &Error, suggests_an_outage: bool) -> Option<Pause> {
        let (call, now) = (Arc::clone(&self.call), Instant::now());
        let (tuning, availability) = (&call.tenant.tuning, &call.tenant.endpoint.availability);
        let failing = self.failing.get_or_insert_with(|| Box::new(Failing { since: now, outage: None }));
        let (failing_since, throttled) = (failing.since, error.kind() == ErrorKind::Throttled);
        if throttled {
            call.engine().counters.throttled.fetch_add(1, Relaxed);
            call.tenant.endpoint.limit.throttled(self.sent_at);
        }
        if error.kind() == ErrorKind::TimedOut {
            call.tenant.endpoint.limit.congested(call.tenant.endpoint.successes.load(Relaxed));
        }
        let outage = suggests_an_outage.then(|| availability.failed(self.sent_at, error));
        let retry_for = tuning.retry_for.unwrap_or(DEFAULT_RETRY_FOR);
        if tuning.retry_for.is_some() && now >= failing_since + retry_for {
            return None;
        }
        if let Some(outage) = outage.filter(|_| tuning.max_attempts.is_none()) {
            let (began, until) = (outage.began, outage.began + retry_for);
            let again = failing.outage.replace(began) == Some(began);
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
                // A throttled request sleeps in its permit, which is what slows the client down.
                self.permit.take_if(|_| after.kind() != ErrorKind::Throttled);
                call.trace.timed(|time| &mut time.backoff, sleep(own.max(asked))).await;
                true
            }
            Pause::Turn { began, until } => {
                self.release_permit();
                let waiting = async {
                    sleep(asked).await;
                    call.tenant.endpoint.availability.wait_for_turn(began).await;
                };
                call.trace.timed(|time| &mut time.backoff, timeout_at(until, waiting)).await.is_ok()
                    && !self.fails_alone(after).await
            }
        };
        self.release_permit();
        in_time
    }

    /// Whether the server is there after all. Some answer 500 for good to a key that collides with a folder.
    async fn fails_alone(&self, error: &Error) -> bool {
        if error.status() != Some(500)
            || self.failing.as_ref().is_none_or(|failing| failing.since.elapsed() < DOUBT_A_500_AFTER)
        {
            return false;
        }
        let (call, _lane) = (&self.call, self.call.permit(Kind::Single).await);
        let (request, sent_at) = (Request::to_bucket(Method::Head, &call.location, Headers::default()), Instant::now());
        let failure = call.tenant.sender.send(&request, None, false, &call.trace).await.err();
        let is_there = failure.is_none_or(|failure| !suggests_an_outage(&failure.error));
        if is_there {
            call.tenant.endpoint.availability.served(sent_at);
        }
        is_there
    }

    fn after_fault(&mut self, max_attempts: u32) -> Option<Duration> {
        self.failures += 1;
        if self.failures >= max_attempts || !self.call.tenant.endpoint.budget.try_spend() {
            return None;
        }
        self.spent += 1;
        Some(self.backoff(BACKOFF_FIRST).mul_f64(fastrand::f64()))
    }

    /// The concurrency limit holds throttled retries back, so they take nothing from the budget.
    fn after_throttling(&mut self, max_attempts: u32) -> Option<Duration> {
        let successes = self.call.tenant.endpoint.successes.load(Relaxed);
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

    /// For work of several requests that has failed as a whole: returns once it may start over.
    pub(crate) async fn start_over(&mut self, error: Error) -> Result<()> {
        (self.sent, self.sent_at) = (self.sent + 1, Instant::now());
        self.failing.iter_mut().for_each(|failing| failing.outage = None);
        self.recover(Failure::unanswered(error)).await
    }
}
