//! All who wait, and the answers that they get. After every change, [`State::dispatch`] serves whoever can be served.

use super::memory::{Class, Memory, Need, Verdict};
use super::requests::{Position, Request, Requests};
use slab::Slab;
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::task::{Poll, Waker};

#[derive(Clone, Copy)]
enum Question {
    /// With the read-ahead that it needs, if any. It is declined if there is none when its turn comes, so that no
    /// request waits for memory.
    Request(Request, Position, Option<Need>),
    Memory(Need),
    /// Whether others need the socket of this reply, which is suspended for as long as it asks.
    Park(Request, Option<Position>),
    /// Whether others need this holder's read-ahead.
    Reclaim(u64),
}

/// There is at most one for each task and each permit.
struct Waiter {
    question: Question,
    answer: Option<bool>,
    waker: Option<Waker>,
}

pub(super) struct State {
    pub(super) requests: Requests,
    pub(super) memory: Memory,
    waiters: Slab<Waiter>,
    pub(super) memory_queue: VecDeque<usize>,
    /// Memory has been freed or asked for since that queue was last looked at.
    pub(super) memory_changed: bool,
    /// A need that can soon be met is at the front.
    pressed: bool,
    /// The ticket by which each holder hears that its read-ahead is needed.
    readers: BTreeMap<u64, usize>,
    /// One holder gives its read-ahead back at a time, so that no more is lost than is needed. `true` once it knows.
    reclaiming: Option<(u64, bool)>,
    /// To be woken once the lock is released.
    pub(super) woken: SmallVec<[Waker; 2]>,
}

impl State {
    pub(super) fn new(sockets: usize, memory_limit: u64) -> State {
        State {
            requests: Requests::new(sockets),
            memory: Memory::new(memory_limit),
            waiters: Slab::new(),
            memory_queue: VecDeque::new(),
            memory_changed: false,
            pressed: false,
            readers: BTreeMap::new(),
            reclaiming: None,
            woken: SmallVec::new(),
        }
    }

    pub(super) fn has_memory_for(&self, need: Need) -> bool {
        let giving_back =
            need.class == Class::ReadAhead && self.reclaiming.is_some_and(|(from, _)| from == need.holder);
        !self.pressed && !giving_back && self.memory.judge(need) == Verdict::Now
    }

    /// Grants a request with its read-ahead, or declines both.
    pub(super) fn grant(&mut self, request: Request, read_ahead: Option<Need>) -> bool {
        let granted = read_ahead.is_none_or(|need| self.has_memory_for(need));
        if granted {
            self.requests.take(request);
            read_ahead.inspect(|need| self.memory.take(*need));
        }
        granted
    }

    pub(super) fn release_memory(&mut self, need: Need) {
        self.memory.release(need);
        self.memory_changed = true;
    }

    /// Gives a ticket, and whether it is the first in its queue.
    pub(super) fn wait_for_request(&mut self, request: Request, read_ahead: Option<Need>) -> (usize, bool) {
        let (position, is_first) = self.requests.enqueue(request, self.waiters.vacant_key());
        (self.ask(Question::Request(request, position, read_ahead)), is_first)
    }

    pub(super) fn wait_for_memory(&mut self, need: Need) -> usize {
        self.memory_queue.push_back(self.waiters.vacant_key());
        self.memory.waiting_writers += usize::from(need.class == Class::Filling);
        self.memory_changed = true;
        self.ask(Question::Memory(need))
    }

    pub(super) fn suspend(&mut self, request: Request, may_park: bool) -> usize {
        let idle_at = self.requests.suspend(request, may_park.then_some(self.waiters.vacant_key()));
        self.ask(Question::Park(request, idle_at))
    }

    pub(super) fn wait_for_reclaim(&mut self, holder: u64) -> usize {
        self.readers.insert(holder, self.waiters.vacant_key());
        self.memory_changed = true;
        self.ask(Question::Reclaim(holder))
    }

    pub(super) fn poll(&mut self, ticket: usize, waker: &Waker) -> (Poll<bool>, Option<Waker>) {
        let waiter = &mut self.waiters[ticket];
        match waiter.answer {
            Some(answer) => (Poll::Ready(answer), None),
            None if waiter.waker.as_ref().is_some_and(|known| known.will_wake(waker)) => (Poll::Pending, None),
            None => (Poll::Pending, waiter.waker.replace(waker.clone())),
        }
    }

