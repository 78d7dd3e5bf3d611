//! Sockets that a forked child does not keep open.
//!
//! A connection ends only when its last descriptor closes, so a child's copy would hide the parent's close, or its
//! death, from the peer. The child's numbers stay taken, since the objects that it inherits may still close them.

use super::Process;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

/// The kernel's usual ceiling. A child keeps its copy of a socket with a higher number.
const DESCRIPTORS_MAX: usize = 1 << 20;

/// A bit for each descriptor, since the child must read it without a lock.
static OPEN: [AtomicU64; DESCRIPTORS_MAX / 64] = [const { AtomicU64::new(0) }; DESCRIPTORS_MAX / 64];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(crate) struct Socket {
    inner: socket2::Socket,
    /// Whether a send has ended since this was cleared.
    pub(crate) has_sent: AtomicBool,
}

impl Socket {
    pub(crate) fn new(socket: socket2::Socket) -> Socket {
        // Installs the handler.
        Process::current();
        let (index, bit) = place(socket.as_raw_fd());
        if let Some(word) = OPEN.get(index) {
            WORDS_USED.fetch_max(index + 1, SeqCst);
            word.fetch_or(bit, SeqCst);
        }
        Socket { inner: socket, has_sent: AtomicBool::new(false) }
    }
}

impl Deref for Socket {
    type Target = socket2::Socket;

    fn deref(&self) -> &socket2::Socket {
        &self.inner
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let (index, bit) = place(self.inner.as_raw_fd());
        if let Some(word) = OPEN.get(index) {
            word.fetch_and(!bit, SeqCst);
        }
    }
}

fn place(fd: RawFd) -> (usize, u64) {
    (fd as usize / 64, 1 << (fd % 64))
}

/// Puts a socket that leads nowhere in the place of each. For a child that has just been forked.
pub(super) fn let_go_of_all() {
    let words = &OPEN[..WORDS_USED.swap(0, SeqCst)];
    if words.is_empty() {
        return;
    }
    // SAFETY: takes no pointer.
    let stand_in = unsafe { libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0) };
    for (index, word) in words.iter().enumerate() {
        let bits = word.swap(0, SeqCst);
        for fd in (0..64).filter(|bit| bits & 1 << bit != 0).map(|bit| (index * 64 + bit) as RawFd) {
            // SAFETY: a `Socket` owns this number, and goes on owning it. Without a stand-in, nothing changes.
            unsafe { libc::dup3(stand_in, fd, libc::O_CLOEXEC) };
        }
    }
    // SAFETY: it was made above, and has no other owner.
    unsafe { libc::close(stand_in) };
}
