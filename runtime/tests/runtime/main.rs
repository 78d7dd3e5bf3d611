//! The runtime's behaviour, through its public interface.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod buffer;
mod cancel;
mod executor;
mod file;
mod idle;
mod panics;
mod seccomp;
mod socket;
mod threads;
mod timer;
mod wake_ups;
mod zero_copy;
