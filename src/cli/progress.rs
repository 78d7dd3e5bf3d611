//! The progress bar. It is drawn on standard error, and only if that is a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use objring::Snapshot;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const WITHOUT_TOTAL: &str = "{spinner} {binary_bytes}, {binary_bytes_per_sec}";
const WITH_TOTAL: &str = "{wide_bar} {binary_bytes} of {binary_total_bytes}, {binary_bytes_per_sec}, {eta} left";

#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    copied_by_server: Arc<AtomicU64>,
}

impl Progress {
    pub fn hidden() -> Progress {
        Progress { bar: ProgressBar::hidden().with_style(style(WITHOUT_TOTAL)), copied_by_server: Arc::default() }
    }

    pub fn show(&self) {
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
    }

    pub fn is_shown(&self) -> bool {
        !self.bar.is_hidden()
    }

    /// Adds to the total, which grows as a listing or a walk goes on.
    pub fn expect(&self, bytes: u64) {
        if self.bar.length().is_none() {
            self.bar.set_style(style(WITH_TOTAL));
            self.bar.set_length(0);
        }
        self.bar.inc_length(bytes);
    }

    /// Counts bytes that the client's own counters never see.
    pub fn add_server_side(&self, bytes: u64) {
        self.copied_by_server.fetch_add(bytes, Relaxed);
    }

    pub fn update(&self, now: &Snapshot) {
        self.bar.set_position(now.bytes_received + now.bytes_sent + self.copied_by_server.load(Relaxed));
    }

    /// Takes the bar away while `print` runs.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants")
}
