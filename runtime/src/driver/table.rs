//! The one table of operations. It owns whatever the kernel can still touch; a future owns only a key.
//!
//! - Lent: the kernel's, and a future waits.
//! - Orphaned: the kernel's, and nobody waits. Its completion releases it.
//! - Finished: ours again, until the future collects it or is dropped.

use super::gather::Gather;
use super::{Operation, Reaped};
use crate::rdma::sys::ibv_wc;
use slab::Slab;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

/// A slot's index under its generation, so that a late cancel cannot hit the slot's next tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key(pub(super) u64);

impl Key {
    fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Default)]
pub(super) struct Table {
    slots: Slab<Slot>,
    generation: u32,
    pub(super) gather: Gather,
    /// When the latest wait ended, which spares each operation a look at the clock.
    pub(super) now: Option<Instant>,
}

struct Slot {
    key: Key,
    operation: Operation,
    state: State,
    /// The result that wakes nobody, unless the future has been polled again since it began.
    foregone: Option<i32>,
    /// Since when it has waited for the start of a reply, if that is what it does.
    awaiting_reply: Option<Instant>,
}

enum State {
    Lent(Option<Waker>),
    Orphaned,
    Finished(i32),
}

impl Table {
    pub(super) fn insert(&mut self, operation: Operation) -> (Key, &Operation) {
        self.generation = self.generation.wrapping_add(1);
        let entry = self.slots.vacant_entry();
        let key = Key(u64::from(self.generation) << 32 | entry.key() as u64);
        self.gather.others += 1;
        let slot = Slot { key, operation, state: State::Lent(None), foregone: None, awaiting_reply: None };
        (key, &entry.insert(slot).operation)
    }

    /// Counts an operation that has just been inserted as a wait for a reply.
    pub(super) fn await_reply(&mut self, key: Key) {
        if let (Some(now), Some(slot)) = (self.now, self.slot(key)) {
            slot.awaiting_reply = Some(now);
            self.gather.others -= 1;
            self.gather.replies += 1;
        }
    }

    pub(super) fn forego(&mut self, key: Key, result: i32) {
        self.slot(key).into_iter().for_each(|slot| slot.foregone = Some(result));
    }

    pub(super) fn get(&self, key: Key) -> Option<&Operation> {
        self.slots.get(key.index()).filter(|slot| slot.key == key).map(|slot| &slot.operation)
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.slots.iter().map(|(_, slot)| &slot.operation)
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.slots.iter().map(|(_, slot)| slot.key).collect()
    }

    /// Records an operation's last completion: the only place where the kernel's hold ends.
    pub(super) fn complete(&mut self, key: Key, result: i32, reaped: &mut Reaped) {
        let slot = self.slot(key).expect("a slot stays until its completion");
        let result = slot.operation.absorb(result);
        let awaiting_reply = slot.awaiting_reply;
        match std::mem::replace(&mut slot.state, State::Finished(result)) {
            State::Lent(waker) if slot.foregone == Some(result) => reaped.unwoken.extend(waker),
            State::Lent(waker) => reaped.wakers.extend(waker),
            State::Orphaned => reaped.orphans.push(self.slots.remove(key.index()).operation),
            State::Finished(_) => unreachable!("an operation completes once"),
        }
        match awaiting_reply.zip(self.now) {
            Some((since, now)) => self.gather.reply_came(now - since),
            None => self.gather.others -= 1,
        }
    }

    /// Returns the operation if it has finished. A waker that `cx` displaces is left in `stale`.
    pub(super) fn poll(&mut self, key: Key, cx: &mut Context<'_>, stale: &mut Option<Waker>) -> Poll<(Operation, i32)> {
        let slot = self.slot(key).expect("an operation was polled after its ring stopped");
        slot.foregone.take_if(|_| matches!(slot.state, State::Lent(Some(_))));
        match &mut slot.state {
            State::Finished(result) => {
                let result = *result;
                return Poll::Ready((self.slots.remove(key.index()).operation, result));
            }
            State::Lent(Some(waker)) if waker.will_wake(cx.waker()) => {}
            State::Lent(waker) => *stale = waker.replace(cx.waker().clone()),
            State::Orphaned => unreachable!("an orphan has no future"),
        }
        Poll::Pending
    }

    /// Returns the operation if it has finished, and otherwise orphans it and leaves its waker in `stale`.
    pub(super) fn abandon(&mut self, key: Key, stale: &mut Option<Waker>) -> Option<Operation> {
        let slot = self.slot(key)?;
        // Dropping a lease revokes it, and a work request owns nothing.
        let mut releasable = slot.operation.is_for_a_nic();
        match std::mem::replace(&mut slot.state, State::Orphaned) {
            State::Finished(_) => releasable = true,
            State::Lent(waker) => {
                *stale = waker;
                self.gather.others -= usize::from(releasable);
            }
            State::Orphaned => {}
        }
        releasable.then(|| self.slots.remove(key.index()).operation)
    }

    /// Records a work completion. One for a request that was given up on finds a newer generation, or nothing.
    pub(super) fn complete_work(&mut self, finished: &ibv_wc, reaped: &mut Reaped) {
        let key = Key(finished.wr_id);
        if let Some(Slot { operation: Operation::Work { completion: completion @ None }, .. }) = self.slot(key) {
            *completion = Some(*finished);
            self.complete(key, 0, reaped);
        }
    }

    fn slot(&mut self, key: Key) -> Option<&mut Slot> {
        self.slots.get_mut(key.index()).filter(|slot| slot.key == key)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // Closing a ring does not wait for the kernel, so whatever is still here may yet be written to.
        self.slots.drain().for_each(|slot| slot.operation.forfeit());
    }
}
