//! Which request goes next. One needs a socket, a place under its endpoint's limit, and one under its tenant's.
//!
//! The queues are fair in virtual time: each request of a flow, which is a tenant at one priority, is tagged a step
//! later than the one before, and the lowest tag goes first. A higher weight takes shorter steps, and no flow starves.

use slab::Slab;
use std::collections::{BTreeMap, BTreeSet};

/// The step of a tenant of weight 1, at normal priority.
const STEP: u64 = 1 << 16;
const PRIORITY_FACTOR: u64 = 32;
/// A part lets this many later small requests pass.
const PART_DELAY_STEPS: u64 = 8;

/// How urgent a call is. While requests queue, each level gets 32 times the share of the next, so none starves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Priority {
    /// Somebody is waiting for it.
    High,
    /// The default.
    #[default]
    Normal,
    /// Background work.
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Single,
    /// It may pass the endpoint's limit, since the request that it stands in for has a place there.
    Hedge,
    /// The only part of its transfer that is under way, which other transfers' parts therefore cannot hold up.
    LeadPart,
    /// Any further part. These have a limit of their own, which leaves room for small requests.
    ExtraPart,
}

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) tenant: usize,
    pub(super) kind: Kind,
    pub(super) priority: Priority,
}

/// A place in a queue: the tag with the kind's delay, and the waiter's ticket.
pub(super) type Position = (u64, usize);
/// One for the extra parts, and one for all else.
type Queues = [BTreeMap<Position, Request>; 2];

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) used: usize,
    pub(super) limit: usize,
}

pub(super) struct Endpoint {
    pub(super) requests: Count,
    pub(super) parts: Count,
    sockets: usize,
    pub(super) queues: Queues,
    /// Waits that have ended, as a sign that each queue moves.
    pub(super) served: [u64; 2],
}

struct Tenant {
    endpoint: usize,
    requests: Count,
    step: u64,
    /// For each priority: how many wait, and the latest tag.
    flows: [(usize, u64); 3],
    /// Those whose turn came while the tenant was at its limit.
    held_back: Queues,
}

pub(super) struct Requests {
    pub(super) sockets: Count,
    pub(super) endpoints: Slab<Endpoint>,
    tenants: Slab<Tenant>,
    backlogged: BTreeSet<usize>,
    at_their_limit: BTreeSet<usize>,
    pub(super) waiting: usize,
    virtual_time: u64,
    /// The tenant of each reply that waits for its caller and can be parked, oldest first.
    idle: BTreeMap<Position, usize>,
    suspensions: u64,
    pub(super) suspended: usize,
}

impl Count {
    fn up_to(limit: usize) -> Count {
        Count { used: 0, limit }
    }

    pub(super) fn is_full(self) -> bool {
        self.used >= self.limit
    }
}

impl Request {
    fn queue(self) -> usize {
        usize::from(self.kind == Kind::ExtraPart)
    }

    fn delay(self) -> u64 {
        if matches!(self.kind, Kind::LeadPart | Kind::ExtraPart) { PART_DELAY_STEPS * STEP } else { 0 }
    }
}

impl Requests {
    pub(super) fn new(sockets: usize) -> Requests {
        Requests {
            sockets: Count::up_to(sockets),
            endpoints: Slab::new(),
            tenants: Slab::new(),
            backlogged: BTreeSet::new(),
            at_their_limit: BTreeSet::new(),
            waiting: 0,
            virtual_time: 0,
            idle: BTreeMap::new(),
            suspensions: 0,
            suspended: 0,
        }
    }

    pub(super) fn add_endpoint(&mut self, requests: usize, parts: usize) -> usize {
        let (requests, parts) = (Count::up_to(requests), Count::up_to(parts));
        self.endpoints.insert(Endpoint { requests, parts, sockets: 0, queues: Queues::default(), served: [0; 2] })
    }

