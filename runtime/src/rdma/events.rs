//! How a device reaches the loop: work completions through a completion channel, and events through its context.
//!
//! Both descriptors are polled by the ring, and only while that ring has a lease. Nothing spins.

use super::alarm::{Alarm, Watched};
use super::context::Context;
use super::sys::*;
use super::{checked, created, set_nonblocking};
use crate::driver::Pending;
use crate::library::c_text;
use crate::{Interest, Task, ready, spawn, unblock};
use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::rc::{Rc, Weak};
use std::sync::Arc;

/// A lease has at most two completions outstanding.
const COMPLETIONS_MAX: usize = 4096;
const LEASES_PER_RING_MAX: usize = COMPLETIONS_MAX / 2;

/// A completion queue and its channel.
pub(super) struct Queues {
    context: &'static Context,
    channel: NonNull<ibv_comp_channel>,
    queue: Option<NonNull<ibv_cq>>,
    /// Raised once the queue cannot be used, as after an overrun.
    alarm: Alarm,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Queues {}
// SAFETY: as above.
unsafe impl Sync for Queues {}

impl Queues {
    pub(super) fn create(context: &'static Context, depth: usize) -> io::Result<Queues> {
        let (verbs, raw) = (context.verbs, context.raw.as_ptr());
        // SAFETY: the context is never closed.
        let channel = created(unsafe { (verbs.ibv_create_comp_channel)(raw) }, "ibv_create_comp_channel")?;
        let mut queues = Queues { context, channel, queue: None, alarm: Alarm::new(context, None) };
        // SAFETY: the channel exists, and is destroyed after the queue.
        unsafe {
            set_nonblocking(channel.as_ref().fd)?;
            let queue = (verbs.ibv_create_cq)(raw, depth as i32, ptr::null_mut(), channel.as_ptr(), 0);
            queues.queue = Some(created(queue, "ibv_create_cq")?);
        }
        queues.alarm.watch_queue(&queues);
        Ok(queues)
    }

    pub(super) fn raw(&self) -> *mut ibv_cq {
        self.queue.map_or(ptr::null_mut(), NonNull::as_ptr)
    }

    /// Takes the events, arms the queue and then drains it, so that no completion falls between the steps.
    fn reap(&self) -> io::Result<()> {
        let (verbs, ops) = (self.context.verbs, &self.context.header().ops);
        let arm = ops.req_notify_cq.ok_or(io::ErrorKind::Unsupported)?;
        let (mut queue, mut cookie, mut batch) = (ptr::null_mut(), ptr::null_mut(), [ibv_wc::default(); 32]);
        // SAFETY: the channel and the queue exist, and each pointer is valid for its write.
        unsafe {
            while (verbs.ibv_get_cq_event)(self.channel.as_ptr(), &raw mut queue, &raw mut cookie) == 0 {
                (verbs.ibv_ack_cq_events)(queue, 1);
            }
            checked(arm(self.raw(), 0), "ibv_req_notify_cq")?;
        }
        loop {
            match self.poll(&mut batch)? {
                0 => return Ok(()),
                count => batch[..count].iter().for_each(Pending::complete_work),
            }
        }
    }

    /// Moves the completions that are there into `batch`, and counts them.
    pub(super) fn poll(&self, batch: &mut [ibv_wc]) -> io::Result<usize> {
        let poll = self.context.header().ops.poll_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: the queue exists, and `batch` has room for that many.
        let count = unsafe { poll(self.raw(), batch.len() as i32, batch.as_mut_ptr()) };
        count.try_into().map_err(|_| io::Error::other("ibv_poll_cq failed"))
    }
}

impl AsFd for Queues {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor until it is destroyed.
        unsafe { BorrowedFd::borrow_raw(self.channel.as_ref().fd) }
    }
}

impl Drop for Queues {
    fn drop(&mut self) {
        if self.context.process.has_forked() {
            return;
        }
        // SAFETY: each queue pair holds this, so none is left. A failure leaks the objects.
        unsafe {
            self.queue.map(|queue| (self.context.verbs.ibv_destroy_cq)(queue.as_ptr()));
            (self.context.verbs.ibv_destroy_comp_channel)(self.channel.as_ptr());
        }
    }
}

/// A ring's completion queue for each device that it has used.
#[derive(Default)]
pub(crate) struct RingQueues(RefCell<Vec<(Arc<Queues>, Weak<Polling>)>>);

