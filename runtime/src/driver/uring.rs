//! The io_uring driver.

use super::operation::{destination, source};
use super::refusal::explain_refusal;
use super::{Completion, DOORBELL, Key, Operation, Table};
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Probe, cqueue, opcode, squeue};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::RawFd;
use std::time::Duration;

/// Ring memory counts against RLIMIT_MEMLOCK, so it is kept near 100 KiB. A full submission queue spills into
/// `backlog`, and the kernel keeps the completions that overflow.
const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 4096;
/// Kernel workers serve only buffered file I/O.
const KERNEL_WORKERS_MAX: u32 = 2;
const RECV_POLL_FIRST: u16 = 1;
const SEND_ZC_REPORT_USAGE: u16 = 1 << 3;
/// Added to an operation's key to name its cancel. No table grows to an index with this bit.
const CANCEL_BIT: u64 = 1 << 31;

pub(super) struct Uring {
    ring: IoUring,
    /// Entries in order, at most one for each operation in the table and one for its cancel.
    backlog: VecDeque<squeue::Entry>,
    /// Operations whose cancel found nothing in the latest wait.
    missed: Vec<Key>,
    /// The key of each zero-copy send's notification, by that of the send, under which the kernel reports both.
    notifications: BTreeMap<u64, Key>,
    pub(super) has_zero_copy: bool,
    doorbell: RawFd,
    doorbell_armed: bool,
    receive_flags: u16,
    wait_flags: EnterFlags,
}

