//! The future of one operation.

use super::{Key, Operation, Reaped};
use crate::executor::Local;
use crate::rdma::sys::ibv_wc;
use std::io;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};

/// Holds only a key. Dropping it cancels the operation; forgetting it keeps the slot until the ring stops.
pub(crate) struct Pending {
    /// Weak, so that a forgotten future does not keep the ring's descriptors open.
    ring: Weak<Local>,
    key: Option<Key>,
}

impl Pending {
    /// Starts `operation` on this thread's ring.
    pub(crate) fn start(operation: Operation) -> Pending {
        let ring = Local::current();
        let key = ring.reactor.borrow_mut().submit(operation);
        Pending { ring: Rc::downgrade(&ring), key: Some(key) }
    }

    /// Spares the task a wake-up if the operation ends with `result`. Something else must then wake it.
    pub(crate) fn foregoing(self, result: usize) -> Pending {
        if let (Some(ring), Some(key), Ok(result)) = (self.ring.upgrade(), self.key, result.try_into()) {
            ring.reactor.borrow_mut().table.forego(key, result);
        }
        self
    }

    /// Lets the loop take this receive a little late, [together with others](super::gather).
    pub(crate) fn awaiting_reply(self) -> Pending {
        if let (Some(ring), Some(key)) = (self.ring.upgrade(), self.key) {
            ring.reactor.borrow_mut().table.await_reply(key);
        }
        self
    }

    /// The key, as a work request's `wr_id` or in a stream's callback.
    pub(crate) fn id(&self) -> u64 {
        self.key.expect("it has not finished").0
    }

    /// Looks at the operation while it is in the table. `look` must not start or drop another.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Operation) -> Option<T>) -> Option<T> {
        look(self.ring.upgrade()?.reactor.borrow().table.get(self.key?)?)
    }

    /// Resolves the work request on this thread's ring that `finished` names.
    pub(crate) fn complete_work(finished: &ibv_wc) {
        let mut reaped = Reaped::default();
        Local::current().reactor.borrow_mut().table.complete_work(finished, &mut reaped);
        reaped.dispatch();
    }
}

impl Future for Pending {
    type Output = (Operation, io::Result<usize>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let key = self.key.expect("an operation was polled after it finished");
        let ring = self.ring.upgrade().expect("an operation was polled after its ring stopped");
        // Dropping a waker can run anyone's code, so it waits until the reactor is no longer borrowed.
        let mut stale = None;
        let polled = ring.reactor.borrow_mut().table.poll(key, cx, &mut stale);
        drop(stale);
        let (operation, result) = ready!(polled);
        self.key = None;
        Poll::Ready((operation, usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(key) = self.key
            && let Some(ring) = self.ring.upgrade()
        {
            let mut stale = None;
            let finished = ring.reactor.borrow_mut().abandon(key, &mut stale);
            drop((finished, stale));
        }
    }
}
