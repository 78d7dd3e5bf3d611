//! Standard streams that the program was started without.
//!
//! Before `main`, Rust puts `/dev/null` in the place of each, where it reads as empty and takes every write. Rust also
//! hides the error of one that is open only the other way. So they are looked at earlier still.

use socket2::{Domain, Socket, Type};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

// SAFETY: the section holds pointers to functions, and this one needs nothing that start-up has yet to do.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = look;

extern "C" fn look() {
    for (fd, closed) in (0..).zip(&CLOSED) {
        // SAFETY: takes no pointer, and changes nothing.
        let flags = unsafe { libc::fcntl(fd, libc::F_GETFL) };
        let wrong_way = if fd == libc::STDIN_FILENO { libc::O_WRONLY } else { libc::O_RDONLY };
        closed.store(flags < 0 || flags & libc::O_ACCMODE == wrong_way, Relaxed);
    }
}

/// Whether the program was started without this standard stream.
pub fn is_closed(stream: &impl AsRawFd) -> bool {
    CLOSED.get(stream.as_raw_fd() as usize).is_some_and(|closed| closed.load(Relaxed))
}

/// Makes every use of a closed stream fail, also by a name such as `/dev/stdin`.
pub fn seal_closed() -> io::Result<()> {
    for fd in (0..3).filter(|fd: &RawFd| is_closed(fd)) {
        // It cannot be read, written or opened again.
        let unconnected = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // SAFETY: the standard streams have no owner, and this one stays open.
        if unsafe { libc::dup2(unconnected.as_raw_fd(), fd) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
