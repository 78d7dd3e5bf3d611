//! The epoll driver: each operation is tried without blocking, and again when its descriptor is ready.
//!
//! Registrations are one-shot, so a socket is tied to no ring between operations.

use super::operation::{destination, source};
use super::{Completion, DOORBELL, Key, Operation, Table};
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;
use smallvec::SmallVec;
use std::collections::HashMap;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

const EVENTS_PER_TURN: usize = 1024;

pub(super) struct Epoll {
    epoll: OwnedFd,
    waiting: HashMap<RawFd, SmallVec<[(Key, EventFlags); 2]>>,
    finished: Vec<Completion>,
    events: Vec<Event>,
}

impl Epoll {
    pub(super) fn new(doorbell: RawFd) -> io::Result<Epoll> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        // SAFETY: the caller holds the doorbell open across this call.
        let doorbell = unsafe { BorrowedFd::borrow_raw(doorbell) };
        epoll::add(&epoll, doorbell, EventData::new_u64(DOORBELL.0), EventFlags::IN)?;
        Ok(Epoll { epoll, waiting: HashMap::new(), finished: Vec::new(), events: Vec::with_capacity(EVENTS_PER_TURN) })
    }

    pub(super) fn submit(&mut self, key: Key, operation: &Operation) {
        let result = match operation {
            // Trying first would usually find nothing, or less than the low-water mark.
            Operation::Receive { precedes_send: false, .. } => None,
            Operation::Connect { socket, .. } | Operation::Accept { socket, .. } => {
                match socket.set_nonblocking(true) {
                    Ok(()) => attempt(operation),
                    Err(error) => Some(-error.raw_os_error().unwrap_or(libc::EIO)),
                }
            }
            _ => attempt(operation),
        };
        match result {
            Some(result) => self.finished.push((key, result)),
            None => {
                self.waiting.entry(operation.fd()).or_default().push((key, interest(operation)));
                self.arm(operation.fd());
            }
        }
    }

    pub(super) fn cancel(&mut self, key: Key, table: &Table) {
        let Some(fd) = table.get(key).map(Operation::fd) else { return };
        let Some(waiters) = self.waiting.get_mut(&fd) else { return };
        let Some(position) = waiters.iter().position(|(waiter, _)| *waiter == key) else { return };
        waiters.remove(position);
        self.finished.push((key, -libc::ECANCELED));
        if waiters.is_empty() {
            self.waiting.remove(&fd);
        }
    }

    pub(super) fn wait(&mut self, limit: Option<Duration>, table: &Table, out: &mut Vec<Completion>) -> io::Result<()> {
        let limit = if self.finished.is_empty() { limit } else { Some(Duration::ZERO) };
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        match epoll::wait(&self.epoll, rustix::buffer::spare_capacity(&mut self.events), limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut events = std::mem::take(&mut self.events);
        for event in events.drain(..) {
            match event.data.u64() {
                data if data == DOORBELL.0 => out.push((DOORBELL, 0)),
                fd => self.retry(fd as RawFd, event.flags, table),
            }
        }
        self.events = events;
        out.append(&mut self.finished);
        Ok(())
    }

    fn retry(&mut self, fd: RawFd, ready: EventFlags, table: &Table) {
        let Some(waiters) = self.waiting.get_mut(&fd) else { return };
        waiters.retain(|&mut (key, interest)| {
            let concerned = ready.intersects(interest | EventFlags::ERR | EventFlags::HUP);
            let result = table.get(key).filter(|_| concerned).and_then(attempt);
            self.finished.extend(result.map(|result| (key, result)));
            result.is_none()
        });
        if waiters.is_empty() {
            self.waiting.remove(&fd);
        } else {
            self.arm(fd);
        }
    }

    fn arm(&mut self, fd: RawFd) {
        let flags = self.waiting[&fd].iter().fold(EventFlags::ONESHOT, |flags, (_, interest)| flags | *interest);
        let data = EventData::new_u64(fd as u64);
        // SAFETY: a waiting operation holds the descriptor open.
        let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
        let armed = match epoll::modify(&self.epoll, borrowed, data, flags) {
            Err(Errno::NOENT) => epoll::add(&self.epoll, borrowed, data, flags),
            other => other,
        };
        if let Err(error) = armed {
            let waiters = self.waiting.remove(&fd).unwrap_or_default();
            self.finished.extend(waiters.into_iter().map(|(key, _)| (key, -error.raw_os_error())));
        }
    }
}

fn interest(operation: &Operation) -> EventFlags {
    match operation {
        Operation::Accept { .. } | Operation::Receive { .. } => EventFlags::IN,
        Operation::Poll { events, .. } if events & libc::POLLIN != 0 => EventFlags::IN,
        _ => EventFlags::OUT,
    }
}

/// The result in io_uring's terms, or `None` if the operation would block.
fn attempt(operation: &Operation) -> Option<i32> {
    const SEND_FLAGS: i32 = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    let fd = operation.fd();
    // SAFETY: each pointer and length describes memory that `operation` owns, and no call keeps it.
    let result = unsafe {
        match operation {
            // Calling connect again reports how the first call went.
            Operation::Connect { address, .. } => libc::connect(fd, address.as_ptr().cast(), address.len()) as isize,
            Operation::Accept { .. } => {
                libc::accept4(fd, std::ptr::null_mut(), std::ptr::null_mut(), libc::SOCK_CLOEXEC) as isize
            }
            Operation::Send { data, .. } => {
                let (start, len) = source(data);
                libc::send(fd, start.cast(), len as usize, SEND_FLAGS)
            }
            Operation::SendMany { message, .. } => libc::sendmsg(fd, &raw const message.header, SEND_FLAGS),
            Operation::Receive { buffer, range, .. } => {
                let (start, len) = destination(buffer, range);
                libc::recv(fd, start.cast(), len as usize, libc::MSG_DONTWAIT)
            }
            Operation::Poll { events, .. } => {
                let mut entry = libc::pollfd { fd, events: *events, revents: 0 };
                match libc::poll(&raw mut entry, 1, 0) {
                    0 => return None,
                    1 => entry.revents as isize,
                    failed => failed as isize,
                }
            }
            Operation::Read { .. } | Operation::Write { .. } => unreachable!("files use helper threads under epoll"),
            _ => unreachable!("it is not for this driver"),
        }
    };
    if result >= 0 {
        return Some(result as i32);
    }
    match io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO) {
        // From a TCP connect it is a failure, after which the socket is always ready, so waiting would spin.
        libc::EAGAIN if matches!(operation, Operation::Connect { .. }) => Some(-libc::EAGAIN),
        libc::EAGAIN | libc::EINTR | libc::EINPROGRESS | libc::EALREADY => None,
        errno => Some(-errno),
    }
}
