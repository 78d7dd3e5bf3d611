//! The attempts of one request, each in a permit.

mod retry;

use super::limits::RequestPermit;
use super::probe::may_be_about_checksums;
use super::snapshot::Counters;
use super::{Call, hedge};
use crate::endpoint::PathLease;
use crate::engine::connection::{Failure, Miss, RdmaSender, Receipt, Reply, RetryAction, Transfer};
use crate::protocol::http::{Head, Method};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::{Request, xml};
use crate::{Error, ErrorKind, Result};
use objring_runtime::rdma::Memory;
use retry::Failing;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(super) struct Attempts {
    pub(super) call: Arc<Call>,
    permit: Option<RequestPermit>,
    sent: u32,
    sent_at: Instant,
    /// Failures since the last progress, which count towards the limit.
    failures: u32,
    /// Boxed, as it would swell every call's future.
    failing: Option<Box<Failing>>,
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

impl Attempts {
    pub(super) fn new(call: &Arc<Call>, permit: Option<RequestPermit>) -> Attempts {
        Attempts {
            call: Arc::clone(call),
            permit,
            sent: 0,
            sent_at: Instant::now(),
            failures: 0,
            failing: None,
            corrections: 0,
            forgiven: 0,
            spent: 0,
            successes_seen: call.engine().counters.successes.load(Relaxed),
            fresh_connection: false,
            maybe_applied: false,
            is_final: |_| false,
        }
    }

    /// Sends `request` until a 2xx head comes back. The permit stays taken, for the body.
    pub(super) async fn send(&mut self, request: &Request) -> Result<(Head, Reply)> {
        let is_read = hedge::is_hedgeable(request);
        let unasked = is_read && self.call.tenant.capabilities.checksum_mode.get() == Some(false);
        let (mut amended, mut refused_checksum_mode) = (unasked.then(|| Box::new(request.without_checksums())), false);
        let mut lengthened = false;
        loop {
            let (fresh, request) = (self.begin().await, amended.as_deref().unwrap_or(request));
            let path = self.booked();
            let outcome = {
                let first = pin!(self.call.tenant.sender.send(request, path, fresh, &self.call.trace));
                hedge::if_overdue(&self.call, request, self.sent_at, first).await
            };
            let (tenant, checksum_mode) = (&self.call.tenant, &self.call.tenant.capabilities.checksum_mode);
            let failure = match outcome {
                Ok(answer) => {
                    tenant.availability.served(self.sent_at);
                    let Counters { read_first_byte_latency: reads, other_first_byte_latency: others, .. } =
                        &tenant.engine.counters;
                    if is_read { reads } else { others }.record(self.sent_at.elapsed());
                    if is_read
                        && checksum_mode.get().is_none()
                        && (refused_checksum_mode || request.headers.has_checksum())
                    {
                        tenant.capabilities.note_checksum_mode(refused_checksum_mode);
                    }
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            if is_read && request.headers.has_checksum() && matches!(failure.action, RetryAction::Wait(_)) {
                refused_checksum_mode = may_be_about_checksums(&failure.error) && checksum_mode.get() != Some(true);
                // Under SSE-KMS a HEAD needs the right to decrypt only if it asks for the checksum.
                if refused_checksum_mode || (request.method == Method::Head && failure.error.status() == Some(403)) {
                    amended = Some(Box::new(request.without_checksums()));
                    continue;
                }
            }
            // A server that is only slow would otherwise never get to answer.
            let was_silent = failure.error.kind() == ErrorKind::TimedOut && failure.maybe_applied;
            if was_silent && !lengthened && tenant.tuning.max_attempts.is_none() {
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

    fn booked(&mut self) -> Option<Box<PathLease>> {
        self.permit.as_mut()?.path.take()
    }

    /// Takes a permit for an attempt, and returns whether it needs a new connection.
    async fn begin(&mut self) -> bool {
        if self.permit.is_none() {
            self.permit = Some(self.call.permit().await);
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
                    self.release_permit();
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

    /// Some of a body has arrived for good, so earlier failures no longer count, unless retries are off.
    pub(super) fn progressed(&mut self) {
        self.call.engine().budget.succeeded(std::mem::take(&mut self.spent));
        (self.failures, self.corrections) = (0, 0);
        if self.failing.take().is_some() {
            self.call.trace.update(|report| report.last_failure = None);
        }
    }

    pub(super) fn succeeded(&mut self) {
        self.progressed();
        self.call.tenant.availability.served(self.sent_at);
        self.call.engine().counters.successes.fetch_add(1, Relaxed);
        self.call.engine().window.succeeded(self.permit.as_ref(), self.sent_at);
    }

    pub(super) fn release_permit(&mut self) {
        self.permit = None;
    }
}

/// Whether a conditional write met another one, and wrote nothing.
pub(super) fn lost_a_race(error: &Error) -> bool {
    error.code() == Some("ConditionalRequestConflict")
}
