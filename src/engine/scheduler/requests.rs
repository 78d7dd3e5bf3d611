//! Which request goes next. One needs a socket, a place under its endpoint's limit, and one under its tenant's.
//!
//! The queues are fair in virtual time, at three levels: among a tenant's priorities, among an endpoint's tenants, and
//! among endpoints. Whoever is served is tagged a step later, and the lowest tag goes first. A higher weight or priority
//! takes shorter steps, and none starves. Each level has its own clock, or a fast queue would age a slow one.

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

/// A place in a queue: a tag, and the ticket or tenant that has it.
pub(super) type Position = (u64, usize);

#[derive(Clone, Copy)]
pub(super) struct Count {
    pub(super) used: usize,
    pub(super) limit: usize,
}

pub(super) struct Endpoint {
    pub(super) requests: Count,
    pub(super) parts: Count,
    sockets: usize,
    /// The tenants that have a request waiting and room for it. This and the like are for all else, then extra parts.
    pub(super) queues: [BTreeSet<Position>; 2],
    /// Waits that have ended, as a sign that each queue moves.
    pub(super) served: [u64; 2],
    clock: u64,
    /// Its own place among the endpoints.
    tag: u64,
}

struct Tenant {
    endpoint: usize,
    requests: Count,
    weight: u64,
    queues: [BTreeMap<Position, Request>; 2],
    clock: u64,
    /// For each priority: how many wait, and the latest tag.
    flows: [(usize, u64); 3],
    /// Its tags in its endpoint's queues.
    listed: [Option<u64>; 2],
}

pub(super) struct Requests {
    pub(super) sockets: Count,
    pub(super) endpoints: Slab<Endpoint>,
    tenants: Slab<Tenant>,
    backlogged: BTreeSet<usize>,
    /// The tenants whose requests wait for their own limit.
    at_their_limit: BTreeSet<usize>,
    pub(super) waiting: usize,
    clock: u64,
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

