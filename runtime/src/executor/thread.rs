//! A ring on a thread of its own.

use super::{Handle, Ring};
use crate::Driver;
use crate::inbox::completion::{self, Sender};
use std::future::poll_fn;
use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

/// A thread that runs a ring. Dropping this stops the ring and waits for the thread.
pub struct RingThread {
    handle: Handle,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl RingThread {
    /// Starts the thread, and returns once its ring is built.
    pub fn start(name: &str, driver: Driver) -> io::Result<RingThread> {
        let (stop, stopped) = completion::channel();
        let (report, built) = mpsc::sync_channel(1);
        // io_uring binds a ring to the thread that builds it.
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || match Ring::new(driver) {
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
