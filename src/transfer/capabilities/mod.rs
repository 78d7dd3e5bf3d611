//! What the server has shown that it can do. Until a thing is known, the way that is safe on every server is taken.
//!
//! Some things show in ordinary replies. The rest take a probe, on a scratch object and never on the caller's key.

mod checksums;
mod conditions;
mod keys;
mod probe;

pub(super) use checksums::{may_be_about_checksums, md5_of, probe_crc, send_with_digest, verifies_crc};
pub(super) use conditions::{Write, check_conditions, honours_conditions, require_conditions};
pub(super) use keys::{check_read, check_write, is_safe_to_delete};
pub(super) use probe::for_reads;

use super::Call;
use crate::s3::key::Oddities;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Instant;

const BUCKETS_MAX: usize = 1024;

pub(crate) struct Capabilities {
    /// AWS does as it documents, and is never probed.
    is_aws: bool,
    /// Whether a read may ask for the object's checksum.
    pub(super) checksum_mode: Fact,
    /// Whether a read has worked only without that. Once may be chance.
    checksum_mode_suspected: AtomicBool,
    /// One gateway may front buckets on several kinds of server.
    buckets: RwLock<BTreeMap<String, Arc<BucketCapabilities>>>,
}

#[derive(Default)]
pub(super) struct BucketCapabilities {
    /// Whether a PUT may carry a CRC64NVME, and whether the requests of a multipart upload may.
    pub(super) put_checksums: Fact,
    pub(super) multipart_checksums: Fact,
    pub(super) bulk_delete: Fact,
    /// Whether a listing starts after the key that it is told to.
    pub(super) start_after: Fact,
    /// Whether an upload in parts gets the tags that it was opened with.
    pub(super) multipart_tags: Fact,
    /// Whether a reply has repeated a CRC. That is no proof that it was compared, but makes a probe worth its while.
    pub(super) repeats_crc: Fact,
    verifies_crc: Fact,
    /// Held while that probe runs.
    crc_probed_at: tokio::sync::Mutex<Option<Instant>>,
    pub(super) rdma: super::rdma::Knowledge,
    conditions: probe::Findings<(Write, conditions::Condition), conditions::Support>,
    /// Whether such keys are stored as named: those of empty objects, and of others.
    keys: probe::Findings<(Oddities, bool), keys::Keeping>,
    /// Kinds of key that reads have been seen to tell from their clean forms.
    distinct_in_reads: Mutex<HashSet<Oddities>>,
}

/// Yes, no, or not yet known.
#[derive(Default)]
pub(super) struct Fact(AtomicU8);

impl Fact {
    const UNKNOWN: u8 = 0;

    pub(super) fn get(&self) -> Option<bool> {
        let state = self.0.load(Relaxed);
        (state != Fact::UNKNOWN).then_some(state == Fact::state(true))
    }

    /// The first answer stands.
    pub(super) fn learn(&self, holds: bool) {
        if self.get().is_none() {
            let _ = self.0.compare_exchange(Fact::UNKNOWN, Fact::state(holds), Relaxed, Relaxed);
        }
    }

    fn refute(&self) {
        self.0.store(Fact::state(false), Relaxed);
    }

    fn state(holds: bool) -> u8 {
        1 + u8::from(holds)
    }
}

impl Capabilities {
    pub(super) fn new(is_aws: bool) -> Capabilities {
        let capabilities = Capabilities {
            is_aws,
            checksum_mode: Fact::default(),
            checksum_mode_suspected: AtomicBool::new(false),
            buckets: RwLock::default(),
        };
        if is_aws {
            capabilities.checksum_mode.learn(true);
        }
        capabilities
    }

    /// A read has succeeded: with its request for a checksum, or after that was `refused`.
    pub(super) fn note_checksum_mode(&self, refused: bool) {
        if !refused || self.checksum_mode_suspected.swap(true, Relaxed) {
            self.checksum_mode.learn(!refused);
        }
    }

    fn of(&self, bucket: &str) -> Arc<BucketCapabilities> {
        if let Some(known) = self.buckets.read().unwrap_or_else(PoisonError::into_inner).get(bucket) {
            return Arc::clone(known);
        }
        let mut buckets = self.buckets.write().unwrap_or_else(PoisonError::into_inner);
        if buckets.len() == BUCKETS_MAX {
            buckets.pop_first();
        }
        let known = buckets.entry(bucket.to_owned()).or_default();
        if self.is_aws {
            let facts = [&known.put_checksums, &known.multipart_checksums, &known.start_after, &known.multipart_tags];
            facts.into_iter().for_each(|fact| fact.learn(true));
        }
        Arc::clone(known)
    }
}

impl Call {
    pub(super) fn capabilities(&self) -> Arc<BucketCapabilities> {
        self.core.capabilities.of(self.location.bucket())
    }

    pub(super) fn is_on_aws(&self) -> bool {
        self.core.capabilities.is_aws
    }

    fn may_probe(&self) -> bool {
        !self.is_on_aws() && self.core.tuning.probe_server
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
