//! An operation is a request to the kernel together with everything that the kernel may touch for it.
//!
//! The table moves operations about, so whatever a driver takes a pointer to is on the heap.

use crate::Buffer;
use crate::fork::Socket;
use crate::gpu::Held;
use crate::rdma::Revoker;
use crate::rdma::sys::ibv_wc;
use bytes::Bytes;
use smallvec::SmallVec;
use socket2::SockAddr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Each operation holds its descriptor, so that the number cannot be closed and reused under it.
pub(crate) type Descriptor = Arc<dyn AsFd + Send + Sync>;

pub(crate) enum Operation {
    Connect {
        socket: Arc<Socket>,
        address: Box<SockAddr>,
    },
    Accept {
        socket: Arc<Socket>,
        accepted: Option<OwnedFd>,
    },
    Send {
        socket: Arc<Socket>,
        data: Bytes,
    },
    SendMany {
        socket: Arc<Socket>,
        message: Rc<Message>,
    },
    /// Sends from the message's own pages, which the operation with the key `notification` goes on holding.
    SendZeroCopy {
        /// Let go at the completion: only the socket's close gets the pages back from a peer that reads nothing.
        socket: Option<Arc<Socket>>,
        message: Rc<Message>,
        notification: u64,
    },
    /// Ends when the kernel is done with a zero-copy send: with 0, unless it copied after all. It cannot be cancelled.
    Notification {
        _message: Rc<Message>,
    },
    /// Waits for the socket's low-water mark before it receives.
    Receive {
        socket: Arc<Socket>,
        buffer: Buffer,
        range: Range<usize>,
        /// It is tried at once, and fails if it gets anything before the socket's next send has ended.
        precedes_send: bool,
    },
    Poll {
        descriptor: Descriptor,
        events: i16,
    },
    Read {
        file: Arc<File>,
        buffer: Buffer,
        range: Range<usize>,
        offset: u64,
    },
    Write {
        file: Arc<File>,
        data: Bytes,
        offset: u64,
    },
    /// A grant of memory to a NIC. It leaves the table only through its revocation.
    Lease {
        _revoker: Revoker,
    },
    /// A work request, whose `wr_id` is its key. Its lease holds the memory, so it can be forgotten at any time.
    Work {
        completion: Option<ibv_wc>,
    },
    /// GPU memory that a helper thread is registering. Here too the lease holds the memory.
    Registration,
    /// Work on a GPU's stream. It cannot be cancelled, and the stream's callback completes it.
    Stream(Box<Held>),
}

/// The most bytes asked of one operation: lengths and results are 32 bits wide.
const LENGTH_MAX_BYTES: usize = 1 << 30;

impl Operation {
    pub(super) fn fd(&self) -> RawFd {
        match self {
            Operation::Connect { socket, .. }
            | Operation::Accept { socket, .. }
            | Operation::Send { socket, .. }
            | Operation::SendMany { socket, .. }
            | Operation::SendZeroCopy { socket: Some(socket), .. }
            | Operation::Receive { socket, .. } => socket.as_raw_fd(),
            Operation::Poll { descriptor, .. } => descriptor.as_fd().as_raw_fd(),
            Operation::Read { file, .. } | Operation::Write { file, .. } => file.as_raw_fd(),
            _ => unreachable!("it has no descriptor"),
        }
    }

    /// Whether a NIC carries this out, and not the driver.
    pub(super) fn is_for_a_nic(&self) -> bool {
        matches!(self, Operation::Lease { .. } | Operation::Work { .. } | Operation::Registration)
    }

    pub(super) fn is_for_the_driver(&self) -> bool {
        !self.is_for_a_nic() && !matches!(self, Operation::Stream(_) | Operation::Notification { .. })
    }

    /// What a GPU may touch, if this is work for one.
    pub(crate) fn held(&self) -> Option<&Held> {
        if let Operation::Stream(held) = self { Some(held) } else { None }
    }

    /// Leaks what the kernel or a device may still touch, and tells whoever lent it not to wait.
    pub(super) fn forfeit(self) {
        match self {
            Operation::Receive { socket, buffer, .. } => {
                std::mem::forget(socket);
                buffer.forfeit();
            }
            Operation::Read { file, buffer, .. } => {
                std::mem::forget(file);
                buffer.forfeit();
            }
            Operation::Stream(held) => held.forfeit(),
            other => std::mem::forget(other),
        }
    }

    /// Does what must follow a result even if nobody is waiting, and gives the result to report.
    pub(super) fn absorb(&mut self, result: i32) -> i32 {
        match self {
            Operation::Accept { accepted, .. } if result >= 0 => {
                // SAFETY: a successful accept returns a new descriptor, and each result is absorbed once.
                *accepted = Some(unsafe { OwnedFd::from_raw_fd(result) });
            }
            Operation::Send { socket, .. } | Operation::SendMany { socket, .. } => socket.has_sent.store(true, Relaxed),
            Operation::SendZeroCopy { socket, .. } => {
                socket.take().iter().for_each(|socket| socket.has_sent.store(true, Relaxed))
            }
            Operation::Receive { socket, precedes_send: true, .. } if result > 0 && !socket.has_sent.load(Relaxed) => {
                return -libc::EPROTO;
            }
            _ => {}
        }
        result
    }
}

/// Where the kernel is to write. The range was checked against the buffer when the operation was made.
pub(super) fn destination(buffer: &Buffer, range: &Range<usize>) -> (*mut u8, u32) {
    (buffer.address().wrapping_add(range.start), range.len().min(LENGTH_MAX_BYTES) as u32)
}

pub(super) fn source(data: &Bytes) -> (*const u8, u32) {
    (data.as_ptr(), data.len().min(LENGTH_MAX_BYTES) as u32)
}

/// A `msghdr` with the vectors and bytes that it points to.
pub(crate) struct Message {
    pub(super) header: libc::msghdr,
    vectors: SmallVec<[libc::iovec; 2]>,
    chunks: SmallVec<[Bytes; 2]>,
}

const VECTORS_MAX: usize = 256;

impl Message {
    /// Covers as many of `chunks` as one call takes, up to `len_max` bytes.
    pub(crate) fn new<'a>(chunks: impl Iterator<Item = &'a Bytes>, mut len_max: usize) -> Rc<Message> {
        // SAFETY: all zeroes is a valid, empty `msghdr`.
        let header: libc::msghdr = unsafe { std::mem::zeroed() };
        let mut shared = Rc::new(Message { header, vectors: SmallVec::new(), chunks: SmallVec::new() });
        let message = Rc::get_mut(&mut shared).expect("it is new");
        for chunk in chunks.take(VECTORS_MAX) {
            let iov_len = chunk.len().min(len_max);
            message.vectors.push(libc::iovec { iov_base: chunk.as_ptr().cast_mut().cast(), iov_len });
            message.chunks.push(chunk.clone());
            len_max -= iov_len;
            if len_max == 0 {
                break;
            }
        }
        (message.header.msg_iov, message.header.msg_iovlen) =
            (message.vectors.as_mut_ptr(), message.vectors.len() as _);
        shared
    }
}
