//! A sink that writes each chunk at its own position in a file, while it is still in the cache.

use super::sink::{Chunk, Place, Prefix, Sink, Urgency};
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use objring_runtime::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct FileSink {
    pub(crate) file: File,
    pub(crate) path: Arc<Path>,
    /// The offset in the object of the file's first byte.
    pub(crate) start: u64,
}

impl Sink for FileSink {
    fn place(&mut self, bytes: Range<u64>) -> Place {
        Place::Chunk(bytes.end - bytes.start, Urgency::Now)
    }

    async fn accept(&mut self, chunk: Chunk, trace: &Trace) -> Result<()> {
        let writing = self.file.write_all_at(chunk.bytes, chunk.offset - self.start);
        trace.timed(|time| &mut time.disk, writing).await.map_err(|cause| cannot_write(&self.path, cause))
    }

    fn split_to(&mut self, _: u64) -> FileSink {
        self.clone()
    }

    /// A write that is left over from the first try can only write the same bytes.
    fn lend(self) -> (FileSink, impl Future<Output = Option<(FileSink, Option<Prefix>)>>) {
        (self.clone(), std::future::ready(Some((self, None))))
    }
}

pub(crate) fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot write {}", path.display()), cause)
}
