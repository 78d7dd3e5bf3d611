//! Timers. They live in user space, and the nearest one bounds the loop's wait.
//!
//! Nearly all are dropped long before they are due, so they are put in order only when their time is near.

use super::Local;
use slab::Slab;
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// Stands in for a duration too long to add to the clock.
const FAR_FUTURE: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

const NEAR: Duration = Duration::from_millis(10);

/// A deadline, and a serial number.
type TimerKey = (Instant, u64);

/// One entry for each `Sleep` that is being waited on.
#[derive(Default)]
pub(super) struct Timers {
    near: BTreeMap<TimerKey, Waker>,
    far: Slab<(TimerKey, Waker)>,
    /// No far timer is due before this.
    far_from: Option<Instant>,
    issued: u64,
}

/// A timer's key, and its slot for as long as it is far.
#[derive(Clone, Copy)]
struct Entry(TimerKey, usize);

impl Timers {
    pub(super) fn next(&self) -> Option<Instant> {
        let near = self.near.first_key_value().map(|((deadline, _), _)| *deadline);
        near.into_iter().chain(self.far_from.filter(|_| !self.far.is_empty())).min()
    }

    pub(super) fn expire(&mut self, now: Instant, wakers: &mut Vec<Waker>) {
        if self.far_from.take_if(|first| *first <= now).is_some() {
            self.far.retain(|_, (key, waker)| {
                let is_far = key.0 > now + NEAR;
                match is_far {
                    true => self.far_from = Some(self.far_from.map_or(key.0, |first| first.min(key.0))),
                    false => drop(self.near.insert(*key, std::mem::replace(waker, Waker::noop().clone()))),
                }
                is_far
            });
        }
        while let Some(first) = self.near.first_entry().filter(|first| first.key().0 <= now) {
            wakers.push(first.remove());
        }
    }

    fn insert(&mut self, deadline: Instant, now: Instant, waker: Waker) -> Entry {
        self.issued += 1;
        let key = (deadline, self.issued);
        if deadline <= now + NEAR {
            self.near.insert(key, waker);
            return Entry(key, usize::MAX);
        }
        self.far_from = Some(self.far_from.map_or(deadline, |first| first.min(deadline)));
        Entry(key, self.far.insert((key, waker)))
    }

    /// `None` once it has expired.
    fn waker(&mut self, Entry(key, slot): Entry) -> Option<&mut Waker> {
        match self.far.get_mut(slot) {
            Some((found, waker)) if *found == key => Some(waker),
            _ => self.near.get_mut(&key),
        }
    }

    fn remove(&mut self, Entry(key, slot): Entry) -> Option<Waker> {
        match self.far.get(slot) {
            Some((found, _)) if *found == key => Some(self.far.remove(slot).1),
            _ => self.near.remove(&key),
        }
    }
}

/// When this ring's latest wait ended, or off a ring the time now. It spares a look at the clock.
pub fn loop_time() -> Instant {
    Local::try_current().map_or_else(Instant::now, |ring| ring.now.get())
}

/// The future of [`sleep`] and [`sleep_until`]. It must be polled on a ring thread.
#[must_use = "a sleep does nothing until it is awaited"]
pub struct Sleep {
    deadline: Instant,
    registered: Option<(Weak<Local>, Entry)>,
}

/// Waits for `duration`.
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(Instant::now() + duration.min(FAR_FUTURE))
}

/// Waits until `deadline`.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline, registered: None }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if let Some((ring, entry)) = &self.registered {
            let ring = ring.upgrade().expect("a sleep was polled after its ring stopped");
            let mut timers = ring.timers.borrow_mut();
            let Some(waker) = timers.waker(*entry) else { return Poll::Ready(()) };
            let stale = (!waker.will_wake(cx.waker())).then(|| std::mem::replace(waker, cx.waker().clone()));
            // Dropping a waker can run anyone's code, so the borrow ends first.
            drop((timers, stale));
            return Poll::Pending;
        }
        let ring = Local::current();
        let waker = cx.waker().clone();
        let entry = ring.timers.borrow_mut().insert(self.deadline, ring.now.get(), waker);
        self.registered = Some((Rc::downgrade(&ring), entry));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((ring, entry)) = &self.registered
            && let Some(ring) = ring.upgrade()
        {
            let waker = ring.timers.borrow_mut().remove(*entry);
            drop(waker);
        }
    }
}

/// The error of [`timeout`] and [`timeout_at`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedOut;

/// Runs `future` for at most `duration`, and drops it if it has not finished by then.
pub fn timeout<F: Future>(duration: Duration, future: F) -> impl Future<Output = Result<F::Output, TimedOut>> {
    timeout_at(sleep(duration).deadline, future)
}

/// Runs `future` until `deadline`, and drops it if it has not finished by then.
pub async fn timeout_at<F: Future>(deadline: Instant, future: F) -> Result<F::Output, TimedOut> {
    let mut future = pin!(future);
    let mut timer = sleep_until(deadline);
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => Pin::new(&mut timer).poll(cx).map(|()| Err(TimedOut)),
    })
    .await
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("timed out")
    }
}

impl std::error::Error for TimedOut {}
