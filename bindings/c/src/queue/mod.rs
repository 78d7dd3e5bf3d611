//! Many requests at once. A batch crosses to a ring as one message, and its completions come back together.

mod callback;
mod ledger;

pub use callback::Callback;

use crate::boundary::{Failure, Handle, Record, Result, create, guard, handle, lock, output, read_array};
use crate::call::Call;
use crate::client::ClientHandle;
use crate::completion::{Completion, Outcome};
use crate::request::Request;
use crate::status::Status::{self, *};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ledger::{Ledger, Ticket};
use objring::runtime::Process;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

/// The greatest capacity of a queue.
pub const OBJRING_QUEUE_CAPACITY_MAX: usize = 65536;
/// A timeout that never passes.
pub const OBJRING_FOREVER: i32 = -1;

/// Runs many requests at once, and holds their completions until they are reaped.
pub struct QueueHandle {
    client: ClientHandle,
    ledger: Arc<Ledger>,
    /// The callback's thread, if there is a callback.
    notifier: Option<(ThreadId, Mutex<Option<JoinHandle<()>>>)>,
}

/// Makes a queue for up to `capacity` requests that have been submitted and not yet reaped.
///
/// With a NULL `callback`, call objring_reap. Otherwise each completion goes to the callback, with `context`.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_queue_new(
    client: *mut ClientHandle,
    capacity: usize,
    callback: Callback,
    context: *mut c_void,
    queue: *mut *mut QueueHandle,
) -> Status {
    let make = || {
        // SAFETY: the header's rules for pointers.
        let client = unsafe { handle(client) }?.clone();
        if !(1..=OBJRING_QUEUE_CAPACITY_MAX).contains(&capacity) {
            return Err(Failure::invalid(format!(
                "a capacity is from 1 to {OBJRING_QUEUE_CAPACITY_MAX}, not {capacity}"
            )));
        }
        let ledger = Ledger::new(capacity);
        // SAFETY: the header says on which thread a callback runs.
        let thread = callback.map(|callback| unsafe { callback::start(Arc::clone(&ledger), callback, context) });
        let notifier = thread.transpose()?.map(|thread| (thread.thread().id(), Mutex::new(Some(thread))));
        Ok(QueueHandle { client, ledger, notifier })
    };
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { create(queue, make) })
}

/// Starts `count` requests, in no order. They all have the struct_size of the first.
///
/// It takes all or none. After OBJRING_OK each gets exactly one completion; after an error none does, and no memory was
/// touched. It does not block, except to open a GPU that the client has not used before. A batch costs less CPU than
/// its requests one by one.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_submit(queue: *mut QueueHandle, requests: *const Request, count: usize) -> Status {
    guard(|| {
        // SAFETY: the header's rules for pointers.
        let queue = unsafe { handle(queue) }?;
        if count == 0 {
            return Ok(());
        }
        if count > queue.ledger.capacity {
            let message = format!("{count} requests can never fit a queue of {}", queue.ledger.capacity);
            return Err(Failure::new(OBJRING_ERROR_LIMIT_EXCEEDED, message));
        }
        let mut calls = Vec::with_capacity(count);
        // SAFETY: the header's rules for pointers.
        for (index, request) in unsafe { read_array(requests, count) }?.enumerate() {
            // SAFETY: the header's rules for pointers and for memory.
            let call = request.and_then(|request| unsafe { Call::new(&queue.client, &request) });
            calls.push(call.map_err(|why| Failure::new(why.status, format!("request {index}: {}", why.message)))?);
        }
        queue.start(calls)
    })
}

/// Stores up to `most` completions, and their number in `count`. Set the struct_size of the first.
///
/// It waits until `least` are there, or some are there and no other request is running, or `timeout_ms` has passed.
/// A timeout is no error, and may leave `count` at zero. With a timeout or a `least` of zero it never waits. A larger
/// `least` saves wake-ups. On an empty queue it waits for what other threads may submit.
///
/// Once a closed queue has given its last completion, this gives OBJRING_ERROR_CLOSED.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_reap(
    queue: *mut QueueHandle,
    completions: *mut Completion,
    least: usize,
    most: usize,
    timeout_ms: i32,
    count: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the header's rules for pointers.
        let (count, ledger) = unsafe { (output(count, "count", 0)?, handle(queue)?.reapable()?) };
        if most == 0 || least > most {
            return Err(Failure::invalid(format!(
                "`most` is {most}, and must be at least 1 and `least`, which is {least}"
            )));
        }
        let deadline = match u64::try_from(timeout_ms) {
            Ok(timeout) => Some(Instant::now() + Duration::from_millis(timeout)),
            Err(_) if timeout_ms == OBJRING_FOREVER => None,
            Err(_) => return Err(Failure::invalid(format!("a timeout of {timeout_ms} ms is not OBJRING_FOREVER"))),
        };
        // SAFETY: the header's rules for pointers.
        let first = unsafe { Record::new(completions) }?;
        ledger.reap(least, most, deadline, |outcome| {
            // SAFETY: the array has `most` items, and no more are reaped.
            outcome.write(&unsafe { first.nth(*count) });
            *count += 1;
        })
    })
}

