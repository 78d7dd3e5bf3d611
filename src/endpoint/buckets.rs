//! What is known of each bucket: its region, and from that its address and route.

use super::FirstRegion;
use super::network::Network;
use super::route::Route;
use super::signing::KeyCache;
use crate::Result;
use crate::protocol::s3::address::{Address, Addressing, Endpoint};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock};

const BUCKETS_MAX: usize = 1024;

pub(crate) struct Buckets {
    pub(crate) endpoint: Endpoint,
    /// Which of the client's endpoints that is.
    index: usize,
    addressing: Addressing,
    pub(crate) default_region: FirstRegion,
    known: RwLock<BTreeMap<String, Arc<Target>>>,
}

pub(crate) struct Target {
    pub(crate) endpoint: usize,
    pub(crate) region: String,
    pub(crate) address: Address,
    pub(crate) route: Arc<Route>,
    pub(crate) key: KeyCache,
    /// Whether the server was asked for the region, and named no other.
    pub(crate) confirmed: AtomicBool,
}

impl Buckets {
    pub(crate) fn new(
        endpoint: Endpoint,
        index: usize,
        addressing: Addressing,
        default_region: FirstRegion,
    ) -> Buckets {
        Buckets { endpoint, index, addressing, default_region, known: RwLock::default() }
    }

    pub(crate) fn target(&self, bucket: &str, network: &Network) -> Result<Arc<Target>> {
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner).get(bucket).cloned();
        known.map_or_else(|| self.place(bucket, self.default_region.name(), network), Ok)
    }

    /// Records that `bucket` is in `region`.
    pub(crate) fn place(&self, bucket: &str, region: &str, network: &Network) -> Result<Arc<Target>> {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(target) = known.get(bucket).filter(|target| target.region == region) {
            return Ok(Arc::clone(target));
        }
        let address = self.endpoint.address(bucket, region, self.addressing);
        let route = network.route(&address.origin)?;
        if known.len() == BUCKETS_MAX {
            known.pop_first();
        }
        let (region, key, confirmed) = (region.to_owned(), KeyCache::default(), AtomicBool::new(false));
        let target = Arc::new(Target { endpoint: self.index, region, address, route, key, confirmed });
        known.insert(bucket.to_owned(), Arc::clone(&target));
        Ok(target)
    }
}
