//! The tasks of one ring, and the queue of those that are ready.

use super::Local;
use super::handle::{Handle, Mail};
use crate::inbox::WakeFlag;
use slab::Slab;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

type BoxedTask = Pin<Box<dyn Future<Output = ()>>>;

#[derive(Default)]
pub(super) struct Scheduler {
    tasks: RefCell<Slab<Entry>>,
    /// Holds each task at most once.
    ready: RefCell<VecDeque<Arc<Ticket>>>,
}

struct Entry {
    ticket: Arc<Ticket>,
    /// Taken out while the task is polled.
    future: Option<(BoxedTask, Waker)>,
}

/// A task's waker. It can travel to any thread; the task itself never does.
pub(crate) struct Ticket {
    /// `None` for the future given to `block_on`.
    index: Option<usize>,
    pub(super) woken: WakeFlag,
    ring: Handle,
}

impl Scheduler {
    pub(super) fn main_ticket(&self, ring: &Handle) -> Arc<Ticket> {
        Arc::new(Ticket { index: None, woken: WakeFlag::raised(), ring: ring.clone() })
    }

    pub(super) fn insert(&self, future: BoxedTask, ring: &Handle) {
        if ring.is_stopped() {
            return;
        }
        let mut tasks = self.tasks.borrow_mut();
        let ticket =
            Arc::new(Ticket { index: Some(tasks.vacant_key()), woken: WakeFlag::raised(), ring: ring.clone() });
        tasks.insert(Entry { ticket: Arc::clone(&ticket), future: Some((future, Waker::from(Arc::clone(&ticket)))) });
        self.enqueue(ticket);
    }

    pub(super) fn enqueue(&self, ticket: Arc<Ticket>) {
        if ticket.index.is_some() {
            self.ready.borrow_mut().push_back(ticket);
        }
    }

    pub(super) fn wake_all(&self) {
        let tickets: Vec<Arc<Ticket>> = self.tasks.borrow().iter().map(|(_, entry)| entry.ticket.clone()).collect();
        tickets.into_iter().for_each(Wake::wake);
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.borrow().is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.tasks.borrow().len()
    }

    pub(super) fn run(&self, polls_max: usize) {
        for _ in 0..polls_max {
            let Some(ticket) = self.ready.borrow_mut().pop_front() else { return };
            self.poll(&ticket);
        }
    }

    fn poll(&self, ticket: &Arc<Ticket>) {
        let Some(index) = ticket.index else { return };
        let mut tasks = self.tasks.borrow_mut();
        // A waker can outlive its task, whose slot may have a new tenant.
        let entry = tasks.get_mut(index).filter(|entry| Arc::ptr_eq(&entry.ticket, ticket));
        let Some((mut future, waker)) = entry.and_then(|entry| entry.future.take()) else { return };
        drop(tasks);
        ticket.woken.take();
        // A panic ends only its own task, whose waiter then gets an error.
        let unfinished = catch_unwind(AssertUnwindSafe(move || {
            future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some((future, waker))
        }));
        match unfinished {
            Ok(Some(future)) => self.tasks.borrow_mut()[index].future = Some(future),
            Ok(None) | Err(_) => drop(self.tasks.borrow_mut().remove(index)),
        }
    }

    pub(super) fn drop_all(&self) {
        for (_, entry) in self.tasks.take() {
            let _ = catch_unwind(AssertUnwindSafe(|| drop(entry)));
        }
        self.ready.take();
    }
}

impl Wake for Ticket {
    fn wake(self: Arc<Ticket>) {
        if !self.woken.raise() {
            return;
        }
        match Local::try_current().filter(|local| local.handle == self.ring) {
            Some(local) => local.scheduler.enqueue(self),
            None => self.ring.clone().post(Mail::Wake(self)),
        }
    }
}
