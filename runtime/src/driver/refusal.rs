//! Why the kernel refused a ring. EPERM has two causes, which need different remedies.

use std::{fmt, fs, io};

/// What stands in the way of io_uring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UringRefusal {
    /// `kernel.io_uring_disabled`.
    Sysctl,
    /// A seccomp filter.
    Seccomp,
    /// A filter, behind which the sysctl is set too.
    SeccompAndSysctl,
    /// The kernel has no io_uring.
    NotBuilt,
    /// `RLIMIT_MEMLOCK`.
    Memlock,
    /// The kernel's io_uring lacks something that we need.
    TooOld,
    /// Anything else, such as a security module.
    Other,
}

impl UringRefusal {
    /// The refusal behind an error from [`Ring::new`](crate::Ring::new).
    pub fn behind(error: &io::Error) -> UringRefusal {
        let explained = error.get_ref().and_then(|inner| inner.downcast_ref::<Explained>());
        explained.map_or(UringRefusal::Other, |explained| explained.refusal)
    }
}

#[derive(Debug)]
struct Explained {
    refusal: UringRefusal,
    cause: io::Error,
}

pub(super) fn explain_refusal(cause: io::Error) -> io::Error {
    let sysctl = fs::read_to_string("/proc/sys/kernel/io_uring_disabled").unwrap_or_default();
    let disabled = matches!(sysctl.trim(), "1" | "2");
    let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let filtered = status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let refusal = match cause.raw_os_error() {
        Some(libc::EPERM) if disabled && !(filtered && enter_is_refused()) => UringRefusal::Sysctl,
        Some(libc::EPERM | libc::ENOSYS | libc::EACCES) if filtered && disabled => UringRefusal::SeccompAndSysctl,
        Some(libc::EPERM | libc::ENOSYS | libc::EACCES) if filtered => UringRefusal::Seccomp,
        Some(libc::ENOSYS) => UringRefusal::NotBuilt,
        Some(libc::ENOMEM) => UringRefusal::Memlock,
        Some(libc::EINVAL) => UringRefusal::TooOld,
        _ => UringRefusal::Other,
    };
    io::Error::new(cause.kind(), Explained { refusal, cause })
}

/// The sysctl guards only the making of a ring, so it lets this call reach the check of its descriptor.
fn enter_is_refused() -> bool {
    // SAFETY: the call is given no memory, and no ring to act on.
    unsafe { libc::syscall(libc::SYS_io_uring_enter, -1, 0, 0, 0, 0_usize, 0_usize) };
    io::Error::last_os_error().raw_os_error() != Some(libc::EBADF)
}

impl fmt::Display for UringRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            UringRefusal::Sysctl => "the sysctl kernel.io_uring_disabled forbids it",
            UringRefusal::Seccomp => "a seccomp filter refuses it",
            UringRefusal::SeccompAndSysctl => {
                "a seccomp filter refuses it, and the sysctl kernel.io_uring_disabled is set too"
            }
            UringRefusal::NotBuilt => "this kernel was built without it",
            UringRefusal::Memlock => "there is too little lockable memory",
            UringRefusal::TooOld => "it needs Linux 5.15",
            UringRefusal::Other => "the kernel refused it",
        })
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedy = match self.refusal {
            UringRefusal::Seccomp | UringRefusal::SeccompAndSysctl => {
                "; allow io_uring_setup, io_uring_enter and io_uring_register"
            }
            UringRefusal::Memlock => "; raise `ulimit -l`",
            _ => "",
        };
        write!(f, "io_uring is unavailable: {}{remedy} ({})", self.refusal, self.cause)
    }
}

impl std::error::Error for Explained {}
