//! A shared allowance of retries, so that an outage is not met with many times the usual load.

use std::sync::atomic::{AtomicU64, Ordering};

/// A retry costs as much as this many plain successes earn.
const RETRY_COST: u64 = 10;
const RETRIES_MIN: u64 = 200;

pub(crate) struct RetryBudget {
    tokens: AtomicU64,
    capacity: u64,
}

impl RetryBudget {
    /// Lets every request under way fail a few times together, as they do when a server restarts.
    pub(crate) fn new(concurrency: usize) -> RetryBudget {
        let capacity = RETRIES_MIN.max(8 * concurrency as u64) * RETRY_COST;
        RetryBudget { tokens: AtomicU64::new(capacity), capacity }
    }

    pub(crate) fn try_spend(&self) -> bool {
        self.tokens.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |tokens| tokens.checked_sub(RETRY_COST)).is_ok()
    }

    /// A request succeeded, which also shows that its `retries` were worth making.
    pub(crate) fn succeeded(&self, retries: u32) {
        self.earn(1 + u64::from(retries) * RETRY_COST);
    }

    /// Time alone brings back a few retries, so that an empty budget does not stay empty.
    pub(crate) fn trickle(&self) {
        self.earn(10 * RETRY_COST);
    }

    pub(crate) fn retries_left(&self) -> u64 {
        self.tokens.load(Ordering::Relaxed) / RETRY_COST
    }

    fn earn(&self, earned: u64) {
        let add = |tokens: u64| (tokens < self.capacity).then(|| self.capacity.min(tokens + earned));
        let _ = self.tokens.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }
}
