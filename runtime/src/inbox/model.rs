//! loom models of the handshakes between threads. A lost wake-up shows as a deadlock.
//!
//! ```text
//! RUSTFLAGS="--cfg objring_loom" cargo test -p objring-runtime --lib --release --target-dir target/loom
//! ```

use super::completion::{self, Receiver};
use super::{Doorbell, Inbox, WakeFlag};
use loom::sync::Notify;
use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use loom::thread;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
// Unlike loom's, this `Arc` orders nothing in a model.
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

/// Stands in for `SegQueue`, and promises no more than release on push and acquire on pop.
///
/// The items sit behind a lock that loom cannot see. One that it could see would order the two sides of a
/// handshake, and so hide a missing fence.
pub(super) struct Queue<T> {
    pushed: AtomicUsize,
    /// The count of pops, and what is left.
    items: std::sync::Mutex<(usize, VecDeque<T>)>,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Queue<T> {
        Queue { pushed: AtomicUsize::new(0), items: std::sync::Mutex::default() }
    }

    pub(super) fn push(&self, item: T) {
        // loom switches threads only before its own operations, so these two lines are one step.
        self.pushed.fetch_add(1, Ordering::Release);
        self.items.lock().unwrap().1.push_back(item);
    }

    pub(super) fn pop(&self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let (popped, items) = &mut *self.items.lock().unwrap();
        *popped += 1;
        items.pop_front()
    }

    pub(super) fn len(&self) -> usize {
        let pushed = self.pushed.load(Ordering::Acquire);
        pushed.saturating_sub(self.items.lock().unwrap().0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Like an eventfd, it stays rung until it is waited for.
struct Bell {
    connected: bool,
    rung: Notify,
}

impl Doorbell for Bell {
    fn ring(&self) {
        if self.connected {
            self.rung.notify();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Bell>) {
        self.ring();
    }
}

fn inbox<T>(connected: bool) -> Arc<Inbox<T, Bell>> {
    Arc::new(Inbox::new(Bell { connected, rung: Notify::new() }))
}

/// Turns as the loop does until there is a message.
fn next_message<T>(inbox: &Inbox<T, Bell>) -> T {
    loop {
        inbox.sleep(|idle| idle.then(|| inbox.doorbell().rung.wait()));
        if let Some(message) = inbox.pop() {
            return message;
        }
    }
}

/// Three threads have too many schedules to try them all. `LOOM_MAX_PREEMPTIONS` raises the bound.
fn bounded_model(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

fn deliver(senders: usize, connected: bool) {
    let inbox = inbox(connected);
    for message in 0..senders {
        let inbox = Arc::clone(&inbox);
        thread::spawn(move || inbox.push(message));
    }
    let mut received: Vec<usize> = (0..senders).map(|_| next_message(&inbox)).collect();
    received.sort_unstable();
    assert_eq!(received, Vec::from_iter(0..senders));
}

#[test]
fn a_push_wakes_the_loop() {
    loom::model(|| deliver(1, true));
}

#[test]
fn racing_pushes_both_arrive() {
    bounded_model(|| deliver(2, true));
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_push_is_lost_without_the_doorbell() {
    loom::model(|| deliver(1, false));
}

#[test]
fn a_push_that_races_with_close_is_dropped() {
    loom::model(|| {
        let (inbox, message) = (inbox(true), Arc::new(()));
        let sender = thread::spawn({
            let (inbox, message) = (Arc::clone(&inbox), Arc::clone(&message));
            move || inbox.push(message)
        });
        inbox.close();
        sender.join().unwrap();
        assert_eq!(Arc::strong_count(&message), 1, "the message is stranded in the queue");
    });
}

/// Two threads each meet one of a task's conditions and wake it, as `Ticket::wake` does.
fn wake_twice(connected: bool) {
    let inbox = inbox(connected);
    let task = Arc::new((WakeFlag::raised(), [AtomicBool::new(false), AtomicBool::new(false)]));
    for condition in 0..2 {
        let (inbox, task) = (Arc::clone(&inbox), Arc::clone(&task));
        thread::spawn(move || {
            task.1[condition].store(true, Ordering::Relaxed);
            if task.0.raise() {
                inbox.push(());
            }
        });
    }
    loop {
        assert!(task.0.take(), "the task was queued twice for one wake-up");
        if task.1.iter().all(|condition| condition.load(Ordering::Relaxed)) {
            return;
        }
        next_message(&inbox);
    }
}

#[test]
fn a_task_sees_both_of_two_racing_wakes() {
    bounded_model(|| wake_twice(true));
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_remote_wake_is_lost_without_the_doorbell() {
    bounded_model(|| wake_twice(false));
}

/// Polls as an executor does. loom's own `block_on` aborts the process when a model deadlocks.
fn block_on<T>(connected: bool, mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    let bell = Arc::new(Bell { connected, rung: Notify::new() });
    let waker = Waker::from(Arc::clone(&bell));
    loop {
        match poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => bell.rung.wait(),
        }
    }
}

fn receive<T>(receiver: &Receiver<T>) -> Option<T> {
    block_on(true, |cx| receiver.poll(cx))
}

#[test]
fn a_result_wakes_its_receiver() {
    loom::model(|| {
        let (sender, receiver) = completion::channel();
        thread::spawn(move || sender.send(7));
        assert_eq!(receive(&receiver), Some(7));
    });
}

#[test]
fn a_result_wakes_the_latest_waker() {
    loom::model(|| {
        let (sender, receiver) = completion::channel();
        assert!(receiver.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        thread::spawn(move || sender.send(7));
        assert_eq!(receive(&receiver), Some(7));
    });
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_result_is_lost_without_the_waker() {
    loom::model(|| {
        let (sender, receiver) = completion::channel();
        // Its destructor takes a loom lock, which would panic again once the model has failed.
        let receiver = ManuallyDrop::new(receiver);
        thread::spawn(move || sender.send(7));
        block_on(false, |cx| receiver.poll(cx));
    });
}

#[test]
fn a_dropped_sender_wakes_its_receiver() {
    loom::model(|| {
        let (sender, receiver) = completion::channel::<()>();
        thread::spawn(move || drop(sender));
        assert_eq!(receive(&receiver), None);
    });
}

#[test]
fn a_dropped_receiver_cancels_its_sender() {
    loom::model(|| {
        let (sender, receiver) = completion::channel::<()>();
        thread::spawn(move || drop(receiver));
        block_on(true, |cx| if sender.is_cancelled(cx.waker()) { Poll::Ready(()) } else { Poll::Pending });
        assert!(sender.is_cancelled(Waker::noop()));
    });
}

#[test]
fn a_result_that_races_with_its_cancel_is_dropped() {
    loom::model(|| {
        let ((sender, receiver), result) = (completion::channel(), Arc::new(()));
        let canceller = thread::spawn(move || drop(receiver));
        sender.send(Arc::clone(&result));
        canceller.join().unwrap();
        assert_eq!(Arc::strong_count(&result), 1);
    });
}
