//! A queue pair that only binds type 1 windows, since a DC target has no send queue. Everything here blocks.

use super::address::Address;
use super::context::Context;
use super::device::Port;
use super::events::Queues;
use super::queue_pair::{Peer, QueuePair};
use super::region::Window;
use super::sys::*;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A bind crosses no wire, and takes microseconds.
const BIND_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Binder {
    context: &'static Context,
    /// Taken only by drop.
    queue_pair: Option<QueuePair>,
    queues: Arc<Queues>,
}

impl Binder {
    pub(super) fn create(port: &Port, own: Address) -> io::Result<Binder> {
        let (context, queues) = (port.context, Arc::new(Queues::create(port.context, 1)?));
        let mut binder = Binder { context, queue_pair: None, queues };
        let queue_pair = binder.queue_pair.insert(QueuePair::create(context, Arc::clone(&binder.queues))?);
        // Only a connected one takes work. It gives its peer, which is itself, no right.
        queue_pair.initialise(port, 0)?;
        let itself = Peer { queue_pair: queue_pair.number(), first_packet: 0, gid: own.gid, lid: own.lid };
        queue_pair.connect(port, own, itself, 0)?;
        Ok(binder)
    }

    /// Returns the window's new key. After an error, drop the binder: the bind may still be in its queue.
    ///
    /// # Safety
    /// The memory must be the NIC's until the window is released.
    pub(super) unsafe fn bind(&mut self, window: &Window, bind_info: ibv_mw_bind_info) -> io::Result<u32> {
        let queue_pair = self.queue_pair.as_ref().expect("taken only by drop");
        // SAFETY: as the caller promises.
        unsafe { queue_pair.post_bind(window, bind_info) }?;
        let (deadline, mut done) = (Instant::now() + BIND_TIMEOUT, [ibv_wc::default()]);
        while self.queues.poll(&mut done)? == 0 {
            if Instant::now() > deadline {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::yield_now();
        }
        if done[0].status == IBV_WC_SUCCESS { Ok(window.key()) } else { Err(io::Error::other("the bind failed")) }
    }
}

impl Drop for Binder {
    fn drop(&mut self) {
        if !self.context.process.has_forked() {
            let _ = self.queue_pair.take().map(QueuePair::destroy);
        }
    }
}
