//! A caller's hold on calls that are under way: their progress, and a cancel that can be awaited.

use super::activity::{Active, Activity};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use tokio::sync::Notify;

/// Watches and cancels the calls that are given it, from any task or thread. Clones are the same control.
///
#[doc = example_with_client!()]
/// let control = objring::Control::new();
/// client.get("s3://test/greeting").control(&control).await?;
/// assert_eq!((control.progress().bytes, control.progress().total), (12, Some(12)));
///
/// control.cancel().await;
/// let late = client.get("s3://test/greeting").control(&control).await.unwrap_err();
/// assert_eq!(late.kind(), objring::ErrorKind::Cancelled);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Control(Arc<State>);

struct State {
    cancelled: AtomicBool,
    on_cancel: Notify,
    activity: Arc<Activity>,
    bytes: AtomicU64,
    total: AtomicU64,
    has_total: AtomicBool,
}

/// How far a [`Control`]'s calls have got, added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The object bytes that have moved, counted as each chunk or part ends. It falls if some must move again.
    pub bytes: u64,
    /// The bytes to move, of the calls that know. `None` until one does.
    pub total: Option<u64>,
}

impl Control {
    /// A control that has no call yet.
    pub fn new() -> Control {
        Control(Arc::new(State {
            cancelled: AtomicBool::new(false),
            on_cancel: Notify::new(),
            activity: Activity::new(None),
            bytes: AtomicU64::new(0),
            total: AtomicU64::new(0),
            has_total: AtomicBool::new(false),
        }))
    }

    /// The progress at this moment.
    pub fn progress(&self) -> Progress {
        let total = self.0.has_total.load(SeqCst).then(|| self.0.total.load(SeqCst));
        Progress { bytes: self.0.bytes.load(SeqCst), total }
    }

    /// Cancels its calls at once, and any that it is given later: they end in [`Cancelled`](crate::ErrorKind::Cancelled).
    ///
    /// The future ends when no kernel, NIC or GPU can touch the memory that those calls were given, even if their own
    /// futures were dropped. Only memory that a stuck device keeps is not waited for. Uploads are aborted in the
    /// background. A write that was complete on the wire may still be applied.
    pub fn cancel(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.cancelled.store(true, SeqCst);
        self.0.on_cancel.notify_waiters();
        let activity = Arc::clone(&self.0.activity);
        async move { activity.idle().await }
    }

    pub(crate) async fn cancelled(&self) {
        let notified = self.0.on_cancel.notified();
        if !self.0.cancelled.load(SeqCst) {
            notified.await;
        }
    }

    /// Keeps a cancel from ending.
    pub(crate) fn active(&self) -> Active {
        self.0.activity.begin()
    }

    /// A fall is given in two's complement.
    pub(super) fn add_bytes(&self, bytes: u64) {
        self.0.bytes.fetch_add(bytes, SeqCst);
    }

    pub(super) fn add_total(&self, bytes: u64) {
        self.0.total.fetch_add(bytes, SeqCst);
        self.0.has_total.store(true, SeqCst);
    }
}

impl Default for Control {
    fn default() -> Control {
        Control::new()
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("progress", &self.progress()).finish_non_exhaustive()
    }
}
