//! A tenant's share of the requests, and its permits to send them.

use super::concurrency::ConcurrencyLimit;
use super::memory::Need;
use super::permit::BufferPermit;
use super::requests::{Kind, Priority, Request};
use super::shared::Scheduler;
use futures_util::future::{Either, select};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Instant;

pub(crate) struct Share {
    limit: Arc<ConcurrencyLimit>,
    tenant: usize,
}

/// The right to have one request under way.
pub(crate) struct RequestPermit {
    share: Arc<Share>,
    kind: Kind,
}

/// All that a part needs.
pub(crate) struct Grant {
    pub(crate) request: RequestPermit,
    pub(crate) read_ahead: Option<BufferPermit>,
}

impl Share {
    /// `most` is the tenant's own limit on requests.
    pub(crate) fn new(limit: Arc<ConcurrencyLimit>, weight: u32, most: usize) -> Arc<Share> {
        let tenant = limit.scheduler.update(|state| {
            state.memory.is_shared = state.requests.tenants() > 0;
            state.requests.add_tenant(limit.endpoint, weight, most)
        });
        Arc::new(Share { limit, tenant })
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.limit.scheduler
    }

    /// Whether there are other tenants.
    pub(crate) fn is_shared(&self) -> bool {
        self.scheduler().lock().memory.is_shared
    }

    /// The same need, counted against this tenant.
    pub(crate) fn own(&self, need: Need) -> Need {
        Need { tenant: self.tenant as u64 + 1, ..need }
    }

    pub(crate) fn try_acquire(self: &Arc<Share>, kind: Kind) -> Option<RequestPermit> {
        let (request, mut state) = (self.request(kind, Priority::Normal), self.scheduler().lock());
        (state.requests.has_room(request) && state.grant(request, None)).then(|| self.permit(kind))
    }

    pub(crate) async fn acquire(self: &Arc<Share>, kind: Kind, priority: Priority) -> RequestPermit {
        self.acquire_with(kind, priority, None).await.expect("only read-ahead is declined").request
    }

    /// Gives `None` if there is no memory for the read-ahead, now or when the request's turn comes.
    pub(crate) async fn acquire_with(
        self: &Arc<Share>,
        kind: Kind,
        priority: Priority,
        read_ahead: Option<Need>,
    ) -> Option<Grant> {
        let (scheduler, request) = (self.scheduler(), self.request(kind, priority));
        let queued = scheduler.update(|state| {
            let is_settled =
                state.requests.has_room(request) || read_ahead.is_some_and(|need| !state.has_memory_for(need));
            if is_settled {
                Err(state.grant(request, read_ahead))
            } else {
                Ok(state.wait_for_request(request, read_ahead))
            }
        });
        let granted = match queued {
            Err(granted) => granted,
            Ok((ticket, is_first)) => {
                let ticket = scheduler.ticket(ticket);
                if is_first {
                    self.limit.queued.notify_one();
                }
                ticket.answer().await
            }
        };
        granted.then(|| Grant { request: self.permit(kind), read_ahead: read_ahead.map(|need| scheduler.permit(need)) })
    }

    fn request(&self, kind: Kind, priority: Priority) -> Request {
        Request { tenant: self.tenant, kind, priority }
    }

    fn permit(self: &Arc<Share>, kind: Kind) -> RequestPermit {
        RequestPermit { share: Arc::clone(self), kind }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.scheduler().give_back(|state| {
            state.requests.remove_tenant(self.tenant);
            (state.memory.is_shared, state.memory_changed) = (state.requests.tenants() > 1, true);
        });
    }
}

impl RequestPermit {
    /// Awaits something other than the server, and keeps only the socket meanwhile.
    ///
    /// If it `may_park`, it gives `None` when others need that. The reply and then the permit must be dropped.
    pub(crate) async fn suspend_while<F: Future>(&mut self, waiting: Pin<&mut F>, may_park: bool) -> Option<F::Output> {
        let scheduler = self.share.scheduler();
        let ticket = scheduler.ticket(scheduler.update(|state| state.suspend(self.request(), may_park)));
        match select(waiting, pin!(ticket.answer())).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// Its request, which was sent at `sent_at`, has had the whole of its reply.
    pub(crate) fn succeeded(&self, sent_at: Instant) {
        self.share.limit.succeeded(matches!(self.kind, Kind::LeadPart | Kind::ExtraPart), sent_at);
    }

    fn request(&self) -> Request {
        self.share.request(self.kind, Priority::Normal)
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.share.scheduler().give_back(|state| state.requests.release(self.request()));
    }
}
