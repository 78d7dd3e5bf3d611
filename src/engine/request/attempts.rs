//! The attempts of one request, each under a permit.

use super::{hedge, session};
use crate::endpoint::PathLease;
use crate::engine::Call;
use crate::engine::connection::{Failure, Miss, RdmaSender, Receipt, Reply, RetryAction, Transfer};
use crate::engine::scheduler::{Kind, RequestPermit};
use crate::histogram::Recorder;
use crate::protocol::http::{Head, Method};
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::s3::{Request, express, xml};
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use jiff::Timestamp;
use objring_runtime::loop_time;
use objring_runtime::rdma::Memory;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub(crate) struct Attempts {
    pub(crate) call: Arc<Call>,
    pub(crate) permit: Option<RequestPermit>,
    /// The path that a part was launched for, until its first attempt takes it.
    path: Option<Box<PathLease>>,
    pub(super) sent: u32,
    pub(super) sent_at: Instant,
    /// Failures since the last progress, which count towards the limit.
    pub(super) failures: u32,
    /// Boxed, as it would swell every call's future.
    pub(super) failing: Option<Box<Failing>>,
    pub(super) corrections: u32,
    pub(super) forgiven: u32,
    pub(super) changed_session: bool,
    /// Retries taken from the budget.
    pub(super) spent: u32,
    /// The endpoint's count of successes when the last attempt failed.
    pub(super) successes_seen: u64,
    pub(super) fresh_connection: bool,
    /// Some attempt that failed may have been carried out all the same.
    pub(crate) maybe_applied: bool,
    /// Which passing failures this request is not sent again for.
    pub(crate) is_final: fn(&Error) -> bool,
}

/// When the failures since the last progress began, and when the outage began that the latest belonged to.
pub(super) struct Failing {
    pub(super) since: Instant,
    pub(super) outage: Option<Instant>,
}

impl Attempts {
    pub(crate) fn of_part(call: &Arc<Call>, permit: RequestPermit, path: Option<Box<PathLease>>) -> Attempts {
        Attempts { path, ..Attempts::new(call, Some(permit)) }
    }

    pub(crate) fn new(call: &Arc<Call>, permit: Option<RequestPermit>) -> Attempts {
        Attempts {
            call: Arc::clone(call),
            permit,
            path: None,
            sent: 0,
            sent_at: loop_time(),
            failures: 0,
            failing: None,
            corrections: 0,
            forgiven: 0,
            changed_session: false,
            spent: 0,
            successes_seen: call.tenant.endpoint.successes.load(Relaxed),
            fresh_connection: false,
            maybe_applied: false,
            is_final: |_| false,
        }
    }

