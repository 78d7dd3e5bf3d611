//! What all transfers share: the device, the open sessions, and the limits on their number and their time.

use super::faults::transfer_failed;
use super::sessions::Sessions;
use crate::server::fault::Fault;
use crate::server::quota::{Charge, Quota};
use objring_runtime::rdma::Device;
use objring_runtime::timeout;
use std::io;
use std::sync::Arc;
use std::time::Duration;

const TRANSFERS_MAX: u64 = 256;

pub struct Transfers {
    pub device: Device,
    places: Arc<Quota>,
    pub sessions: Sessions,
    /// The longest wait for READY, and then for the bytes.
    pub patience: Duration,
}

impl Transfers {
    pub fn new(device: Device, patience: Duration) -> Transfers {
        Transfers { device, places: Quota::new(TRANSFERS_MAX), sessions: Sessions::default(), patience }
    }

    pub fn take_place(&self) -> Result<Charge, Fault> {
        let full = || Fault::new(503, "SlowDown", format!("The limit is {TRANSFERS_MAX} RDMA transfers at once"));
        self.places.reserve(1).ok_or_else(full)
    }

    /// Waits for work that depends on the client's NIC.
    pub async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, Fault> {
        let late = |_| Fault::new(408, "RequestTimeout", "The RDMA transfer did not finish in time");
        timeout(self.patience, work).await.map_err(late)?.map_err(transfer_failed)
    }
}
