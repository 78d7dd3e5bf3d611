//! Keeps registered memory right across `fork`.
//!
//! An older kernel shares pinned pages with the child, and the parent's next write moves it to a copy that the NIC
//! never sees. libibverbs can prevent that by leaving registered pages out of the child.

use super::library::Verbs;
use super::sys::{IBV_FORK_ENABLED, IBV_FORK_UNNEEDED};
use std::io;

/// What a child gets of the host memory that is registered when it is forked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inheritance {
    Copy,
    /// It faults on those pages, so no registration may outlast its transfer.
    Nothing,
}

/// Call it before any memory is registered.
pub(super) fn protect(verbs: &Verbs) -> io::Result<Inheritance> {
    // SAFETY: it takes no argument.
    match verbs.ibv_is_fork_initialized.map(|ask| unsafe { ask() }) {
        Some(IBV_FORK_UNNEEDED) => Ok(Inheritance::Copy),
        Some(IBV_FORK_ENABLED) => Ok(Inheritance::Nothing),
        // SAFETY: it takes no argument.
        _ => match unsafe { (verbs.ibv_fork_init)() } {
            0 => Ok(Inheritance::Nothing),
            errno => Err(io::Error::other(format!(
                "registered memory would not survive a fork, since ibv_fork_init failed: {}; \
                start the process with RDMAV_FORK_SAFE=1",
                io::Error::from_raw_os_error(errno)
            ))),
        },
    }
}
