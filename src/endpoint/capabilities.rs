//! What a server has shown that it can do. Until a thing is known, the way that is safe on every server is taken.

use super::rdma::RdmaCapabilities;
use crate::Result;
use crate::protocol::s3::key::Oddities;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::Instant;
use tokio::sync::watch;

const BUCKETS_MAX: usize = 1024;

pub(crate) struct Capabilities {
    /// AWS does as it documents, and is never probed.
    pub(crate) is_aws: bool,
    /// Whether a read may ask for the object's checksum.
    pub(crate) checksum_mode: Fact,
    /// Whether a read has worked only without that. Once may be chance.
    checksum_mode_suspected: AtomicBool,
    /// One gateway may front buckets on several kinds of server.
    buckets: RwLock<BTreeMap<String, Arc<BucketCapabilities>>>,
}

#[derive(Default)]
pub(crate) struct BucketCapabilities {
    /// Whether a PUT may carry a CRC64NVME, and whether the requests of a multipart upload may.
    pub(crate) put_checksums: Fact,
    pub(crate) multipart_checksums: Fact,
    pub(crate) bulk_delete: Fact,
    /// Whether a listing starts after the key that it is told to.
    pub(crate) start_after: Fact,
    /// Whether an upload in parts gets the tags that it was opened with.
    pub(crate) multipart_tags: Fact,
    /// Whether a reply has repeated a CRC. That is no proof that it was compared, but makes a probe worth its while.
    pub(crate) repeats_crc: Fact,
    pub(crate) verifies_crc: Fact,
    /// Held while that probe runs.
    pub(crate) crc_probed_at: tokio::sync::Mutex<Option<Instant>>,
    pub(crate) first_large_upload: OnceLock<Instant>,
    pub(crate) rdma: RdmaCapabilities,
    pub(crate) conditions: Findings<(Write, Condition), Support>,
    /// Whether such keys are stored as named: those of empty objects, and of others.
    pub(crate) keys: Findings<(Oddities, bool), Keeping>,
    /// Kinds of key that reads have been seen to tell from their clean forms.
    pub(crate) distinct_in_reads: Mutex<HashSet<Oddities>>,
}

/// Yes, no, or not yet known.
#[derive(Default)]
pub(crate) struct Fact(AtomicU8);

impl Fact {
    const UNKNOWN: u8 = 0;

    pub(crate) fn get(&self) -> Option<bool> {
        let state = self.0.load(Relaxed);
        (state != Fact::UNKNOWN).then_some(state == Fact::state(true))
    }

    /// The first answer stands.
    pub(crate) fn learn(&self, holds: bool) {
        if self.get().is_none() {
            let _ = self.0.compare_exchange(Fact::UNKNOWN, Fact::state(holds), Relaxed, Relaxed);
        }
    }

    pub(crate) fn refute(&self) {
        self.0.store(Fact::state(false), Relaxed);
    }

    fn state(holds: bool) -> u8 {
        1 + u8::from(holds)
    }
}

impl Capabilities {
    pub(crate) fn new(is_aws: bool) -> Capabilities {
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
    pub(crate) fn note_checksum_mode(&self, refused: bool) {
        if !refused || self.checksum_mode_suspected.swap(true, Relaxed) {
            self.checksum_mode.learn(!refused);
        }
    }

    pub(crate) fn of(&self, bucket: &str) -> Arc<BucketCapabilities> {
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

/// The request that carries the condition. A server may honour it on one and not on another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Write {
    Put,
    Completion,
    Copy,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Condition {
    Matches,
    IsAbsent,
    DoesNotMatch,
    IsUnmodified,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Support {
    Ignored,
    Honoured {
        /// Ceph finds that no ETag in quotes matches.
        bare_etags: bool,
        /// MinIO checks a condition only if there is an object.
        on_a_missing_key: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Keeping {
    Kept,
    Renamed,
    /// This is an answer too, since asking again would only leave another scratch object.
    Unreadable,
}

pub(crate) type Finding<A> = watch::Sender<Option<Result<A>>>;

/// The answer to each question that has been asked. A probe that failed is made again by the next who asks.
pub(crate) struct Findings<Q, A>(pub(crate) Mutex<HashMap<Q, Finding<A>>>);

impl<Q, A> Default for Findings<Q, A> {
    fn default() -> Self {
        Findings(Mutex::default())
    }
}
