//! Calls for a program that has no executor: it submits them, and reaps their results when a descriptor is readable.

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use objring_runtime::Process;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{fmt, io};

const LOOK_PERIOD: Duration = Duration::from_millis(100);

/// Runs calls with no executor. Each that is submitted gives exactly one [`Completion`], after a cancel or a close too.
///
/// Its descriptor is readable when [`reap`](CompletionQueue::reap) has work to do, for your own `poll` or epoll loop.
/// That work is not always a completion. A call's future is polled only within `submit` and `reap`, on your thread,
/// and any number of threads may use both. Dropping the queue cancels the calls in it. In a forked child, an
/// inherited queue takes no call and gives no completion.
///
#[doc = example_with_client!()]
/// let queue = objring::CompletionQueue::new(64)?;
/// assert!(queue.submit(7, client.get("s3://test/greeting").fill(objring::Buffer::new(64))).is_ok());
///
/// let completion = queue.reap(16, None).remove(0);
/// assert_eq!((completion.tag, completion.output?.bytes()), (7, &b"hello, world"[..]));
/// # Ok(()) }
/// ```
pub struct CompletionQueue<T> {
    calls: Mutex<Calls<T>>,
    capacity: usize,
    signal: Arc<Signal>,
    process: Process,
}

/// The end of a call that was submitted. Memory that it was given is in its output, and is yours again.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<T> {
    /// What it was submitted with.
    pub tag: u64,
    /// What awaiting it would have given.
    pub output: T,
}

struct Calls<T> {
    running: FuturesUnordered<BoxFuture<'static, Completion<T>>>,
    ended: VecDeque<Completion<T>>,
}

struct Signal {
    descriptor: OwnedFd,
    /// Saves a system call for each wake-up but the first.
    raised: AtomicBool,
}

impl<T: 'static> CompletionQueue<T> {
    /// A queue for at most `capacity` calls that have been submitted and not yet reaped.
    pub fn new(capacity: usize) -> io::Result<CompletionQueue<T>> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let calls = Mutex::new(Calls { running: FuturesUnordered::new(), ended: VecDeque::new() });
        Ok(CompletionQueue {
            calls,
            capacity,
            process: Process::current(),
            signal: Arc::new(Signal { descriptor, raised: false.into() }),
        })
    }

    /// Starts `call`, which is a builder or any future that needs no runtime. A full queue gives it back.
    pub fn submit<F>(&self, tag: u64, call: F) -> Result<(), F>
    where
        F: IntoFuture<Output = T, IntoFuture: Send + 'static>,
    {
        let Some(mut calls) = self.lock().filter(|calls| calls.len() < self.capacity) else { return Err(call) };
        calls.running.push(call.into_future().map(move |output| Completion { tag, output }).boxed());
        self.take(&mut calls, 0);
        Ok(())
    }

    /// Gives up to `most` completions, and waits for the first until `timeout` has passed.
    ///
    /// It gives none at once if the queue is empty. With a timeout of zero it never blocks.
    pub fn reap(&self, most: usize, timeout: Option<Duration>) -> Vec<Completion<T>> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            let Some(mut calls) = self.lock() else { return Vec::new() };
            // In this order, a wake-up is either seen by the polling below or raises the signal again.
            let _ = rustix::io::read(&self.signal.descriptor, &mut [0; 8]);
            self.signal.raised.store(false, SeqCst);
            let reaped = self.take(&mut calls, most);
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if !reaped.is_empty() || most == 0 || calls.len() == 0 || left == Some(Duration::ZERO) {
                return reaped;
            }
            drop(calls);
            // Another thread may reap the last call, of which this one would not hear.
            let pause = left.unwrap_or(Duration::MAX).min(LOOK_PERIOD).try_into().ok();
            let _ = poll(&mut [PollFd::new(&self.signal.descriptor, PollFlags::IN)], pause.as_ref());
        }
    }

    /// How many calls have been submitted and not yet reaped.
    pub fn pending(&self) -> usize {
        self.lock().map_or(0, |calls| calls.len())
    }

    /// Polls the calls that were woken, and takes up to `most` of those that have ended.
    fn take(&self, calls: &mut Calls<T>, most: usize) -> Vec<Completion<T>> {
        let waker = Waker::from(Arc::clone(&self.signal));
        while let Poll::Ready(Some(completion)) = calls.running.poll_next_unpin(&mut Context::from_waker(&waker)) {
            calls.ended.push_back(completion);
        }
        if calls.ended.len() > most {
            waker.wake();
        }
        calls.ended.drain(..most.min(calls.ended.len())).collect()
    }

    /// A child must neither wait for a thread that it lacks, nor take its parent's signal.
    fn lock(&self) -> Option<MutexGuard<'_, Calls<T>>> {
        (!self.process.has_forked()).then(|| self.calls.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl<T> Calls<T> {
    fn len(&self) -> usize {
        self.running.len() + self.ended.len()
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Signal>) {
        if !self.raised.swap(true, SeqCst) {
            let _ = rustix::io::write(&self.descriptor, &1u64.to_ne_bytes());
        }
    }
}

impl<T> AsFd for CompletionQueue<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.descriptor.as_fd()
    }
}

impl<T> fmt::Debug for CompletionQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
