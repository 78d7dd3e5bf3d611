//! The store itself: a client, a bucket and a policy.

use super::error;
use super::policy::Policy;
use crate::{Client, Location};
use object_store::Result;
use object_store::path::Path;
use std::fmt;
use std::sync::Arc;

/// One bucket as an [`ObjectStore`](object_store::ObjectStore). Clones share everything.
///
/// Wherever an error has a `source`, a call's [`Error`](crate::Error) can be had from it with `downcast_ref`.
#[derive(Clone)]
pub struct AmazonS3 {
    pub(super) client: Client,
    pub(super) bucket: Location,
    pub(super) policy: Arc<Policy>,
}

impl AmazonS3 {
    /// A store on a client that you have, with the default of every option. `bucket` is a name, not a URL.
    pub fn new(client: Client, bucket: &str) -> Result<AmazonS3> {
        let bucket = Location::new(bucket, "").map_err(error::generic)?;
        Ok(AmazonS3 { client, bucket, policy: Arc::default() })
    }

    /// The client, for its [counters](Client::snapshot), for [`Client::idle`], and for calls that the trait lacks.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn at(&self, path: &Path) -> crate::Result<Location> {
        self.bucket.with_key(path.as_ref())?.into_object()
    }
}

impl fmt::Display for AmazonS3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "objring({})", self.bucket.bucket())
    }
}

impl fmt::Debug for AmazonS3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AmazonS3").field("bucket", &self.bucket.bucket()).finish_non_exhaustive()
    }
}
