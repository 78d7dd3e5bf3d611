//! Helper threads for calls that block, such as name lookups. Results come back through the inbox.

use crate::executor::Local;
use crate::{Task, placement};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread;
use std::time::Duration;

const THREADS_PER_RING_MAX: usize = 4;
const IDLE_LIMIT: Duration = Duration::from_secs(5);

/// Runs `call` on one of this ring's helper threads. Dropping the task skips a call that has not begun.
///
/// # Panics
/// If this is not a ring thread.
pub fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    let ring = Local::current();
    let (sender, task) = Task::new(ring.handle.process());
    let taken = ring.helpers.run(Box::new(move || {
        if !sender.is_cancelled(Waker::noop()) {
            sender.send(call());
        }
    }));
    if taken { task } else { Task::without_a_thread(ring.handle.process()) }
}

/// As [`unblock`], on a thread of its own: for a call that may take so long that others must not queue behind it.
///
/// # Panics
/// If this is not a ring thread.
pub fn unblock_alone<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    let process = Local::current().handle.process();
    let (sender, task) = Task::new(process);
    if start_helper(move || sender.send(call())) { task } else { Task::without_a_thread(process) }
}

fn start_helper(work: impl FnOnce() + Send + 'static) -> bool {
    let cpus = placement::helper_cpus();
    let placed = move || {
        // If its CPUs have been taken away since, it stays on its ring's.
        let _ = cpus.map(|cpus| cpus.pin_this_thread());
        work();
    };
    thread::Builder::new().name("objring-helper".to_owned()).spawn(placed).is_ok()
}

type Job = Box<dyn FnOnce() + Send>;

/// Threads start when there is work and end when there has been none for a while.
#[derive(Default)]
pub(crate) struct Helpers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work: Condvar,
}

#[derive(Default)]
struct State {
    /// One for each call that a task has made and no thread has reached.
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
    closed: bool,
}

impl Helpers {
    /// Returns whether a thread will run it.
    fn run(&self, job: Job) -> bool {
        let mut state = self.0.lock();
        state.jobs.push_back(job);
        self.0.work.notify_one();
        if state.jobs.len() <= state.idle || state.threads == THREADS_PER_RING_MAX {
            return true;
        }
        let shared = Arc::clone(&self.0);
        if start_helper(move || shared.serve()) {
            state.threads += 1;
        } else if state.threads == 0 {
            let job = state.jobs.pop_back();
            drop((state, job));
            return false;
        }
        true
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.work.notify_all();
    }
}

impl Shared {
    fn serve(&self) {
        let mut state = self.lock();
        loop {
            state.idle += 1;
            let waited =
                self.work.wait_timeout_while(state, IDLE_LIMIT, |state| state.jobs.is_empty() && !state.closed);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            let _ = catch_unwind(AssertUnwindSafe(job));
            state = self.lock();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