impl Uring {
    pub(super) fn new(doorbell: RawFd) -> io::Result<Uring> {
        let mut basic = IoUring::builder();
        basic.dontfork().setup_cqsize(COMPLETION_ENTRIES);
        let mut tuned = basic.clone();
        // Without TASKRUN_FLAG, a submit that does not wait would deliver no deferred completion.
        tuned.setup_single_issuer().setup_defer_taskrun().setup_taskrun_flag().setup_submit_all();
        let ring: IoUring =
            tuned.build(SUBMISSION_ENTRIES).or_else(|_| basic.build(SUBMISSION_ENTRIES)).map_err(explain_refusal)?;
        if !ring.params().is_feature_ext_arg() {
            return Err(explain_refusal(io::Error::from_raw_os_error(libc::EINVAL)));
        }
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe).map_err(explain_refusal)?;
        ring.submitter().register_iowq_max_workers(&mut [KERNEL_WORKERS_MAX; 2]).map_err(explain_refusal)?;
        // Flags cannot be probed, but POLL_FIRST arrived in the same release as this opcode.
        let receive_flags = if probe.is_supported(opcode::Socket::CODE) { RECV_POLL_FIRST } else { 0 };
        // The doorbell's poll is always pending, so an idle ring would otherwise be charged as waiting for a disk.
        let wait_flags = if ring.params().is_feature_no_iowait() { EnterFlags::NO_IOWAIT } else { EnterFlags::empty() };
        let has_zero_copy = probe.is_supported(opcode::SendMsgZc::CODE);
        let (backlog, missed, notifications) = Default::default();
        let mut uring = Uring {
            ring,
            backlog,
            missed,
            notifications,
            has_zero_copy,
            doorbell,
            doorbell_armed: false,
            receive_flags,
            wait_flags,
        };
        // A filter may allow the set-up call and still refuse this one.
        uring.wait(Some(Duration::ZERO), &mut Vec::new()).map_err(explain_refusal)?;
        Ok(uring)
    }

    /// # Safety
    /// What `operation` owns must stay alive until the completion for `key`.
    pub(super) unsafe fn submit(&mut self, key: Key, operation: &Operation) {
        let fd = Fd(operation.fd());
        let entry = match operation {
            Operation::Connect { address, .. } => {
                opcode::Connect::new(fd, address.as_ptr().cast(), address.len()).build()
            }
            Operation::Accept { .. } => {
                opcode::Accept::new(fd, std::ptr::null_mut(), std::ptr::null_mut()).flags(libc::SOCK_CLOEXEC).build()
            }
            Operation::Send { data, .. } => {
                let (start, len) = source(data);
                opcode::Send::new(fd, start, len).flags(libc::MSG_NOSIGNAL).build()
            }
            Operation::SendMany { message, .. } => {
                opcode::SendMsg::new(fd, &raw const message.header).flags(libc::MSG_NOSIGNAL as u32).build()
            }
            Operation::Receive { buffer, range, precedes_send, .. } => {
                let (start, len) = destination(buffer, range);
                opcode::Recv::new(fd, start, len).ioprio(if *precedes_send { 0 } else { self.receive_flags }).build()
            }
            Operation::Poll { events, .. } => opcode::PollAdd::new(fd, *events as u32).build(),
            Operation::Read { buffer, range, offset, .. } => {
                let (start, len) = destination(buffer, range);
                opcode::Read::new(fd, start, len).offset(*offset).build()
            }
            Operation::Write { data, offset, .. } => {
                let (start, len) = source(data);
                opcode::Write::new(fd, start, len).offset(*offset).build()
            }
            Operation::SendZeroCopy { message, notification, .. } => {
                self.notifications.insert(key.0, Key(*notification));
                let send = opcode::SendMsgZc::new(fd, &raw const message.header).ioprio(SEND_ZC_REPORT_USAGE);
                send.flags(libc::MSG_NOSIGNAL as u32).build()
            }
            _ => unreachable!("it is not for a driver"),
        };
        self.backlog.push_back(entry.user_data(key.0));
    }

    pub(super) fn cancel(&mut self, key: Key) {
        self.backlog.push_back(opcode::AsyncCancel::new(key.0).build().user_data(key.0 | CANCEL_BIT));
    }

    /// A cancel cannot see an operation that is queued for a retry, and that retry may go back to waiting.
    pub(super) fn repeat_missed_cancels(&mut self, table: &Table) {
        while let Some(key) = self.missed.pop() {
            // File I/O ends by itself, and asking again until it does would spin.
            if !matches!(table.get(key), None | Some(Operation::Read { .. } | Operation::Write { .. })) {
                self.cancel(key);
            }
        }
    }

    pub(super) fn wait(&mut self, limit: Option<Duration>, completions: &mut Vec<Completion>) -> io::Result<()> {
        if !std::mem::replace(&mut self.doorbell_armed, true) {
            let poll = opcode::PollAdd::new(Fd(self.doorbell), libc::POLLIN as u32);
            self.backlog.push_back(poll.build().user_data(DOORBELL.0));
        }
        self.fill_submission_queue();
        let entered = if limit == Some(Duration::ZERO) || !self.backlog.is_empty() {
            self.ring.submit()
        } else {
            let limit = limit.map(Timespec::from);
            let args = limit.as_ref().map_or(SubmitArgs::new(), |limit| SubmitArgs::new().timespec(limit));
            self.ring.submitter().submit_with_args_and_flags(1, &args, self.wait_flags)
        };
        // These mean "reap, and come again".
        if let Err(error) = entered
            && !matches!(error.raw_os_error(), Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN))
        {
            return Err(error);
        }
        for entry in self.ring.completion() {
            let key = Key(entry.user_data());
            self.doorbell_armed &= key != DOORBELL;
            // Some sends that fail have a notification and some have none. Only this flag tells.
            if !cqueue::more(entry.flags())
                && let Some(notification) = self.notifications.remove(&key.0)
            {
                let was_copied = !cqueue::notif(entry.flags()) || entry.result() != 0;
                completions.push((notification, was_copied.into()));
            }
            if cqueue::notif(entry.flags()) {
                continue;
            }
            if key == DOORBELL || key.0 & CANCEL_BIT == 0 {
                completions.push((key, entry.result()));
            } else if entry.result() == -libc::ENOENT {
                self.missed.push(Key(key.0 & !CANCEL_BIT));
            }
        }
        Ok(())
    }

    fn fill_submission_queue(&mut self) {
        let mut queue = self.ring.submission();
        while let Some(entry) = self.backlog.front()
            // SAFETY: the caller of `submit` keeps an entry's memory alive; the other entries point to none.
            && unsafe { queue.push(entry) }.is_ok()
        {
            self.backlog.pop_front();
        }
    }
}
