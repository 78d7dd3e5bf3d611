//! The memory limit. It counts what the client holds, and stops counting once the caller has it.
//!
//! Memory is *parked* while only the caller can free it: an unread result, a writer's half-filled part. Three rules
//! keep parked memory from stopping everything else:
//! - A stream that holds some memory already is working *ahead*. It gets more only below three quarters of the limit.
//! - A small reservation that is not ahead may overdraw the limit a little.
//! - A wait that only an idle caller could end fails, after a while, with that reason.

use crate::{Error, Result};
use objring_runtime::{Buffer, Process, pool, timeout};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::oneshot;

const SMALL_MAX_BYTES: u64 = 256 << 10;
const OVERDRAFT_BYTES: u64 = 8 << 20;

pub(crate) struct Memory {
    limit: u64,
    state: Mutex<State>,
    process: Process,
}

#[derive(Default)]
struct State {
    used: u64,
    parked: u64,
    peak: u64,
    releases: u64,
    /// At most one for each call under way.
    waiters: VecDeque<Waiter>,
}

struct Waiter {
    bytes: u64,
    holder: Option<Holder>,
    grant: oneshot::Sender<Reservation>,
}

/// Stands for a stream, and counts the bytes that it holds.
#[derive(Clone, Default)]
pub(crate) struct Holder(Arc<AtomicU64>);

pub(crate) struct Reservation {
    memory: Arc<Memory>,
    bytes: u64,
    holder: Option<Holder>,
    parked: bool,
}

impl Memory {
    pub(crate) fn new(limit: u64) -> Arc<Memory> {
        Arc::new(Memory { limit, state: Mutex::default(), process: Process::current() })
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    /// Refuses at once what could never fit.
    pub(crate) fn check(&self, len: u64) -> Result<()> {
        if len <= self.limit {
            return Ok(());
        }
        Err(Error::limit(format!("this call needs {len} bytes at once, over the memory limit of {}", self.limit)))
    }

    /// Reserves room for a buffer of `len` bytes, if that needs no wait.
    pub(crate) fn try_reserve(self: &Arc<Memory>, len: u64, holder: Option<&Holder>) -> Option<Reservation> {
        let (bytes, mut state) = (self.cost(len), self.lock());
        let small = bytes <= SMALL_MAX_BYTES && !is_ahead(holder) && state.used + bytes <= self.limit + OVERDRAFT_BYTES;
        let fits = small || (state.waiters.is_empty() && state.used + bytes <= self.ceiling(holder));
        (fits && len <= self.limit).then(|| self.book(&mut state, bytes, holder.cloned()))
    }

    /// Waits for room. It gives up once callers have sat on the memory that it needs for all of `patience`.
    pub(crate) async fn reserve(
        self: &Arc<Memory>,
        len: u64,
        holder: Option<&Holder>,
        patience: Duration,
    ) -> Result<Reservation> {
        self.check(len)?;
        let (bytes, (grant, mut granted)) = (self.cost(len), oneshot::channel());
        let mut releases = self.update(|state| {
            state.waiters.push_back(Waiter { bytes, holder: holder.cloned(), grant });
            state.releases
        });
        loop {
            if let Ok(reservation) = timeout(patience, &mut granted).await {
                return Ok(reservation.expect("a waiter leaves the queue only with a grant"));
            }
            // Also moves the queue past waiters that have been dropped.
            let (parked, latest) = self.update(|state| (state.parked, state.releases));
            if std::mem::replace(&mut releases, latest) == latest && !is_ahead(holder) && parked + bytes > self.limit {
                return Err(Error::new(
                    crate::ErrorKind::MemoryFull,
                    format!(
                        "no room for {len} bytes: unread results and unfinished writers hold {parked} of the memory limit of {}",
                        self.limit
                    ),
                ));
            }
        }
    }

    /// The bytes in use, the parked ones among them, the most ever in use, and the calls that wait.
    pub(crate) fn gauges(&self) -> (u64, u64, u64, usize) {
        let state = self.lock();
        (state.used, state.parked, state.peak, state.waiters.iter().filter(|waiter| !waiter.grant.is_closed()).count())
    }

    fn cost(&self, len: u64) -> u64 {
        (pool::footprint(len.min(self.limit) as usize) as u64).min(self.limit)
    }

    fn ceiling(&self, holder: Option<&Holder>) -> u64 {
        if is_ahead(holder) { self.limit / 4 * 3 } else { self.limit }
    }

    fn book(self: &Arc<Memory>, state: &mut State, bytes: u64, holder: Option<Holder>) -> Reservation {
        state.used += bytes;
        state.peak = state.peak.max(state.used);
        if let Some(holder) = &holder {
            holder.0.fetch_add(bytes, Ordering::Relaxed);
        }
        Reservation { memory: Arc::clone(self), bytes, holder, parked: false }
    }

    /// Changes the state, and then serves the waiters in order.
    fn update<T>(self: &Arc<Memory>, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let output = change(&mut state);
        let (mut grants, mut index) = (Vec::new(), 0);
        while let Some(waiter) = state.waiters.get(index) {
            let holder = waiter.holder.as_ref();
            if waiter.grant.is_closed() {
                state.waiters.remove(index);
            } else if state.used + waiter.bytes <= self.ceiling(holder) {
                let Waiter { bytes, holder, grant } = state.waiters.remove(index).expect("it was just looked at");
                grants.push((grant, self.book(&mut state, bytes, holder)));
            } else if is_ahead(holder) || state.parked + waiter.bytes > self.limit {
                index += 1;
            } else {
                // Running transfers will free enough for this one, so later ones must not take it first.
                break;
            }
        }
        drop(state);
        grants.into_iter().for_each(|(grant, reservation)| drop(grant.send(reservation)));
        output
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_ahead(holder: Option<&Holder>) -> bool {
    holder.is_some_and(Holder::holds_any)
}

impl Holder {
    pub(crate) fn holds_any(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

impl Reservation {
    /// Allocates what was reserved. Its contents are left over from earlier use.
    pub(crate) fn allocate(&self, len: u64) -> Result<Buffer> {
        Buffer::for_overwrite(len as usize)
            .map_err(|cause| Error::caused(crate::ErrorKind::Io, format!("cannot allocate {len} bytes"), cause))
    }

    /// Says whether freeing this memory is now up to the caller.
    pub(crate) fn set_parked(&mut self, parked: bool) {
        let bytes = self.bytes;
        if std::mem::replace(&mut self.parked, parked) != parked {
            self.memory.update(|state| state.parked = if parked { state.parked + bytes } else { state.parked - bytes });
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // A thread that a child lacks may hold the lock.
        if self.memory.process.has_forked() {
            return;
        }
        self.memory.update(|state| {
            state.used -= self.bytes;
            state.parked -= if self.parked { self.bytes } else { 0 };
            // Small calls come and go on the overdraft, and bring a large waiter no nearer.
            state.releases += u64::from(self.bytes > SMALL_MAX_BYTES || self.holder.is_some());
            if let Some(holder) = &self.holder {
                holder.0.fetch_sub(self.bytes, Ordering::Relaxed);
            }
        });
    }
}
