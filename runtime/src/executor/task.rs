//! Starting tasks, and waiting for them from anywhere.

use super::thread::NO_THREAD;
use super::{Handle, Local};
use crate::Process;
use crate::inbox::completion::{self, Receiver, Sender};
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

/// The result of a task. Any executor on any thread can await it. Dropping it cancels the task.
#[must_use = "dropping a task cancels it: await it or call detach"]
pub struct Task<T> {
    /// `None` if there was no thread to run it.
    result: Option<Receiver<T>>,
    process: Process,
    /// Its ring, if that is another thread's.
    remote: Option<Handle>,
}

/// Why a task gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskError {
    /// The task panicked, or its ring stopped.
    Stopped,
    /// The caller is a forked child, which has none of its parent's threads.
    Forked,
    /// The call needed a helper thread, and the system would start none.
    NoThread,
}

/// Starts `future` as a task on this thread's ring.
///
/// # Panics
/// If this is not a ring thread.
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    let (sender, task) = Task::new(Process::current());
    start(move || future, sender, false);
    task
}

/// Lets the ring's other tasks and its I/O go first.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        match Local::try_current() {
            Some(local) => local.yielded.borrow_mut().push(cx.waker().clone()),
            None => cx.waker().wake_by_ref(),
        }
        Poll::Pending
    })
    .await;
}

/// Makes the future inside the task, where a panic is caught and where it need not be moved again.
/// A `remote` task was started from another thread.
pub(super) fn start<F: Future + 'static>(make: impl FnOnce() -> F + 'static, sender: Sender<F::Output>, remote: bool) {
    // Allocated first, so that the future is made in its place and not copied there.
    let place = Box::new_uninit();
    let task = async move {
        let output = {
            let mut future = pin!(make());
            poll_fn(|cx| match sender.is_cancelled(cx.waker()) {
                true => Poll::Ready(None),
                false => future.as_mut().poll(cx).map(Some),
            })
            .await
        };
        match output.and_then(|output| sender.deposit(output)) {
            Some(waiter) if remote => Local::current().answered.borrow_mut().push(waiter),
            Some(waiter) => waiter.wake(),
            None => {}
        }
    };
    let task = Box::into_pin(Box::write(place, task));
    let local = Local::current();
    local.scheduler.insert(task, &local.handle);
}

impl<T> Task<T> {
    pub(crate) fn new(process: Process) -> (Sender<T>, Task<T>) {
        let (sender, receiver) = completion::channel();
        (sender, Task { result: Some(receiver), process, remote: None })
    }

    pub(crate) fn without_a_thread(process: Process) -> Task<T> {
        Task { result: None, process, remote: None }
    }

    pub(super) fn running_on(mut self, ring: Handle) -> Task<T> {
        self.remote = Some(ring);
        self
    }

    /// Lets the task run on with nobody waiting.
    pub fn detach(self) {
        if !self.process.has_forked() {
            self.result.iter().for_each(Receiver::detach);
        }
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.process.has_forked() {
            return Poll::Ready(Err(TaskError::Forked));
        }
        let Some(result) = &self.result else { return Poll::Ready(Err(TaskError::NoThread)) };
        let value = ready!(result.poll(cx));
        if let Some(ring) = &self.remote {
            ring.let_it_finish_waking();
        }
        Poll::Ready(value.ok_or(TaskError::Stopped))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if self.process.has_forked() {
            // A thread that the child lacks may have held the lock.
            std::mem::forget(self.result.take());
        }
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            TaskError::Stopped => "the task panicked or its ring thread stopped",
            TaskError::Forked => "this process is a fork, and the ring threads belong to its parent: make a new client",
            TaskError::NoThread => NO_THREAD,
        })
    }
}

impl std::error::Error for TaskError {}
