//! A file that is read or written by position, past the page cache where that is asked for.

use bytes::Bytes;
use objring_runtime::{Buffer, File};
use rustix::fs::{OFlags, fcntl_setfl};
use std::io;
use std::sync::Arc;
use tokio::sync::{RwLock, RwLockReadGuard};

/// Direct I/O needs offsets, lengths and addresses that are multiples of the disk's block, which is at most this.
pub(super) const BLOCK_BYTES: u64 = 4096;

#[derive(Clone)]
pub(crate) struct LocalFile {
    pub(crate) file: File,
    /// Whether it is still direct. The first piece that is not whole blocks ends that for good,
    /// since direct and cached writes at the same time can undo each other.
    is_direct: Option<Arc<RwLock<bool>>>,
}

impl LocalFile {
    /// A file system that has no direct I/O gets the usual kind.
    pub(crate) fn new(file: File, direct: bool) -> LocalFile {
        let refused = |cause: &_| tracing::debug!(%cause, "the file system has no direct I/O");
        let direct = direct && fcntl_setfl(file.as_std(), OFlags::DIRECT).inspect_err(refused).is_ok();
        LocalFile { file, is_direct: direct.then(|| Arc::new(RwLock::new(true))) }
    }

    pub(crate) fn began_direct(&self) -> bool {
        self.is_direct.is_some()
    }

    pub(crate) async fn read_exact_at(&self, buffer: Buffer, offset: u64) -> io::Result<Buffer> {
        let _direct = self.mode_for(&buffer, offset).await?;
        self.file.read_exact_at(buffer, offset).await
    }

    pub(crate) async fn write_all_at(&self, bytes: Bytes, offset: u64) -> io::Result<()> {
        let _direct = self.mode_for(&bytes, offset).await?;
        self.file.write_all_at(bytes, offset).await
    }

    /// Goes through the page cache from now on, once the direct operations have ended.
    pub(crate) async fn use_the_cache(&self) -> io::Result<()> {
        let Some(is_direct) = &self.is_direct else { return Ok(()) };
        let mut is_direct = is_direct.write().await;
        if std::mem::take(&mut *is_direct) {
            tracing::debug!("the rest of a file goes through the page cache");
            fcntl_setfl(self.file.as_std(), OFlags::empty())?;
        }
        Ok(())
    }

    async fn mode_for(&self, memory: &[u8], offset: u64) -> io::Result<Option<RwLockReadGuard<'_, bool>>> {
        let numbers = [memory.as_ptr().addr() as u64, memory.len() as u64, offset];
        match &self.is_direct {
            Some(is_direct) if numbers.iter().all(|number| number.is_multiple_of(BLOCK_BYTES)) => {
                Ok(Some(is_direct.read().await).filter(|is_direct| **is_direct))
            }
            _ => self.use_the_cache().await.map(|()| None),
        }
    }
}
