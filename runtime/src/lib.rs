//! Everything in objring that touches the kernel: one completion loop per thread, and the sockets, files,
//! timers and buffers that work with it. It knows nothing of HTTP or S3.
//!
//! This crate is internal. Rely only on what `objring` re-exports.

mod blocking;
mod buffer;
mod child;
mod driver;
mod executor;
mod file;
mod fork;
pub mod gpu;
mod inbox;
mod interface;
mod library;
mod placement;
pub mod rdma;
mod socket;
pub mod staged;
pub mod stdio;
pub mod topology;
mod zero_copy;

pub use blocking::{unblock, unblock_alone};
pub use buffer::{Buffer, Loan, pool};
pub use child::Tethered;
pub use driver::{Driver, DriverInfo, Outstanding, UringRefusal, outstanding};
pub use executor::{
    Handle, Ring, RingStats, RingThread, Sleep, Task, TaskError, TimedOut, loop_time, sleep, sleep_until, spawn,
    start_thread, timeout, timeout_at, yield_now,
};
pub use file::File;
pub use fork::{ParentOnly, Process};
pub use interface::Interface;
pub use placement::Placement;
pub use socket::{Expecting, Interest, Interrupter, SocketOptions, TcpListener, TcpStream, ready};
pub use zero_copy::Notification;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No state here is left half changed by a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs anyone's code, such as a waker or a destructor. The panic hook reports its panic, which ends nothing else.
pub fn contain_panic(work: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(work))
        && let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload)))
    {
        std::mem::forget(second);
    }
}
