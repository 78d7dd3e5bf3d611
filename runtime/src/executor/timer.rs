//! Timers. They live in user space, and the nearest one bounds the loop's wait.

use super::Local;
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// Stands in for a duration too long to add to the clock.
const FAR_FUTURE: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

type TimerKey = (Instant, u64);

#[derive(Default)]
pub(super) struct Timers {
    /// One entry for each `Sleep` that is being waited on.
    waiting: BTreeMap<TimerKey, Waker>,
    issued: u64,
}

impl Timers {
    pub(super) fn next(&self) -> Option<Instant> {
        self.waiting.first_key_value().map(|((deadline, _), _)| *deadline)
    }

    pub(super) fn expire(&mut self, wakers: &mut Vec<Waker>) {
        let now = Instant::now();
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().0 <= now) {
            wakers.push(first.remove());
        }
    }
}

/// The future of [`sleep`] and [`sleep_until`]. It must be polled on a ring thread.
#[must_use = "a sleep does nothing until it is awaited"]
pub struct Sleep {
    deadline: Instant,
    registered: Option<(Weak<Local>, TimerKey)>,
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
        if let Some((ring, key)) = &self.registered {
            let ring = ring.upgrade().expect("a sleep was polled after its ring stopped");
            let mut timers = ring.timers.borrow_mut();
            let Some(waker) = timers.waiting.get_mut(key) else { return Poll::Ready(()) };
            let stale = (!waker.will_wake(cx.waker())).then(|| std::mem::replace(waker, cx.waker().clone()));
            // Dropping a waker can run anyone's code, so the borrow ends first.
            drop((timers, stale));
            return Poll::Pending;
        }
        let ring = Local::current();
        let mut timers = ring.timers.borrow_mut();
        timers.issued += 1;
        let key = (self.deadline, timers.issued);
        timers.waiting.insert(key, cx.waker().clone());
        drop(timers);
        self.registered = Some((Rc::downgrade(&ring), key));
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some((ring, key)) = &self.registered
            && let Some(ring) = ring.upgrade()
        {
            let waker = ring.timers.borrow_mut().waiting.remove(key);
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
