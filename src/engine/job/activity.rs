//! Counts the work that is under way, so that its end can be awaited.

use objring_runtime::{Process, contain_panic};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::sync::Notify;

pub(crate) struct Activity {
    count: AtomicUsize,
    ended: Notify,
    /// What counts here counts there too.
    whole: Option<Arc<Activity>>,
    process: Process,
}

pub(crate) struct Active(Arc<Activity>);

impl Activity {
    pub(super) fn new(whole: Option<Arc<Activity>>) -> Arc<Activity> {
        Arc::new(Activity { count: AtomicUsize::new(0), ended: Notify::new(), whole, process: Process::current() })
    }

    pub(super) fn begin(self: &Arc<Activity>) -> Active {
        self.and_the_whole().for_each(|activity| _ = activity.count.fetch_add(1, SeqCst));
        Active(Arc::clone(self))
    }

    pub(super) fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    /// In a forked child, nothing is under way.
    pub(crate) async fn idle(&self) {
        while !self.process.has_forked() {
            let ended = self.ended.notified();
            if self.count() == 0 {
                return;
            }
            ended.await;
        }
    }

    /// The whole comes first, so that whoever sees a part end finds the whole up to date.
    fn and_the_whole(&self) -> impl Iterator<Item = &Activity> {
        self.whole.as_deref().into_iter().chain([self])
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        for activity in self.0.and_the_whole() {
            if activity.count.fetch_sub(1, SeqCst) == 1 && !activity.process.has_forked() {
                // This is the task of some other call, which a waiter's panic must not fail.
                contain_panic(|| activity.ended.notify_waiters());
            }
        }
    }
}
