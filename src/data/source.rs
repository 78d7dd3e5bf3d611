//! The one thing that an upload knows of where its bytes come from.

use crate::protocol::s3::payload::Payload;
use crate::report::Trace;
use crate::{Error, Result};
use objring_runtime::Buffer;
use tokio::sync::mpsc;

/// Gives the parts of an object in order.
pub(crate) trait Source {
    /// The length of the buffer that the next part is to be read into, if it needs one.
    fn buffer_len(&self) -> Option<u64> {
        None
    }

    /// Not called again after the last part.
    async fn next(&mut self, buffer: Option<Buffer>, trace: &Trace) -> Result<Part>;
}

/// Only a last part can be empty.
pub(crate) struct Part {
    pub(crate) payload: Payload,
    pub(crate) last: bool,
    /// What it counts against until it has been sent. The caller's own memory needs nothing.
    pub(crate) held: Option<Box<dyn Send + Sync>>,
}

/// The caller's bytes, on the host or a GPU.
pub(crate) struct MemorySource {
    pub(crate) rest: Payload,
    pub(crate) part_size: u64,
}

impl Source for MemorySource {
    async fn next(&mut self, _: Option<Buffer>, _: &Trace) -> Result<Part> {
        let last = self.rest.len() <= self.part_size;
        let payload = if last { std::mem::take(&mut self.rest) } else { self.rest.split_to(self.part_size) };
        Ok(Part { payload, last, held: None })
    }
}

/// What a writer sends. The writer bounds the queue, since each part holds one of its permits.
impl Source for mpsc::UnboundedReceiver<Part> {
    async fn next(&mut self, _: Option<Buffer>, _: &Trace) -> Result<Part> {
        self.recv().await.ok_or_else(|| Error::invalid("the writer was dropped before it was finished"))
    }
}
