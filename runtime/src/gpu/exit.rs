//! Keeps our threads out of a vendor's library while `exit` takes it apart.
//!
//! Frees and the end of a session run in the background, so they can outlast `main`.

use super::api::{DEINITIALISED, Refusal, Status};
use crate::Process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A call that takes longer is waiting for a device that is stuck.
const PATIENCE: Duration = Duration::from_secs(2);

static EXITING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicUsize = AtomicUsize::new(0);
static PROCESS: OnceLock<Process> = OnceLock::new();

/// Exit handlers run last to first, so this must follow a library's start-up, which installs its own.
pub(super) fn install_handler() {
    PROCESS.get_or_init(Process::current);
    // SAFETY: the handler is a plain function that does not unwind.
    unsafe { libc::atexit(wait_for_calls) };
}

pub(super) fn unless_exiting<T>(calls: impl FnOnce() -> Status<T>) -> Status<T> {
    CALLS.fetch_add(1, SeqCst);
    let outcome = if EXITING.load(SeqCst) { Err(Refusal("a call during exit", DEINITIALISED)) } else { calls() };
    CALLS.fetch_sub(1, SeqCst);
    outcome
}

extern "C" fn wait_for_calls() {
    // A fork has the count of its parent's calls, but not the threads that make them.
    if EXITING.swap(true, SeqCst) || PROCESS.get().is_some_and(|process| process.has_forked()) {
        return;
    }
    let began = Instant::now();
    while CALLS.load(SeqCst) > 0 && began.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
