//! Two requests race for a head. Neither has seen the destination yet, and the loser's connection is closed.

use crate::ErrorKind;
use crate::engine::Call;
use crate::engine::connection::{Failure, Reply, RetryAction};
use crate::engine::scheduler::{Kind, RequestPermit};
use crate::protocol::http::{Head, Method};
use crate::protocol::s3::Request;
use crate::protocol::s3::get::same_etag;
use objring_runtime::{sleep, sleep_until};
use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Instant;

type Outcome = Result<(Head, Reply), Failure>;

/// Reads of an object. A listing is as harmless to repeat, but its time says nothing about theirs.
pub(crate) fn is_hedgeable(request: &Request) -> bool {
    matches!(request.method, Method::Get | Method::Head) && !request.location.key().is_empty()
}

/// Awaits `first`, which was sent at `sent_at`, and sends `request` again beside it if it is overdue.
pub(crate) fn if_overdue(
    call: &Call,
    request: &Request,
    sent_at: Instant,
    mut first: Pin<&mut impl Future<Output = Outcome>>,
) -> impl Future<Output = Outcome> {
    let wanted = call.tenant.tuning.hedging && is_hedgeable(request);
    let (mut timer, mut second) = (wanted.then(|| sleep_until(sent_at + call.tenant.endpoint.hedging.delay())), None);
    poll_fn(move |cx| {
        if let Poll::Ready(outcome) = first.as_mut().poll(cx) {
            return Poll::Ready(outcome);
        }
        if timer.take_if(|timer| Pin::new(timer).poll(cx).is_ready()).is_some() {
            second = Some(Box::pin(hedge(call, request, sent_at)));
        }
        second.as_mut().map_or(Poll::Pending, |second| second.as_mut().poll(cx))
    })
}

/// Ends only with an answer that settles the request. Other failures are left to the first attempt and its retries.
async fn hedge(call: &Call, request: &Request, first_sent_at: Instant) -> Outcome {
    let engine = call.engine();
    let permit = loop {
        let (delay, waited) = (call.tenant.endpoint.hedging.learn_delay(), first_sent_at.elapsed());
        if waited >= delay
            && let Some(permit) = permit_to_hedge(call).await
        {
            break permit;
        }
        sleep(delay.checked_sub(waited).unwrap_or(delay.max(waited / 4))).await;
    };
    let sent_at = Instant::now();
    tracing::debug!(waited = ?sent_at - first_sent_at, "hedging");
    // Boxed, as most requests that come this far are never hedged.
    match Box::pin(call.tenant.sender.send(request, None, false, &call.trace)).await {
        Err(failure) if failure.error.kind() == ErrorKind::Throttled => {
            engine.counters.throttled.fetch_add(1, Relaxed);
            call.tenant.endpoint.limit.throttled(sent_at);
        }
        // Without a status, the fault may be this connection's alone.
        Err(Failure { error, action, .. })
            if error.is_transient() || error.status().is_none() || !matches!(action, RetryAction::Wait(_)) => {}
        // The first attempt may have been in time for the version that the request is pinned to.
        outcome if is_for_another_version(request, &outcome) => {}
        outcome => {
            engine.counters.hedges_won.fetch_add(1, Relaxed);
            call.trace.update(|report| report.timings.first_byte += sent_at - first_sent_at);
            return outcome;
        }
    }
    drop(permit);
    pending().await
}

/// Pays for a hedge and counts it, if one is allowed now.
pub(super) async fn permit_to_hedge(call: &Call) -> Option<RequestPermit> {
    let endpoint = &call.tenant.endpoint;
    let successes = || Some(endpoint.successes.load(Relaxed)).filter(|_| !endpoint.limit.is_narrowed());
    successes().filter(|earned| endpoint.hedging.can_afford(*earned))?;
    let permit = call.tenant.share.acquire(Kind::Hedge, call.priority).await;
    successes().filter(|earned| endpoint.hedging.try_spend(*earned))?;
    call.engine().counters.hedges.fetch_add(1, Relaxed);
    call.trace.update(|report| report.hedges += 1);
    Some(permit)
}

fn is_for_another_version(request: &Request, outcome: &Outcome) -> bool {
    request.headers.get("if-match").is_some_and(|wanted| match outcome {
        Ok((head, _)) => wanted != "*" && head.fields.get("etag").is_none_or(|etag| !same_etag(wanted, etag)),
        Err(_) => true,
    })
}
