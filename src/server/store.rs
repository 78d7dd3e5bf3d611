//! The buckets, their objects and their open uploads, under one lock and one limit.

use super::content::Content;
use super::fault::Fault;
use super::object::{Attributes, Object};
use super::quota::{Charge, Quota};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

const FIRST_BUCKET: &str = "test";
const BUCKETS_MAX: usize = 1000;
/// What an object, a part or an upload takes in records, map nodes and the allocator's headers, rounded up.
const RECORD_BYTES: usize = 640;

pub struct Store {
    buckets: Mutex<BTreeMap<String, Bucket>>,
    quota: Arc<Quota>,
}

pub struct Bucket {
    pub created: SystemTime,
    pub objects: BTreeMap<String, Arc<Object>>,
    /// By key, then by id.
    pub uploads: BTreeMap<(String, String), Upload>,
}

pub struct Upload {
    pub started: SystemTime,
    pub attributes: Attributes,
    pub parts: BTreeMap<u64, (Content, Charge)>,
    pub _bookkeeping: Charge,
}

impl Store {
    pub fn new(limit: u64) -> Store {
        Store { buckets: Mutex::new([(FIRST_BUCKET.to_owned(), Bucket::new())].into()), quota: Quota::new(limit) }
    }

    pub fn used_bytes(&self) -> u64 {
        self.quota.used()
    }

    pub fn open_uploads(&self) -> usize {
        self.lock().values().map(|bucket| bucket.uploads.len()).sum()
    }

    pub fn reserve(&self, bytes: u64) -> Result<Charge, Fault> {
        self.quota.reserve(bytes).ok_or_else(|| {
            let (used, limit) = (self.quota.used(), self.quota.limit());
            Fault::no_storage(format!(
                "The server holds {used} bytes, and {bytes} more would pass its limit of {limit}"
            ))
        })
    }

    /// Reserves for one object, part or upload whose key, headers and index take `bytes`.
    pub fn reserve_record(&self, bytes: usize) -> Result<Charge, Fault> {
        self.reserve((RECORD_BYTES + bytes) as u64)
    }

    pub fn new_object(&self, key: &str, content: Content, attributes: Attributes) -> Result<Object, Fault> {
        let _bookkeeping = self.reserve_record(key.len() + attributes.lines.len() + content.index_bytes())?;
        Ok(Object { etag: content.etag(), content, modified: SystemTime::now(), attributes, _bookkeeping })
    }

    pub fn create_bucket(&self, name: &str) -> Result<(), Fault> {
        let mut buckets = self.lock();
        if buckets.contains_key(name) {
            return Err(Fault::new(409, "BucketAlreadyOwnedByYou", "The bucket exists already"));
        }
        if buckets.len() >= BUCKETS_MAX {
            return Err(Fault::new(400, "TooManyBuckets", format!("The limit is {BUCKETS_MAX} buckets")));
        }
        buckets.insert(name.to_owned(), Bucket::new());
        Ok(())
    }

    /// Each bucket's name, and when it was created.
    pub fn buckets(&self) -> Vec<(String, SystemTime)> {
        self.lock().iter().map(|(name, bucket)| (name.clone(), bucket.created)).collect()
    }

    /// Runs `action` under the lock, which every ring needs: it must not read an object's bytes.
    pub fn with<T>(&self, bucket: &str, action: impl FnOnce(&mut Bucket) -> Result<T, Fault>) -> Result<T, Fault> {
        action(self.lock().get_mut(bucket).ok_or(Fault::new(404, "NoSuchBucket", "The bucket does not exist"))?)
    }

    pub fn object(&self, bucket: &str, key: &str) -> Result<Arc<Object>, Fault> {
        self.with(bucket, |bucket| bucket.objects.get(key).cloned().ok_or_else(Fault::no_such_key))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Bucket>> {
        self.buckets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Bucket {
    fn new() -> Bucket {
        Bucket { created: SystemTime::now(), objects: BTreeMap::new(), uploads: BTreeMap::new() }
    }
}
