//! RDMA verbs on the loop. The libraries are opened at run time, so nothing here is needed to build or start.
//!
//! A [`Device`] is a port to send from. A [`Lease`] is one transfer's memory, with all that the NIC is given for it.
//! Calls that block run on helper threads, and completions and events arrive by polling their descriptors.

mod address;
mod alarm;
mod binder;
mod connection_manager;
mod context;
mod dc_target;
mod device;
mod events;
mod fork;
mod lease;
mod library;
mod queue_pair;
mod region;
mod resources;
mod route;
pub mod survey;
#[doc(hidden)]
pub mod sys;

pub use address::Address;
pub use device::{Device, DeviceSettings};
pub(crate) use events::RingQueues;
pub use lease::{Arrival, GpuRegistration, Lease, Remote};
pub use queue_pair::Peer;
pub use region::registrations;
pub use resources::Memory;
pub(crate) use resources::Revoker;

use crate::lock;
use std::io;
use std::ptr::NonNull;

/// For calls that return a null pointer and set errno.
fn created<T>(pointer: *mut T, call: &str) -> io::Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(|| failed(call, io::Error::last_os_error()))
}

/// For calls that return an errno, or -1 and set it.
fn checked(status: i32, call: &str) -> io::Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(failed(call, io::Error::from_raw_os_error(status))),
        _ => Err(failed(call, io::Error::last_os_error())),
    }
}

fn failed(call: &str, cause: io::Error) -> io::Error {
    // Queues are locked in memory too, so any creation can meet the limit.
    let remedy = match cause.raw_os_error() {
        Some(libc::ENOMEM | libc::EPERM) => "; if memory cannot be locked, raise `ulimit -l` (RLIMIT_MEMLOCK)",
        _ => "",
    };
    io::Error::new(cause.kind(), format!("{call} failed: {cause}{remedy}"))
}

fn set_nonblocking(fd: i32) -> io::Result<()> {
    // SAFETY: the caller's object holds the descriptor open across this call.
    Ok(rustix::io::ioctl_fionbio(unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) }, true)?)
}