/// The polling of one device by one ring. It stops when the last lease lets go of it.
pub(super) struct Polling {
    pub(super) queues: Arc<Queues>,
    _tasks: [Task<()>; 2],
}

impl RingQueues {
    /// Joins or starts this ring's polling of `context`.
    pub(super) async fn join(context: &'static Context) -> io::Result<Rc<Polling>> {
        let mut made = None;
        loop {
            if let Some(polling) = crate::executor::Local::current().rdma.join_existing(context, made.take()) {
                return match Rc::strong_count(&polling) {
                    ..=LEASES_PER_RING_MAX => Ok(polling),
                    _ => Err(io::Error::other(format!("a ring is limited to {LEASES_PER_RING_MAX} RDMA transfers"))),
                };
            }
            made = Some(unblock(move || Queues::create(context, COMPLETIONS_MAX)).await.map_err(io::Error::other)??);
        }
    }

    fn join_existing(&self, context: &'static Context, made: Option<Queues>) -> Option<Rc<Polling>> {
        let mut known = self.0.borrow_mut();
        for (failed, _) in known.extract_if(.., |(queues, _)| queues.alarm.reason().is_some()) {
            unblock(move || drop(failed)).detach();
        }
        let index = known.iter().position(|(queues, _)| ptr::eq(queues.context, context));
        let (queues, polling) = match index {
            Some(index) => {
                // Another lease was quicker.
                made.into_iter().for_each(|spare| unblock(move || drop(spare)).detach());
                &mut known[index]
            }
            None => known.push_mut((Arc::new(made?), Weak::new())),
        };
        Some(polling.upgrade().unwrap_or_else(|| {
            let tasks = [spawn(poll_completions(Arc::clone(queues))), spawn(poll_events(context))];
            let started = Rc::new(Polling { queues: Arc::clone(queues), _tasks: tasks });
            *polling = Rc::downgrade(&started);
            started
        }))
    }
}

async fn poll_completions(queues: Arc<Queues>) {
    let failure = loop {
        if let Err(error) = queues.reap() {
            break error;
        }
        if let Err(error) = ready(Arc::clone(&queues), Interest::Readable).await {
            break error;
        }
    };
    queues.context.alarms.raise(&failure.to_string(), |watch| watch.queue == queues.raw().addr());
}

/// Any ring may be the one to read an event, so alarms can be raised from any thread.
async fn poll_events(context: &'static Context) {
    let descriptor = Arc::new(context);
    while ready(Arc::clone(&descriptor), Interest::Readable).await.is_ok() {
        let mut event = ibv_async_event::default();
        // SAFETY: `event` is valid for the write.
        if unsafe { (context.verbs.ibv_get_async_event)(context.raw.as_ptr(), &raw mut event) } != 0 {
            match io::Error::last_os_error().kind() {
                io::ErrorKind::WouldBlock => continue,
                _ => return context.alarms.raise("the RDMA device is gone", |_| true),
            }
        }
        // SAFETY: the union was zeroed and both members are plain data. The library's name for an event is static.
        let (object, port, name) = unsafe {
            (
                event.element.object.addr(),
                event.element.port_num as u8,
                c_text((context.verbs.ibv_event_type_str)(event.event_type)),
            )
        };
        if matches!(event.event_type, IBV_EVENT_PORT_ACTIVE | IBV_EVENT_LID_CHANGE | IBV_EVENT_GID_CHANGE) {
            context.note_change();
        }
        // The event may be from while nobody was reading, so the port itself is asked.
        let port_down = event.event_type == IBV_EVENT_PORT_ERR && !context.port_is_active(port);
        context.alarms.raise(&format!("{} reports: {name}", context.name), |watch| {
            match (event.event_type, watch.queue_pair) {
                (IBV_EVENT_DEVICE_FATAL, _) => true,
                (IBV_EVENT_PORT_ERR, _) => port_down && watch.port == Some(port),
                (IBV_EVENT_CQ_ERR, _) => watch.queue == object,
                (IBV_EVENT_QP_FATAL, Some(Watched::Shared(watched))) => watched == object,
                (IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR, Some(Watched::Own(watched))) => {
                    watched == object
                }
                _ => false,
            }
        });
        // Only now: until then its queue pair cannot be destroyed, and so no other can take that address.
        // SAFETY: the event was just read, and is acknowledged once.
        unsafe { (context.verbs.ibv_ack_async_event)(&raw mut event) };
    }
}