    /// Sends `request` until a 2xx head comes back. The permit stays taken, for the body.
    pub(crate) async fn send(&mut self, request: &Request) -> Result<(Head, Reply)> {
        let is_read = hedge::is_hedgeable(request);
        let unasked = is_read && self.call.tenant.capabilities.checksum_mode.get() == Some(false);
        let (mut amended, mut refused_checksum_mode) = (unasked.then(|| Box::new(request.without_checksums())), false);
        let mut lengthened = false;
        loop {
            let (fresh, request) = (self.begin(request).await?, amended.as_deref().unwrap_or(request));
            let path = self.path.take();
            let outcome = {
                let first = pin!(self.call.tenant.sender.send(request, path, fresh, &self.call.trace));
                hedge::if_overdue(&self.call, request, self.sent_at, first).await
            };
            let (tenant, checksum_mode) = (&self.call.tenant, &self.call.tenant.capabilities.checksum_mode);
            let failure = match outcome {
                Ok(answer) => {
                    tenant.endpoint.availability.served(self.sent_at);
                    if answer.1.is_congested {
                        tenant.endpoint.limit.congested(tenant.endpoint.successes.load(Relaxed));
                    }
                    let recorders = [&tenant.engine.counters.first_byte_latency, &tenant.endpoint.hedging.latency];
                    Recorder::record(recorders.into_iter().take(1 + usize::from(is_read)), self.sent_at.elapsed());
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
    pub(crate) async fn send_by_rdma(
        &mut self,
        sender: &RdmaSender,
        dialect: Dialect,
        request: &Request,
        bytes: Range<u64>,
        memory: Memory,
    ) -> Result<(Memory, Result<Receipt, Miss>)> {
        let (fresh_connection, offset, len) = match self.begin(request).await {
            Ok(fresh) => (fresh, bytes.start, bytes.end - bytes.start),
            Err(error) => return Ok((memory, Err(Miss::Failed(Failure::unsent(error))))),
        };
        // The bytes will not take that path.
        self.path = None;
        let (trace, busy) = (&self.call.trace, Arc::new(self.call.tenant.active()));
        let hold = self.call.source_hold.clone();
        let on_loss = Arc::new(move || hold.iter().for_each(|hold| hold.give_up()));
        sender.send(&Transfer { dialect, request, offset, len, fresh_connection, trace, busy, on_loss }, memory).await
    }

    /// Takes a permit for an attempt, and returns whether it needs a new connection.
    async fn begin(&mut self, request: &Request) -> Result<bool> {
        if !self.call.tenant.sender.credentials.is_ready(self.corrections > 0) {
            // A slow provider must hold up only its own tenant.
            self.release_permit();
            Box::pin(self.call.tenant.sender.credentials.wait(&self.call.trace)).await?;
        }
        if self.permit.is_none() {
            self.permit = Some(self.call.permit(Kind::Single).await);
        }
        if self
            .call
            .tenant
            .sender
            .session_for(request)
            .is_some_and(|held| !session::is_ready(&self.call.tenant, &request.location, &held, create_session))
        {
            // CreateSession needs a permit too.
            self.release_permit();
            Box::pin(session::wait(&self.call, &request.location, create_session)).await?;
            self.permit = Some(self.call.permit(Kind::Single).await);
        }
        (self.sent, self.sent_at) = (self.sent + 1, Instant::now());
        Ok(std::mem::take(&mut self.fresh_connection))
    }

    /// Sends `request` until `parse` accepts the whole reply.
    pub(crate) async fn exchange<T>(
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
    pub(crate) async fn commit<T>(&mut self, request: &Request, parse: impl Fn(Head, &[u8]) -> Result<T>) -> Result<T> {
        let conditional = request.may_refuse_its_repetition();
        self.call.in_doubt.store(conditional, Relaxed);
        let outcome = self.exchange(request, parse).await;
        self.call.in_doubt.store(conditional && outcome.is_err() && self.maybe_applied, Relaxed);
        outcome
    }

    /// Some of a body has arrived for good, so earlier failures no longer count, unless retries are off.
    pub(crate) fn progressed(&mut self) {
        self.call.tenant.endpoint.budget.succeeded(std::mem::take(&mut self.spent));
        (self.failures, self.corrections, self.changed_session) = (0, 0, false);
        if self.failing.take().is_some() {
            self.call.trace.update(|report| report.last_failure = None);
        }
    }

    pub(crate) fn succeeded(&mut self) {
        self.progressed();
        self.call.tenant.endpoint.availability.served(self.sent_at);
        self.call.tenant.endpoint.successes.fetch_add(1, Relaxed);
        self.permit.iter().for_each(|permit| permit.succeeded(self.sent_at));
    }

    pub(crate) fn release_permit(&mut self) {
        (self.path, self.permit) = (None, None);
    }
}

pub(super) fn create_session(call: Arc<Call>, with_retries: bool) -> session::Creating {
    let creating = async move {
        let mut attempts = Attempts::new(&call, None);
        if !with_retries {
            attempts.is_final = |_| true;
        }
        let parse = |head: Head, body: &[u8]| express::parse_session(&head.fields, body, Timestamp::now());
        attempts.exchange(&express::create_session(&call.location), parse).await
    };
    creating.boxed_local()
}

/// Whether a conditional write met another one, and wrote nothing.
pub(crate) fn lost_a_race(error: &Error) -> bool {
    error.code() == Some("ConditionalRequestConflict")
}

/// Whether a server that knows no `x-amz-checksum-` header, or no CRC64NVME, might answer so.
pub(crate) fn may_be_about_checksums(error: &Error) -> bool {
    const OTHER_CAUSES: &[&str] = &["EntityTooLarge", "EntityTooSmall", "InvalidPartOrder", "KeyTooLongError"];
    let refused = error.kind() == ErrorKind::Service && matches!(error.status(), Some(400 | 501));
    refused && !error.is_transient() && !error.code().is_some_and(|code| OTHER_CAUSES.contains(&code))
}