    fn step(self) -> u64 {
        match self.priority {
            Priority::High => STEP / PRIORITY_FACTOR,
            Priority::Normal => STEP,
            Priority::Low => STEP * PRIORITY_FACTOR,
        }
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
            clock: 0,
            idle: BTreeMap::new(),
            suspensions: 0,
            suspended: 0,
        }
    }

    pub(super) fn add_endpoint(&mut self, requests: usize, parts: usize) -> usize {
        let (requests, parts) = (Count::up_to(requests), Count::up_to(parts));
        let queues = Default::default();
        self.endpoints.insert(Endpoint { requests, parts, sockets: 0, queues, served: [0; 2], clock: 0, tag: 0 })
    }

    pub(super) fn add_tenant(&mut self, endpoint: usize, weight: u32, limit: usize) -> usize {
        let (requests, weight, queues) = (Count::up_to(limit), weight.into(), Default::default());
        self.tenants.insert(Tenant {
            endpoint,
            requests,
            weight,
            queues,
            clock: 0,
            flows: [(0, 0); 3],
            listed: [None; 2],
        })
    }

    pub(super) fn tenants(&self) -> usize {
        self.tenants.len()
    }

    pub(super) fn remove_tenant(&mut self, tenant: usize) {
        self.tenants.remove(tenant);
    }

    /// Whether `request` can go now. Whoever waits cannot, so it passes nobody.
    pub(super) fn has_room(&self, request: Request) -> bool {
        let tenant = &self.tenants[request.tenant];
        !tenant.requests.is_full()
            && self.endpoint_admits(tenant.endpoint, request.kind)
            && self.has_socket(tenant.endpoint)
    }

    pub(super) fn take(&mut self, request: Request) {
        self.count(request, |used| used + 1);
    }

    pub(super) fn release(&mut self, request: Request) {
        self.count(request, |used| used - 1);
    }

    /// Also returns whether it is the first in its queue.
    pub(super) fn enqueue(&mut self, request: Request, ticket: usize) -> (Position, bool) {
        let tenant = &mut self.tenants[request.tenant];
        let (waiting, tag) = &mut tenant.flows[request.priority as usize];
        *tag = request.step() + if *waiting > 0 { tenant.clock.max(*tag) } else { tenant.clock };
        (*waiting, self.waiting) = (*waiting + 1, self.waiting + 1);
        let (position, queue) = ((*tag + request.delay(), ticket), &mut tenant.queues[request.queue()]);
        queue.insert(position, request);
        let is_first = queue.len() == 1;
        self.relist(request.tenant);
        (position, is_first)
    }

    /// Takes a waiter out, whether to grant it or not.
    pub(super) fn dequeue(&mut self, request: Request, position: Position) {
        let tenant = &mut self.tenants[request.tenant];
        tenant.queues[request.queue()].remove(&position);
        tenant.flows[request.priority as usize].0 -= 1;
        self.waiting -= 1;
        self.relist(request.tenant);
    }

    /// Dequeues the waiter that is to go now, if there is one.
    pub(super) fn next(&mut self) -> Option<(Request, usize)> {
        let with_a_socket = self.heads().filter(|(endpoint, ..)| self.has_socket(*endpoint));
        let (index, queue, listed) =
            with_a_socket.min_by_key(|(index, _, listed)| (self.endpoints[*index].tag, *index, *listed))?;
        let (endpoint, tenant) = (&mut self.endpoints[index], &mut self.tenants[listed.1]);
        let (&position, &request) = tenant.queues[queue].first_key_value().expect("it is listed");
        endpoint.queues[queue].remove(&listed);
        (tenant.listed[queue], endpoint.served[queue]) = (None, endpoint.served[queue] + 1);
        tenant.clock = tenant.clock.max(position.0 - request.delay());
        endpoint.clock = endpoint.clock.max(listed.0 - queue as u64 * request.delay());
        self.clock = self.clock.max(endpoint.tag);
        endpoint.tag = self.clock + request.step() / tenant.weight;
        self.dequeue(request, position);
        Some((request, position.1))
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
        let for_sockets = self.heads().filter_map(move |(endpoint, ..)| {
            oldest_of(&|tenant| self.sockets.is_full() || self.tenants[tenant].endpoint == endpoint)
        });
        for_sockets
            .chain(self.at_their_limit.iter().filter_map(move |own| oldest_of(&|tenant| tenant == *own)))
            .map(|(at, _)| at.1)
    }

    #[cfg(test)]
    pub(super) fn is_at_rest(&self) -> bool {
        let endpoints = self.endpoints.iter().map(|(_, each)| each.requests.used + each.parts.used + each.sockets);
        let tenants = self.tenants.iter().map(|(_, each)| each.requests.used);
        let queued = self.waiting + self.backlogged.len() + self.at_their_limit.len() + self.idle.len();
        endpoints.chain(tenants).sum::<usize>() + queued + self.sockets.used + self.suspended == 0
    }

    /// Each endpoint and queue that has room for its first tenant, and that tenant's place.
    fn heads(&self) -> impl Iterator<Item = (usize, usize, Position)> {
        let queues = self.backlogged.iter().flat_map(|&endpoint| [(endpoint, 0), (endpoint, 1)]);
        queues.filter_map(|(endpoint, queue)| {
            let listed = *self.endpoints[endpoint].queues[queue].first()?;
            let (_, head) = self.tenants[listed.1].queues[queue].first_key_value()?;
            self.endpoint_admits(endpoint, head.kind).then_some((endpoint, queue, listed))
        })
    }

    fn endpoint_admits(&self, endpoint: usize, kind: Kind) -> bool {
        let Endpoint { requests, parts, .. } = &self.endpoints[endpoint];
        kind == Kind::Hedge || !(requests.is_full() || (kind == Kind::ExtraPart && parts.is_full()))
    }

    /// An endpoint that has fallen silent must leave some sockets to the others.
    fn has_socket(&self, endpoint: usize) -> bool {
        let kept_for_others = if self.endpoints.len() > 1 { self.sockets.limit / 8 } else { 0 };
        !self.sockets.is_full() && self.endpoints[endpoint].sockets + kept_for_others < self.sockets.limit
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
        if tenant.queues.iter().any(|queue| !queue.is_empty()) {
            self.relist(request.tenant);
        }
    }

    /// Brings a tenant's places in its endpoint's queues up to date. It never loses one to a later request.
    fn relist(&mut self, index: usize) {
        let tenant = &mut self.tenants[index];
        let (endpoint, has_room) = (&mut self.endpoints[tenant.endpoint], !tenant.requests.is_full());
        for queue in 0..2 {
            let head = tenant.queues[queue].values().next().filter(|_| has_room);
            let fresh = head.map(|head| endpoint.clock + head.step() / tenant.weight + queue as u64 * head.delay());
            let old = tenant.listed[queue];
            tenant.listed[queue] = fresh.map(|fresh| fresh.min(old.unwrap_or(u64::MAX)));
            if tenant.listed[queue] != old {
                old.inspect(|tag| _ = endpoint.queues[queue].remove(&(*tag, index)));
                endpoint.queues[queue].extend(tenant.listed[queue].map(|tag| (tag, index)));
            }
        }
        match !has_room && tenant.queues.iter().any(|queue| !queue.is_empty()) {
            true => self.at_their_limit.insert(index),
            false => self.at_their_limit.remove(&index),
        };
        if endpoint.queues.iter().all(BTreeSet::is_empty) {
            self.backlogged.remove(&tenant.endpoint);
        } else if self.backlogged.insert(tenant.endpoint) {
            endpoint.tag = endpoint.tag.max(self.clock);
        }
    }
}
