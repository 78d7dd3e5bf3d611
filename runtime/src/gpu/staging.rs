//! A GPU's pinned host memory, handed out in runs and in the order asked for.
//!
//! Whoever holds a run must be able to finish without another, or two holders could wait for each other.

use super::{Gpu, GpuError};
use crate::inbox::completion::{self, Sender};
use crate::{Buffer, lock};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::task::Waker;

/// Runs start on a page, where the kernel receives fastest.
const GRAIN_BYTES: usize = 4096;

pub(super) struct Staging {
    size: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Addresses, in order, with neighbours joined.
    free: Vec<Range<usize>>,
    /// At most one for each part under way.
    waiters: VecDeque<(usize, Sender<Result<Buffer, GpuError>>)>,
    used: usize,
    peak: usize,
    /// Copies that are past their deadline, and the error of the latest. Their runs may never come back.
    overdue: usize,
    stuck: Option<GpuError>,
}

struct Run {
    gpu: Gpu,
    addresses: Range<usize>,
}

impl Staging {
    pub(super) fn new(start: usize, size: usize) -> Staging {
        let size = size / GRAIN_BYTES * GRAIN_BYTES;
        let state = State { free: std::iter::once(start..start + size).collect(), ..State::default() };
        Staging { size, state: Mutex::new(state) }
    }

    pub(super) fn peak(&self) -> usize {
        lock(&self.state).peak
    }

    /// The error of a copy that is stuck, for as long as one is.
    pub(super) fn check_not_stuck(&self) -> Result<(), GpuError> {
        lock(&self.state).stuck.clone().map_or(Ok(()), Err)
    }

    /// Fails all who wait, now and until each overdue copy has ended.
    pub(super) fn note_overdue(&self, error: &GpuError) {
        let mut state = lock(&self.state);
        (state.overdue, state.stuck) = (state.overdue + 1, Some(error.clone()));
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        waiters.into_iter().for_each(|(_, waiter)| waiter.send(Err(error.clone())));
    }

    pub(super) fn overdue_ended(&self) {
        let mut state = lock(&self.state);
        state.overdue -= 1;
        if state.overdue == 0 {
            state.stuck = None;
        }
    }
}

impl Gpu {
    /// Waits for `len` bytes of pinned memory, which go back when the last part of the buffer is dropped.
    #[doc(hidden)]
    pub async fn stage(&self, len: usize) -> Result<Buffer, GpuError> {
        self.check_process()?;
        let size = self.0.staging.size;
        if len > size {
            return Err(GpuError::new(format!("{len} bytes do not fit the GPU's staging size of {size}")));
        }
        let (sender, granted) = completion::channel();
        self.change_staging(|state| match &state.stuck {
            Some(error) => Err(error.clone()),
            None => {
                state.waiters.push_back((len, sender));
                Ok(())
            }
        })?;
        poll_fn(|cx| granted.poll(cx)).await.expect("a waiter leaves the queue only with an answer")
    }

    /// Changes the state, and then serves the waiters in order.
    fn change_staging<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.0.staging.state);
        let (output, mut grants) = (change(&mut state), Vec::new());
        while let Some(&(len, ref waiter)) = state.waiters.front() {
            let addresses = match waiter.is_cancelled(Waker::noop()) {
                true => None,
                false => match state.take(len.max(1).next_multiple_of(GRAIN_BYTES)) {
                    None => break,
                    taken => taken,
                },
            };
            grants.extend(state.waiters.pop_front().zip(addresses));
        }
        drop(state);
        for ((len, waiter), addresses) in grants {
            let start = NonNull::new(std::ptr::with_exposed_provenance_mut(addresses.start)).expect("it is mapped");
            // SAFETY: the run is part of an initialised block that lasts as long as the GPU, and has no other holder.
            waiter.send(Ok(unsafe { Buffer::from_raw_parts(start, len, Run { gpu: self.clone(), addresses }) }));
        }
        output
    }
}

impl State {
    fn take(&mut self, len: usize) -> Option<Range<usize>> {
        let index = self.free.iter().position(|free| free.len() >= len)?;
        let start = self.free[index].start;
        self.free[index].start += len;
        self.free.retain(|free| !free.is_empty());
        self.used += len;
        self.peak = self.peak.max(self.used);
        Some(start..start + len)
    }

    fn give_back(&mut self, run: Range<usize>) {
        self.used -= run.len();
        self.free.insert(self.free.partition_point(|free| free.start < run.start), run);
        self.free.dedup_by(|next, earlier| {
            let adjacent = earlier.end == next.start;
            if adjacent {
                earlier.end = next.end;
            }
            adjacent
        });
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.gpu.check_process().is_ok() {
            self.gpu.change_staging(|state| state.give_back(self.addresses.clone()));
        }
    }
}
