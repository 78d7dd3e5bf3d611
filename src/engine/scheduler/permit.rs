//! Permits to hold memory.

use super::memory::{Class, Need, Verdict};
use super::shared::Scheduler;
use crate::data::Permit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Stands for a stream, whose first need comes before its later ones.
#[derive(Clone, Copy, Default)]
pub(crate) struct Holder(u64);

/// The right to hold some bytes. Dropping it makes room for others.
pub(crate) struct BufferPermit {
    scheduler: Arc<Scheduler>,
    held: Need,
    /// The tick in which it began to wait for its caller.
    parked_since: Option<u64>,
}

impl Holder {
    pub(crate) fn new() -> Holder {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Holder(LAST.fetch_add(1, Relaxed) + 1)
    }

    pub(crate) fn needs(self, class: Class, bytes: u64) -> Need {
        Need { class, bytes, holder: self.0, tenant: 0, part_size: 0 }
    }
}

impl Scheduler {
    /// A chunk of at most `wanted` bytes, with no wait.
    pub(crate) fn assured(self: &Arc<Scheduler>, wanted: u64) -> BufferPermit {
        let mut state = self.lock();
        let need = Holder::default().needs(Class::Assured, state.memory.assured_len(wanted));
        state.memory.take(need);
        self.permit(need)
    }

    pub(crate) fn try_reserve(self: &Arc<Scheduler>, need: Need) -> Option<BufferPermit> {
        let mut state = self.lock();
        let need = match state.memory.counts_as_small(need) {
            true => Need { class: Class::Small, ..need },
            false => state.has_memory_for(need).then_some(need)?,
        };
        state.memory.take(need);
        Some(self.permit(need))
    }

    pub(crate) async fn reserve(self: &Arc<Scheduler>, need: Need) -> BufferPermit {
        self.ticket(self.update(|state| state.wait_for_memory(need))).answer().await;
        self.permit(need)
    }

    /// Whether no wait can help `need`, since callers have sat on its memory for this many ticks.
    pub(crate) fn is_stopped_by_idle_callers(&self, need: Need, ticks: u64) -> bool {
        self.lock().is_stopped_by_idle_callers(need, ticks)
    }

    pub(crate) fn waits_for_its_own(&self, need: Need) -> bool {
        self.lock().memory.judge(need) == Verdict::AfterItsOwn
    }

    /// Ends when `holder` must give up all of its read-ahead.
    pub(crate) async fn reclaimed(&self, holder: Holder) {
        self.ticket(self.update(|state| state.wait_for_reclaim(holder.0))).answer().await;
    }

    /// For what the state has counted already.
    pub(super) fn permit(self: &Arc<Scheduler>, held: Need) -> BufferPermit {
        BufferPermit { scheduler: Arc::clone(self), held, parked_since: None }
    }
}

impl BufferPermit {
    pub(crate) fn bytes(&self) -> u64 {
        self.held.bytes
    }

    /// Splits off at most `bytes`, unless none are left.
    pub(crate) fn split(&mut self, bytes: u64) -> Option<BufferPermit> {
        let bytes = bytes.min(self.held.bytes);
        self.held.bytes -= bytes;
        (bytes > 0).then(|| self.scheduler.permit(Need { bytes, ..self.held }))
    }

    /// `other` has the same class and holder.
    pub(crate) fn merge(&mut self, mut other: BufferPermit) {
        self.held.bytes += std::mem::take(&mut other.held.bytes);
    }

    pub(crate) fn reclassify(&mut self, class: Class) {
        let (old, new, parked) = (self.held, Need { class, ..self.held }, self.parked_since);
        self.held = new;
        self.scheduler.give_back(|state| {
            parked.inspect(|since| state.memory.set_parked(old, *since, false));
            state.release_memory(old);
            state.memory.take(new);
            parked.inspect(|since| state.memory.set_parked(new, *since, true));
        });
    }
}

impl Permit for BufferPermit {
    fn park(&mut self) {
        if self.parked_since.is_none() {
            self.scheduler.update(|state| {
                state.memory.set_parked(self.held, *self.parked_since.insert(state.memory.ticks), true);
                state.memory_changed |= self.held.class == Class::Whole;
            });
        }
    }

    fn is_read_ahead(&self) -> bool {
        self.held.class == Class::ReadAhead
    }

    fn secure(&mut self) {
        if self.is_read_ahead() {
            self.reclassify(Class::Assured);
        }
    }
}

impl Drop for BufferPermit {
    fn drop(&mut self) {
        if self.held.bytes > 0 {
            self.scheduler.give_back(|state| {
                self.parked_since.inspect(|since| state.memory.set_parked(self.held, *since, false));
                state.release_memory(self.held);
            });
        }
    }
}