/// Gives a descriptor for poll or epoll. It is readable while objring_reap has a completion to give, or
/// OBJRING_ERROR_CLOSED. Do not read or close it. If it is edge-triggered, reap until `count` is zero.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_queue_descriptor(queue: *mut QueueHandle, descriptor: *mut c_int) -> Status {
    guard(|| {
        // SAFETY: the header's rules for pointers.
        let (descriptor, queue) = unsafe { (output(descriptor, "descriptor", -1)?, handle(queue)?) };
        *descriptor = queue.reapable()?.descriptor()?;
        Ok(())
    })
}

/// Cancels every running request that has this tag, and does not wait. If there is none: OBJRING_ERROR_NOT_FOUND.
///
/// The memory is objring's until the completion, which has OBJRING_ERROR_CANCELLED unless the request had ended. A put
/// or delete that was wholly sent may still be applied. An object never appears in part.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_cancel(queue: *mut QueueHandle, tag: u64) -> Status {
    // SAFETY: the header's rules for pointers.
    guard(|| match unsafe { handle(queue) }?.ledger.cancel(tag) {
        true => Ok(()),
        false => Err(Failure::new(OBJRING_ERROR_NOT_FOUND, format!("no request with the tag {tag} is running"))),
    })
}

/// Refuses new requests and cancels the running ones, whose completions still come. It does not wait.
///
/// Threads in objring_reap get those, and then OBJRING_ERROR_CLOSED. A queue may be closed more than once.
///
/// Thread-safe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_queue_close(queue: *mut QueueHandle) -> Status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe { handle(queue) }.map(|queue| queue.ledger.close()))
}

/// Closes the queue, waits until its requests have ended and their memory is the caller's again, and frees it.
///
/// A callback gets every completion first. Without one, those that were not reaped are dropped; if one of them has
/// `memory_retained`, the queue is freed and this gives that request's failure. From the queue's own callback, this
/// gives OBJRING_ERROR_BUSY and does nothing.
///
/// Not thread-safe: only its callback may be using this handle. To end other threads' use of it, close it first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objring_queue_free(queue: *mut QueueHandle) -> Status {
    guard(|| {
        if queue.is_null() {
            return Ok(());
        }
        // SAFETY: the header's rules for pointers.
        let shared = unsafe { handle(queue) }?;
        if shared.notifier.as_ref().is_some_and(|(id, _)| *id == thread::current().id()) {
            return Err(Failure::new(OBJRING_ERROR_BUSY, "a callback cannot free its own queue, but can close it"));
        }
        let finished = shared.finish();
        // SAFETY: the handle is a box, which the caller gives up, and which the callback no longer uses.
        drop(unsafe { Box::from_raw(queue) });
        finished
    })
}

impl QueueHandle {
    /// Deals the calls out to the rings, with one message and one task for each.
    fn start(&self, calls: Vec<Call>) -> Result {
        let share = calls.len().div_ceil(self.client.client.rings().len());
        let (mut tickets, mut calls) = (self.ledger.admit(&calls)?, calls);
        while !calls.is_empty() {
            let part = match calls.len() > share {
                true => (calls.split_off(calls.len() - share), tickets.split_off(tickets.len() - share)),
                false => (std::mem::take(&mut calls), std::mem::take(&mut tickets)),
            };
            let run_all = async move || {
                let mut running: FuturesUnordered<_> =
                    std::iter::zip(part.0, part.1).map(|(call, ticket)| run(call, ticket)).collect();
                while running.next().await.is_some() {}
            };
            self.client.next_ring().spawn(run_all).detach();
        }
        Ok(())
    }

    fn reapable(&self) -> Result<&Ledger> {
        match self.notifier {
            Some(_) => Err(Failure::invalid("this queue's completions go to its callback")),
            None => Ok(&self.ledger),
        }
    }

    /// Fails with a request whose memory did not come back, of which the caller would otherwise not hear.
    fn finish(&self) -> Result {
        self.ledger.close();
        if let Some(thread) = self.notifier.as_ref().and_then(|(_, thread)| lock(thread).take()) {
            let _ = thread.join();
        }
        let mut retained = None;
        let mut drop_outcome =
            |outcome: Outcome| retained = retained.take().or(outcome.memory_retained.then_some(outcome));
        while self.ledger.reap(usize::MAX, usize::MAX, None, &mut drop_outcome).is_ok() {}
        retained.map_or(Ok(()), Outcome::into_result)
    }
}

async fn run(call: Call, mut ticket: Ticket) {
    let outcome = call.run(ticket.cancelled()).await;
    ticket.end(outcome);
}

impl Handle for QueueHandle {
    const NAME: &str = "queue";

    fn process(&self) -> Process {
        self.client.process()
    }
}
