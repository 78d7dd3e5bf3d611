//! An operation is a request to the kernel together with everything that the kernel may touch for it.
//!
//! The table moves operations about, so whatever a driver takes a pointer to is on the heap.

use crate::Buffer;
use crate::fork::Socket;
use crate::gpu::Held;
use crate::rdma::Revoker;
use crate::rdma::sys::ibv_wc;
use bytes::Bytes;
use socket2::SockAddr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;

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
        message: Box<Message>,
    },
    /// Waits for the socket's low-water mark before it receives.
    Receive {
        socket: Arc<Socket>,
        buffer: Buffer,
        range: Range<usize>,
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
            | Operation::Receive { socket, .. } => socket.as_raw_fd(),
            Operation::Poll { descriptor, .. } => descriptor.as_fd().as_raw_fd(),
            Operation::Read { file, .. } | Operation::Write { file, .. } => file.as_raw_fd(),
            _ => unreachable!("a device's operations reach no driver"),
        }
    }

    /// Whether a NIC carries this out, and not the driver.
    pub(super) fn is_for_a_nic(&self) -> bool {
        matches!(self, Operation::Lease { .. } | Operation::Work { .. } | Operation::Registration)
    }

    pub(super) fn is_for_the_driver(&self) -> bool {
        !self.is_for_a_nic() && self.held().is_none()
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

    /// Takes ownership of what a result brings, so that it is closed even if nobody is waiting.
    pub(super) fn absorb(&mut self, result: i32) {
        if let Operation::Accept { accepted, .. } = self
            && result >= 0
        {
            // SAFETY: a successful accept returns a new descriptor, and each result is absorbed once.
            *accepted = Some(unsafe { OwnedFd::from_raw_fd(result) });
        }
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
    _vectors: Vec<libc::iovec>,
    _chunks: Vec<Bytes>,
}

const VECTORS_MAX: usize = 256;

impl Message {
    /// Covers as many of `chunks` as one call takes.
    pub(crate) fn new<'a>(chunks: impl Iterator<Item = &'a Bytes>) -> Box<Message> {
        let chunks: Vec<Bytes> = chunks.take(VECTORS_MAX).cloned().collect();
        let vector = |chunk: &Bytes| libc::iovec { iov_base: chunk.as_ptr().cast_mut().cast(), iov_len: chunk.len() };
        let mut vectors: Vec<libc::iovec> = chunks.iter().map(vector).collect();
        // SAFETY: all zeroes is a valid, empty `msghdr`.
        let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
        header.msg_iov = vectors.as_mut_ptr();
        header.msg_iovlen = vectors.len() as _;
        Box::new(Message { header, _vectors: vectors, _chunks: chunks })
    }
}
