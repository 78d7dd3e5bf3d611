//! A limit that is taken from before something is allocated, and given back when that is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Quota {
    limit: u64,
    used: AtomicU64,
}

/// A share of a quota.
pub struct Charge {
    quota: Arc<Quota>,
    amount: u64,
}

impl Quota {
    pub fn new(limit: u64) -> Arc<Quota> {
        Arc::new(Quota { limit, used: AtomicU64::new(0) })
    }

    pub fn reserve(self: &Arc<Quota>, amount: u64) -> Option<Charge> {
        let within_limit = |used: u64| used.checked_add(amount).filter(|&total| total <= self.limit);
        self.used.try_update(Ordering::Relaxed, Ordering::Relaxed, within_limit).ok()?;
        Some(Charge { quota: Arc::clone(self), amount })
    }

    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.used.fetch_sub(self.amount, Ordering::Relaxed);
    }
}
