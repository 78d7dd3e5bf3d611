//! Everything in objring that touches the kernel: one completion loop per thread, and the sockets, files,
//! timers and buffers that work with it. It knows nothing of HTTP or S3.
//!
//! This crate is internal. Rely only on what `objring` re-exports.

mod blocking;
mod buffer;
mod driver;
mod executor;
mod file;
mod fork;
mod inbox;
pub mod rdma;
mod socket;
pub mod topology;

pub use blocking::unblock;
pub use buffer::{Buffer, Loan, pool};
pub use driver::{Driver, DriverInfo, UringRefusal};
pub use executor::{
    Handle, Ring, RingStats, RingThread, Sleep, Task, TaskError, TimedOut, sleep, sleep_until, spawn, timeout,
    timeout_at, yield_now,
};
pub use file::File;
pub use fork::Process;
pub use socket::{Interest, TcpListener, TcpStream, ready};