    /// Ends a wait. What it was granted is given back, unless it has been `collected`.
    pub(super) fn forget(&mut self, ticket: usize, collected: bool) -> Option<Waker> {
        let Waiter { question, answer, waker } = self.waiters.remove(ticket);
        match (question, answer) {
            (Question::Request(request, position, _), None) => self.requests.dequeue(request, position),
            (Question::Request(request, _, read_ahead), Some(true)) if !collected => {
                self.requests.release(request);
                read_ahead.inspect(|need| self.release_memory(*need));
            }
            (Question::Memory(need), None) => {
                self.memory.waiting_writers -= usize::from(need.class == Class::Filling);
                self.memory_queue.retain(|queued| *queued != ticket);
                self.memory_changed = true;
            }
            (Question::Memory(need), Some(true)) if !collected => self.release_memory(need),
            (Question::Park(request, idle_at), _) => self.requests.resume(request, idle_at),
            (Question::Reclaim(holder), _) => drop(self.readers.remove(&holder)),
            _ => {}
        }
        waker
    }

    pub(super) fn dispatch(&mut self) {
        if std::mem::take(&mut self.memory_changed) {
            self.dispatch_memory();
        }
        if self.requests.waiting == 0 {
            return;
        }
        while let Some((request, ticket)) = self.requests.next() {
            let Question::Request(_, _, read_ahead) = self.waiters[ticket].question else { unreachable!("it queued") };
            let granted = self.grant(request, read_ahead);
            self.answer(ticket, granted);
        }
        if self.requests.suspended > 0 {
            let needed: SmallVec<[usize; 4]> = self.requests.replies_to_park().collect();
            needed.into_iter().for_each(|ticket| self.answer(ticket, true));
        }
    }

    fn dispatch_memory(&mut self) {
        let (mut at, writers) = (0, self.memory.waiting_writers);
        self.pressed = false;
        while let Some(&ticket) = self.memory_queue.get(at).filter(|_| !self.pressed) {
            let Question::Memory(need) = self.waiters[ticket].question else { unreachable!("it queued") };
            match self.memory.judge(need) {
                Verdict::Now => {
                    self.memory_queue.remove(at);
                    self.memory.take(need);
                    self.memory.waiting_writers -= usize::from(need.class == Class::Filling);
                    self.answer(ticket, true);
                }
                Verdict::Soon => self.pressed = true,
                Verdict::AfterItsOwn | Verdict::UpToCallers => at += 1,
            }
        }
        if writers > 1 && self.memory.waiting_writers == 1 {
            // The one that is left may have been passed over as one of a crowd.
            return self.dispatch_memory();
        }
        self.reclaiming.take_if(|(holder, _)| self.memory.read_ahead_of(*holder) == 0);
        if self.pressed && self.reclaiming.is_none() {
            self.reclaiming = self.memory.furthest_ahead().map(|holder| (holder, false));
        }
        if let Some((holder, false)) = self.reclaiming
            && let Some(&ticket) = self.readers.get(&holder)
        {
            self.reclaiming = Some((holder, true));
            self.answer(ticket, true);
        }
    }

    pub(super) fn is_stopped_by_idle_callers(&self, need: Need, ticks: u64) -> bool {
        let holder_of =
            |ticket: &usize| if let Question::Memory(need) = self.waiters[*ticket].question { need.holder } else { 0 };
        let waiting: BTreeSet<u64> = self.memory_queue.iter().map(holder_of).collect();
        self.memory.is_stopped_by_idle_callers(need, ticks, |holder| waiting.contains(&holder))
    }

    fn ask(&mut self, question: Question) -> usize {
        self.waiters.insert(Waiter { question, answer: None, waker: None })
    }

    fn answer(&mut self, ticket: usize, answer: bool) {
        let waiter = &mut self.waiters[ticket];
        waiter.answer = Some(answer);
        self.woken.extend(waiter.waker.take());
    }

    #[cfg(test)]
    pub(super) fn is_at_rest(&self) -> bool {
        self.waiters.is_empty() && self.reclaiming.is_none() && self.requests.is_at_rest() && self.memory.is_at_rest()
    }
}
