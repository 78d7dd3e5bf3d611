//! The public handles and their settings.

#[cfg(feature = "aws-config")]
mod aws;
mod builder;
mod defaults;
mod destination;
mod environment;
mod get;
mod gpu;
mod list;
mod manage;
mod many;
mod multipart;
mod nics;
mod presign;
mod put;
mod rdma;
mod reader;
mod request_builder;
mod results;
mod writer;

pub use builder::ClientBuilder;
pub use destination::Destination;
pub use get::{Get, Head};
pub use gpu::Registration;
pub use list::List;
pub use manage::{CopyObject, CreateBucket, Delete};
pub use many::Results;
pub use multipart::MultipartUpload;
pub use presign::Presign;
pub use put::{Put, Upload};
pub use rdma::{RdmaDialect, TransportChoice};
pub use reader::Reader;
pub use results::{FillError, Filled, Object, Ranges, Saved, Written};
pub use writer::Writer;

use crate::engine::{Job, Snapshot, Tenant};
use crate::{Location, Result};
use objring_runtime::{DriverInfo, Handle, RingThread};
use std::fmt;
use std::sync::Arc;

/// An S3 client, with ring threads of its own. Clones share everything.
///
/// Its futures are `Send` and need no particular executor. Awaited on one of its own [rings](Client::rings), a call
/// runs there, with no thread hop. Dropping a future cancels its call, at any moment.
#[derive(Clone)]
pub struct Client {
    tenant: Arc<Tenant>,
}

impl Client {
    /// A client set up as the AWS CLI would be: from the `AWS_` variables, the config files and the proxy variables.
    pub fn from_env() -> Result<Client> {
        ClientBuilder::from_env().build()
    }

    /// Starts a client that takes no setting from the environment.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// The ring threads, to run your own tasks on.
    pub fn rings(&self) -> impl ExactSizeIterator<Item = &Handle> {
        self.tenant.engine.rings.iter().map(RingThread::handle)
    }

    /// The driver in use, and the reason if it is a fallback.
    pub fn driver(&self) -> &DriverInfo {
        self.tenant.engine.rings[0].handle().driver()
    }

    /// The size above which a download is split.
    pub fn part_size(&self) -> u64 {
        self.tenant.tuning.part_size
    }

    /// The counters and gauges at this moment.
    pub fn snapshot(&self) -> Snapshot {
        self.tenant.snapshot()
    }

    /// Waits until no call is running and all cleaning up is done.
    ///
    /// A dropped upload is aborted, and a dropped download's temporary file removed, in the background. Await this
    /// before the process exits, so that they get to finish. An unfinished reader, writer or multipart upload counts
    /// as a running call, so drop those first.
    pub async fn idle(&self) {
        if self.tenant.check_process().is_ok() {
            self.tenant.engine.activity.idle().await;
        }
    }

    pub(crate) fn call(&self, operation: &'static str, location: Location) -> Job {
        Job { tenant: Arc::clone(&self.tenant), operation, location, timeout: None }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Client");
        fields.field("threads", &self.rings().len()).field("driver", &self.driver().driver()).finish_non_exhaustive()
    }
}