    pub(super) fn add_tenant(&mut self, endpoint: usize, weight: u32, limit: usize) -> usize {
        let (requests, step) = (Count::up_to(limit), STEP / u64::from(weight));
        self.tenants.insert(Tenant { endpoint, requests, step, flows: [(0, 0); 3], held_back: Queues::default() })
    }

    pub(super) fn remove_tenant(&mut self, tenant: usize) {
        self.tenants.remove(tenant);
    }

    /// Whether `request` can go now. Whoever waits cannot, so it passes nobody.
    pub(super) fn has_room(&self, request: Request) -> bool {
        let tenant = &self.tenants[request.tenant];
        !tenant.requests.is_full() && self.endpoint_admits(tenant.endpoint, request.kind) && self.has_socket(tenant)
    }

    pub(super) fn take(&mut self, request: Request) {
        self.count(request, |used| used + 1);
    }

    pub(super) fn release(&mut self, request: Request) {
        self.count(request, |used| used - 1);
        self.readmit(request.tenant);
    }

    /// Also returns whether it is the first in its queue.
    pub(super) fn enqueue(&mut self, request: Request, ticket: usize) -> (Position, bool) {
        let tenant = &mut self.tenants[request.tenant];
        let step = match request.priority {
            Priority::High => tenant.step / PRIORITY_FACTOR,
            Priority::Normal => tenant.step,
            Priority::Low => tenant.step * PRIORITY_FACTOR,
        };
        let (waiting, tag) = &mut tenant.flows[request.priority as usize];
        *tag = step.max(1) + if *waiting > 0 { self.virtual_time.max(*tag) } else { self.virtual_time };
        (*waiting, self.waiting) = (*waiting + 1, self.waiting + 1);
        let (position, queue) = ((*tag + request.delay(), ticket), request.queue());
        let queue = &mut self.endpoints[tenant.endpoint].queues[queue];
        queue.insert(position, request);
        self.backlogged.insert(tenant.endpoint);
        (position, queue.len() == 1)
    }

    /// Takes a waiter out, whether to grant it or not.
    pub(super) fn dequeue(&mut self, request: Request, position: Position) {
        let tenant = &mut self.tenants[request.tenant];
        tenant.held_back[request.queue()].remove(&position);
        tenant.flows[request.priority as usize].0 -= 1;
        self.waiting -= 1;
        self.leave_endpoints_queue(request, position);
        self.readmit(request.tenant);
    }

    /// Dequeues the waiter that is to go now, if there is one.
    pub(super) fn next(&mut self) -> Option<(Request, usize)> {
        loop {
            let (position, request) = self
                .heads()
                .filter(|(_, head)| self.has_socket(&self.tenants[head.tenant]))
                .min_by_key(|(position, _)| *position)?;
            let tenant = &mut self.tenants[request.tenant];
            if tenant.requests.is_full() {
                tenant.held_back[request.queue()].insert(position, request);
                self.at_their_limit.insert(request.tenant);
                self.leave_endpoints_queue(request, position);
                continue;
            }
            self.endpoints[tenant.endpoint].served[request.queue()] += 1;
            self.virtual_time = self.virtual_time.max(position.0 - request.delay());
            self.dequeue(request, position);
            return Some((request, position.1));
        }
    }

    /// A reply waits for its caller, and so is no load on the server. With a ticket, it can be asked to park.
    pub(super) fn suspend(&mut self, request: Request, ticket: Option<usize>) -> Option<Position> {
        self.endpoints[self.tenants[request.tenant].endpoint].requests.used -= 1;
        (self.suspended, self.suspensions) = (self.suspended + 1, self.suspensions + 1);
        ticket.map(|ticket| (self.suspensions, ticket)).inspect(|at| _ = self.idle.insert(*at, request.tenant))
    }

    /// It takes its place back at once, over the limit if need be, since its connection is open already.
    pub(super) fn resume(&mut self, request: Request, idle_at: Option<Position>) {
        self.endpoints[self.tenants[request.tenant].endpoint].requests.used += 1;
        self.suspended -= 1;
        idle_at.inspect(|at| _ = self.idle.remove(at));
    }

