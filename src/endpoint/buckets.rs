//! What is known of each bucket: its region, and from that its address and route.

use super::FirstRegion;
use super::network::Network;
use super::route::Route;
use super::signing::KeyCache;
use crate::Result;
use crate::protocol::s3::address::{Address, Endpoint};
use crate::protocol::s3::placement::{Placement, Rules};
use crate::protocol::s3::{Request, express};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock};

const BUCKETS_MAX: usize = 1024;

pub(crate) struct Buckets {
    pub(crate) endpoint: Endpoint,
    /// Which of the client's endpoints that is.
    index: usize,
    rules: Rules,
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
    pub(crate) fn new(endpoint: Endpoint, index: usize, rules: Rules, default_region: FirstRegion) -> Buckets {
        Buckets { endpoint, index, rules, default_region, known: RwLock::default() }
    }

    pub(crate) fn target(&self, request: &Request, network: &Network) -> Result<Arc<Target>> {
        let bucket = request.location.bucket();
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner).get(bucket).cloned();
        let target = known.map_or_else(|| self.place(bucket, self.default_region.name(), network), Ok)?;
        match express::is_for_control_plane(request) {
            true => self.reach(self.rules.place_control_plane(&self.endpoint, bucket, &target.region)?, network),
            false => Ok(target),
        }
    }

    /// Records that `bucket` is in `region`, unless it is an ARN, which names its own.
    pub(crate) fn place(&self, bucket: &str, region: &str, network: &Network) -> Result<Arc<Target>> {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(target) = known.get(bucket).filter(|target| target.region == region) {
            return Ok(Arc::clone(target));
        }
        let target = self.reach(self.rules.place(&self.endpoint, bucket, region)?, network)?;
        if known.len() == BUCKETS_MAX {
            known.pop_first();
        }
        known.insert(bucket.to_owned(), Arc::clone(&target));
        Ok(target)
    }

    fn reach(&self, Placement { address, region, scheme }: Placement, network: &Network) -> Result<Arc<Target>> {
        let (route, key, confirmed) = (network.route(&address.origin)?, KeyCache::new(scheme), AtomicBool::new(false));
        Ok(Arc::new(Target { endpoint: self.index, region, address, route, key, confirmed }))
    }
}
