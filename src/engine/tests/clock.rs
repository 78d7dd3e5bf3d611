//! An executor with a virtual clock. It polls the tasks that are ready in a seeded, random order.

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, select};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use tokio::sync::oneshot;

type Task = (LocalBoxFuture<'static, ()>, Waker);

pub(super) struct Clock {
    /// In milliseconds.
    pub(super) now: Cell<u64>,
    random: RefCell<fastrand::Rng>,
    tasks: RefCell<Vec<Option<Task>>>,
    ready: Arc<Mutex<Vec<usize>>>,
    timers: RefCell<BTreeMap<u64, Vec<Waker>>>,
}

struct Ticket(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Ticket {
    fn wake(self: Arc<Ticket>) {
        self.1.lock().unwrap().push(self.0);
    }
}

impl Clock {
    pub(super) fn new(seed: u64) -> Clock {
        let random = RefCell::new(fastrand::Rng::with_seed(seed));
        Clock {
            now: Cell::new(0),
            random,
            tasks: RefCell::default(),
            ready: Arc::default(),
            timers: RefCell::default(),
        }
    }

    pub(super) fn pick(&self, range: Range<u64>) -> u64 {
        self.random.borrow_mut().u64(range)
    }

    pub(super) fn one_in(&self, times: u64) -> bool {
        self.pick(0..times) == 0
    }

    /// As on another ring, dropping the result cancels the task only when that is next polled.
    pub(super) fn spawn<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> LocalBoxFuture<'static, T> {
        let ((mut give, result), mut tasks) = (oneshot::channel(), self.tasks.borrow_mut());
        let task = async move {
            let output = match select(pin!(give.closed()), pin!(work)).await {
                Either::Left(_) => return,
                Either::Right((output, _)) => output,
            };
            drop(give.send(output));
        };
        let waker = Waker::from(Arc::new(Ticket(tasks.len(), Arc::clone(&self.ready))));
        waker.wake_by_ref();
        tasks.push(Some((task.boxed_local(), waker)));
        result.map(|output| output.expect("a task ends without a result only if nobody wants it")).boxed_local()
    }

    pub(super) async fn sleep(&self, millis: Range<u64>) {
        let (until, mut is_set) = (self.now.get() + self.pick(millis), false);
        poll_fn(|cx| {
            if !std::mem::replace(&mut is_set, true) {
                self.timers.borrow_mut().entry(until).or_default().push(cx.waker().clone());
                return Poll::Pending;
            }
            if self.now.get() >= until { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Polls one task, or moves on to the next timer. Returns false if there is neither.
    pub(super) fn step(&self) -> bool {
        let next = Some(self.ready.lock().unwrap()).filter(|ready| !ready.is_empty()).map(|mut ready| {
            let at = self.pick(0..ready.len() as u64);
            ready.swap_remove(at as usize)
        });
        let Some(index) = next else {
            let Some((time, wakers)) = self.timers.borrow_mut().pop_first() else { return false };
            self.now.set(time);
            wakers.into_iter().for_each(Waker::wake);
            return true;
        };
        let task = self.tasks.borrow_mut()[index].take();
        if let Some((mut future, waker)) = task
            && future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        {
            self.tasks.borrow_mut()[index] = Some((future, waker));
        }
        true
    }

    pub(super) fn has_tasks(&self) -> bool {
        self.tasks.borrow().iter().any(Option::is_some)
    }
}
