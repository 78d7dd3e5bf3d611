//! The buckets, under one lock and one limit.

use super::bucket::{Bucket, Found};
use super::content::Content;
use super::fault::Fault;
use super::object::{Attributes, Object};
use super::quota::{Charge, Quota};
use super::tags::{Tag, Tags};
use super::version_id::VersionId;
use crate::location::is_directory_bucket;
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
        Ok(Object::new(content, attributes, _bookkeeping))
    }

    /// `None` stands for no tags, which cost nothing.
    pub fn new_tags(&self, list: Vec<Tag>) -> Result<Option<Arc<Tags>>, Fault> {
        let tags = (!list.is_empty()).then(|| Tags::new(list, |bytes| self.reserve(bytes)));
        Ok(tags.transpose()?.map(Arc::new))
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

    /// As on S3, open uploads go with an ordinary bucket, and keep a directory bucket from going.
    pub fn delete_bucket(&self, name: &str) -> Result<Option<Bucket>, Fault> {
        let mut buckets = self.lock();
        let bucket = buckets.get(name).ok_or_else(no_such_bucket)?;
        if !bucket.keys.is_empty() || (is_directory_bucket(name) && !bucket.uploads.is_empty()) {
            return Err(Fault::new(409, "BucketNotEmpty", "The bucket you tried to delete is not empty"));
        }
        Ok(buckets.remove(name))
    }

    /// Each bucket's name, and when it was created.
    pub fn buckets(&self) -> Vec<(String, SystemTime)> {
        self.lock().iter().map(|(name, bucket)| (name.clone(), bucket.created)).collect()
    }

    /// Runs `action` under the lock, which every ring needs: it must not read an object's bytes.
    pub fn with<T>(&self, bucket: &str, action: impl FnOnce(&mut Bucket) -> Result<T, Fault>) -> Result<T, Fault> {
        action(self.lock().get_mut(bucket).ok_or_else(no_such_bucket)?)
    }

    pub fn find(&self, bucket: &str, key: &str, id: Option<VersionId>) -> Result<Found, Fault> {
        self.with(bucket, |bucket| bucket.find(key, id))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Bucket>> {
        self.buckets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn no_such_bucket() -> Fault {
    Fault::new(404, "NoSuchBucket", "The bucket does not exist")
}
