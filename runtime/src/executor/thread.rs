//! A ring on a thread of its own.

use super::{Handle, Ring};
use crate::inbox::completion::{self, Sender};
use crate::{Driver, Placement};
use std::future::poll_fn;
use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

pub(super) const NO_THREAD: &str =
    "the system allows no more threads: raise `ulimit -u` or the cgroup's pids.max, or use fewer ring threads";

/// A thread that runs a ring. Dropping this stops the ring and waits for the thread.
pub struct RingThread {
    handle: Handle,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl RingThread {
    /// Starts the thread, and returns once its ring is built.
    pub fn start(name: &str, driver: Driver) -> io::Result<RingThread> {
        RingThread::start_at(name, driver, None)
    }

    /// As [`RingThread::start`]. The thread takes its place first, so that the ring's own memory is local too.
    pub fn start_at(name: &str, driver: Driver, placement: Option<Placement>) -> io::Result<RingThread> {
        let build = move || placement.map_or(Ok(()), Placement::apply_to_this_thread).and_then(|()| Ring::new(driver));
        let (stop, stopped) = completion::channel();
        let (report, built) = mpsc::sync_channel(1);
        // io_uring binds a ring to the thread that builds it.
        let thread = start_thread(name, move || match build() {
            Ok(ring) => {
                let _ = report.send(Ok(ring.handle().clone()));
                ring.block_on(poll_fn(|cx| stopped.poll(cx)));
            }
            Err(error) => drop(report.send(Err(error))),
        })?;
        let handle = built.recv().map_err(io::Error::other)??;
        Ok(RingThread { handle, running: Some((stop, thread)) })
    }

    /// The way to this ring.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

/// Starts a named thread. A refusal names the limits that cause it.
pub fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::new(error.kind(), NO_THREAD),
        _ => error,
    })
}

impl Drop for RingThread {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        if self.handle.process().has_forked() {
            return std::mem::forget((stop, thread));
        }
        drop(stop);
        // A ring must not block, least of all on itself.
        if Handle::current().is_none() && thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}
