//! The public handles and their settings.

#[cfg(feature = "aws-config")]
mod aws;
mod batch;
mod buckets;
mod build;
mod builder;
mod completion_queue;
mod defaults;
mod destination;
mod directory_bucket;
mod environment;
mod fill;
mod get;
mod gpu;
mod list;
mod manage;
mod many;
mod multipart;
#[cfg(feature = "named-settings")]
mod named_settings;
mod nics;
mod open_object;
mod pager;
mod presign;
#[cfg(feature = "object_store")]
mod process_wide;
mod put;
mod rdma;
mod reader;
mod request_builder;
mod results;
mod tags;
mod transport_options;
mod uploads;
mod versions;
mod walk;
mod writer;

pub use batch::{Batch, BatchItem, Order};
pub use buckets::{CreateBucket, DeleteBucket, ListBuckets};
pub use builder::ClientBuilder;
pub use completion_queue::{Completion, CompletionQueue};
pub use destination::Destination;
pub use directory_bucket::{Append, Rename};
pub use get::{Get, Head};
pub use gpu::Registration;
pub use list::{GetUsage, List, Usage};
pub use manage::{CopyObject, Delete};
pub use many::Results;
pub use multipart::MultipartUpload;
pub use open_object::OpenObject;
pub use presign::Presign;
pub use put::{Put, Upload};
pub use rdma::{RdmaDialect, TransportChoice};
pub use reader::Reader;
pub use results::{FillError, Filled, Object, Ranges, Saved, Written};
pub use tags::{GetTags, SetTags};
pub use uploads::{AbortUpload, ListUploads};
pub use versions::{ListVersions, SetVersioning};
pub use writer::Writer;

use crate::engine::job::Snapshot;
use crate::engine::{Job, Tenant};
use crate::{Error, ErrorKind, Location, Result};
use objring_runtime::{DriverInfo, Handle, RingThread};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// An S3 client, with ring threads of its own. Clones share everything.
///
/// Its futures are `Send` and need no particular executor. Awaited on one of its own [rings](Client::rings), a call
/// runs there, with no thread hop. Dropping a future cancels its call, at any moment.
#[derive(Clone)]
pub struct Client {
    tenant: Arc<Tenant>,
}

impl Client {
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

    /// Waits until no call is running and all cleaning up is done, in all clients that share its threads.
    ///
    /// A dropped upload is aborted, and a dropped download's temporary file removed, in the background. Await this
    /// before the process exits, so that they get to finish. An unfinished reader, writer or multipart upload counts
    /// as a running call, so drop those first.
    pub async fn idle(&self) {
        self.tenant.engine.activity.idle().await;
    }

    /// Cancels every call of this client and its clones, and waits until uploads are aborted and files removed.
    ///
    /// Calls, readers and writers end in [`ErrorKind::Cancelled`], now and from now on. Clients that only share its
    /// threads go on. If cleaning up takes longer than `patience`, this fails with [`ErrorKind::TimedOut`], and that
    /// goes on for as long as the process does.
    pub async fn close(&self, patience: Duration) -> Result<()> {
        self.tenant.check_process()?;
        match self.tenant.close(patience).await {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::TimedOut, format!("cleaning up took over {patience:?}"))),
        }
    }

    pub(crate) fn call(&self, operation: &'static str, location: Location) -> Job {
        Job::new(&self.tenant, operation, location)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Client");
        fields.field("threads", &self.rings().len()).field("driver", &self.driver().driver()).finish_non_exhaustive()
    }
}
