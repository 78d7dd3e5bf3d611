//! The thread that reaps a queue for its callback, so that the caller's code never runs on a ring.

use super::ledger::Ledger;
use crate::boundary::Record;
use crate::completion::Completion;
use objring::runtime::Process;
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// What C programs expect of a thread.
const STACK_BYTES: usize = 8 << 20;

/// Takes a completion, which lasts until it returns. It must not throw or jump out.
///
/// It runs on a thread of the queue's own, for one completion at a time, and holds up no transfer. It may call any
/// function, the blocking ones too, except that it cannot free its own queue.
pub type Callback = Option<unsafe extern "C" fn(completion: *const Completion, context: *mut c_void)>;

/// The thread ends when the queue is closed and its last completion has been delivered.
///
/// # Safety
/// `callback` may be called with `context` from another thread.
pub(super) unsafe fn start(
    ledger: Arc<Ledger>,
    callback: unsafe extern "C" fn(*const Completion, *mut c_void),
    context: *mut c_void,
) -> io::Result<JoinHandle<()>> {
    let (context, process) = (context.expose_provenance(), Process::current());
    thread::Builder::new().name("objring-notify".into()).stack_size(STACK_BYTES).spawn(move || {
        let (mut place, mut next) = (MaybeUninit::<Completion>::zeroed(), None);
        let completion = place.as_mut_ptr();
        // One at a time, so that a completion counts against the queue's capacity until it is delivered.
        while !process.has_forked() && ledger.reap(1, 1, None, |outcome| next = Some(outcome)).is_ok() {
            let Some(outcome) = next.take() else { continue };
            // SAFETY: the structure is ours and has the size that it states. The call is as the caller promises.
            unsafe {
                (&raw mut (*completion).struct_size).write(size_of::<Completion>());
                Record::new(completion).iter().for_each(|record| outcome.write(record));
                callback(completion, std::ptr::with_exposed_provenance_mut(context));
            }
        }
    })
}
