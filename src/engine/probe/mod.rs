//! Learns what a server can do. Some things show in ordinary replies. The rest take a probe, on a scratch object and
//! never on the caller's key.

mod checksums;
mod conditions;
mod keys;
mod scratch;

pub(super) use checksums::{may_be_about_checksums, md5_of, probe_crc, send_with_digest, verifies_crc};
pub(super) use conditions::{check_conditions, honours_conditions, require_conditions};
pub(super) use keys::{check_read, check_write, is_safe_to_delete};
pub(super) use scratch::for_reads;

use super::Call;
use crate::endpoint::capabilities::BucketCapabilities;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

impl Call {
    pub(super) fn capabilities(&self) -> Arc<BucketCapabilities> {
        self.tenant.capabilities.of(self.location.bucket())
    }

    pub(super) fn is_on_aws(&self) -> bool {
        self.tenant.capabilities.is_aws
    }

    fn may_probe(&self) -> bool {
        !self.is_on_aws() && self.tenant.tuning.probe_server
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