    /// The tickets of the idle replies whose sockets are needed. Call it once `next` has nothing more.
    pub(super) fn replies_to_park(&self) -> impl Iterator<Item = usize> {
        let oldest_of = |wanted: &dyn Fn(usize) -> bool| self.idle.iter().find(|(_, tenant)| wanted(**tenant));
        let for_sockets = self.heads().filter_map(move |(_, head)| {
            let endpoint = self.tenants[head.tenant].endpoint;
            oldest_of(&|tenant| self.sockets.is_full() || self.tenants[tenant].endpoint == endpoint)
        });
        let limited = self.at_their_limit.iter().filter(|tenant| self.tenants[**tenant].requests.is_full());
        for_sockets.chain(limited.filter_map(move |own| oldest_of(&|tenant| tenant == *own))).map(|(at, _)| at.1)
    }

    #[cfg(test)]
    pub(super) fn is_at_rest(&self) -> bool {
        let endpoints = self.endpoints.iter().map(|(_, each)| each.requests.used + each.parts.used + each.sockets);
        let tenants = self.tenants.iter().map(|(_, each)| each.requests.used);
        let queued = self.waiting + self.backlogged.len() + self.at_their_limit.len() + self.idle.len();
        endpoints.chain(tenants).sum::<usize>() + queued + self.sockets.used + self.suspended == 0
    }

    /// The first of each queue whose endpoint has room.
    fn heads(&self) -> impl Iterator<Item = (Position, Request)> {
        self.backlogged.iter().flat_map(move |&endpoint| {
            let heads = self.endpoints[endpoint].queues.iter().filter_map(BTreeMap::first_key_value);
            heads.filter(move |(_, head)| self.endpoint_admits(endpoint, head.kind)).map(|(at, head)| (*at, *head))
        })
    }

    fn endpoint_admits(&self, endpoint: usize, kind: Kind) -> bool {
        let Endpoint { requests, parts, .. } = &self.endpoints[endpoint];
        kind == Kind::Hedge || !(requests.is_full() || (kind == Kind::ExtraPart && parts.is_full()))
    }

    /// An endpoint that has fallen silent must leave some sockets to the others.
    fn has_socket(&self, tenant: &Tenant) -> bool {
        let kept_for_others = if self.endpoints.len() > 1 { self.sockets.limit / 8 } else { 0 };
        !self.sockets.is_full() && self.endpoints[tenant.endpoint].sockets + kept_for_others < self.sockets.limit
    }

    fn count(&mut self, request: Request, change: fn(usize) -> usize) {
        let tenant = &mut self.tenants[request.tenant];
        let Endpoint { requests, parts, sockets, .. } = &mut self.endpoints[tenant.endpoint];
        let parts = (request.kind == Kind::ExtraPart).then_some(&mut parts.used);
        for used in
            [&mut self.sockets.used, &mut tenant.requests.used, &mut requests.used, sockets].into_iter().chain(parts)
        {
            *used = change(*used);
        }
    }

    fn leave_endpoints_queue(&mut self, request: Request, position: Position) {
        let endpoint = self.tenants[request.tenant].endpoint;
        let queues = &mut self.endpoints[endpoint].queues;
        queues[request.queue()].remove(&position);
        if queues.iter().all(BTreeMap::is_empty) {
            self.backlogged.remove(&endpoint);
        }
    }

    /// Puts the first that a tenant had held back into each of its endpoint's queues again.
    fn readmit(&mut self, index: usize) {
        if !self.at_their_limit.contains(&index) {
            return;
        }
        let tenant = &mut self.tenants[index];
        let heads = tenant.held_back.iter_mut().filter(|_| !tenant.requests.is_full()).filter_map(BTreeMap::pop_first);
        for (position, request) in heads {
            self.endpoints[tenant.endpoint].queues[request.queue()].insert(position, request);
            self.backlogged.insert(tenant.endpoint);
        }
        if tenant.held_back.iter().all(BTreeMap::is_empty) {
            self.at_their_limit.remove(&index);
        }
    }
}
