//! When a connection sends without a copy. That costs more than a plain send where the kernel copies after all, as on
//! loopback or a NIC that cannot gather, so each connection tries a little first and asks what became of it.

use super::counts::SocketCounts;
use bytes::Bytes;
use futures_util::FutureExt;
use objring_runtime::{Handle, Notification, TcpStream, timeout};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Below this, pinning pages and a second completion cost more than the copy.
const ZERO_COPY_MIN_BYTES: usize = 32 << 10;
const TRIAL_BYTES: usize = 64 << 10;
/// All that a send asks for counts as locked memory, of which a user has 8 MiB by default.
const SEND_MAX_BYTES: usize = 1 << 20;
/// A server that has answered has acknowledged everything, unless it did so without reading.
const NOTIFICATION_PATIENCE: Duration = Duration::from_millis(250);

/// What a connection has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ZeroCopy {
    #[default]
    Untried,
    OnTrial,
    Works,
    Off,
}

/// The zero-copy sends of one request.
pub(super) struct ZeroCopySends<'a> {
    state: &'a Cell<ZeroCopy>,
    counts: &'a SocketCounts,
    /// Each with its length. The socket's buffer bounds them.
    unacknowledged: VecDeque<(usize, Notification)>,
}

impl<'a> ZeroCopySends<'a> {
    pub(super) fn new(state: &'a Cell<ZeroCopy>, counts: &'a SocketCounts) -> ZeroCopySends<'a> {
        ZeroCopySends { state, counts, unacknowledged: VecDeque::new() }
    }

    pub(super) fn suits(&self, chunks: &VecDeque<Bytes>) -> bool {
        self.state.get() != ZeroCopy::Off && chunks.iter().any(|chunk| chunk.len() >= ZERO_COPY_MIN_BYTES)
    }

    pub(super) fn are_done(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    /// Sends a leading part of `chunks`, and gives its length. `None` leaves them to a plain send.
    pub(super) async fn send(&mut self, socket: &TcpStream, chunks: &mut VecDeque<Bytes>) -> Option<usize> {
        while self.take_notification().now_or_never() == Some(true) {}
        let (state, len_max) = match self.state.get() {
            ZeroCopy::Untried if Handle::current()?.driver().has_zero_copy() => (ZeroCopy::OnTrial, TRIAL_BYTES),
            ZeroCopy::Works => (ZeroCopy::Works, SEND_MAX_BYTES),
            ZeroCopy::OnTrial => return None,
            ZeroCopy::Untried | ZeroCopy::Off => {
                self.state.set(ZeroCopy::Off);
                return None;
            }
        };
        self.state.set(state);
        // If the fault is the connection's, the plain send will meet it too.
        let sent = socket.send_zero_copy(chunks, len_max).await.inspect_err(|cause| self.fall_back(cause)).ok()?;
        Some(self.unacknowledged.push_back_mut(sent).0)
    }

    /// Waits for the kernel to let go, so that a call which has ended holds none of its caller's bytes.
    pub(super) async fn finish(&mut self) {
        if timeout(NOTIFICATION_PATIENCE, async { while self.take_notification().await {} }).await.is_err() {
            self.fall_back(&"the server answered before it had the bytes");
        }
    }

    /// Returns false if none is due.
    async fn take_notification(&mut self) -> bool {
        let Some((len, notification)) = self.unacknowledged.front_mut() else { return false };
        let (len, was_copied) = (*len, notification.await);
        self.unacknowledged.pop_front();
        self.notified(len, was_copied);
        true
    }

    fn notified(&self, len: usize, was_copied: bool) {
        if was_copied {
            return self.fall_back(&"the kernel copied the bytes");
        }
        self.counts.zero_copy_bytes.fetch_add(len as u64, Relaxed);
        self.state.update(|state| if state == ZeroCopy::OnTrial { ZeroCopy::Works } else { state });
    }

    fn fall_back(&self, cause: &dyn std::fmt::Display) {
        if self.state.replace(ZeroCopy::Off) != ZeroCopy::Off {
            tracing::debug!(%cause, "a connection goes back to plain sends");
            self.counts.zero_copy_fallbacks.fetch_add(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Loopback always copies, so no test with a socket gets past the trial.
    #[test]
    fn a_trial_that_was_not_copied_turns_it_on_until_a_send_is() {
        let (state, counts) = (Cell::new(ZeroCopy::OnTrial), SocketCounts::default());
        let sends = ZeroCopySends::new(&state, &counts);
        let states = [false, false, true, false, true].map(|was_copied| {
            sends.notified(100, was_copied);
            state.get()
        });
        assert_eq!(states, [ZeroCopy::Works, ZeroCopy::Works, ZeroCopy::Off, ZeroCopy::Off, ZeroCopy::Off]);
        assert_eq!([counts.zero_copy_bytes.into_inner(), counts.zero_copy_fallbacks.into_inner()], [300, 1]);
    }
}
