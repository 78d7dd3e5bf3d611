//! Files, read and written at an offset: on the ring under io_uring, and on helper threads under epoll.

use crate::driver::{Operation, Pending};
use crate::executor::Local;
use crate::{Buffer, Driver, unblock};
use bytes::{Buf, Bytes};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fs, io};

/// An open file. Clones share it.
#[derive(Clone, Debug)]
pub struct File(Arc<fs::File>);

impl File {
    /// Fills `buffer` from `offset` on. A file that ends first gives [`io::ErrorKind::UnexpectedEof`].
    pub async fn read_exact_at(&self, mut buffer: Buffer, offset: u64) -> io::Result<Buffer> {
        check_span(offset, buffer.len())?;
        if !ring_serves_files() {
            return self.read_on_a_helper(buffer, offset).await;
        }
        let mut filled = 0;
        while filled < buffer.len() {
            let (file, range) = (Arc::clone(&self.0), filled..buffer.len());
            let read = Operation::Read { file, buffer, range, offset: offset + filled as u64 };
            let (Operation::Read { buffer: back, .. }, result) = Pending::start(read).await else {
                unreachable!("an operation comes back as it went in")
            };
            buffer = back;
            match result {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if lacks_a_worker(&error) => return self.read_on_a_helper(buffer, offset).await,
                count => filled += count?,
            }
        }
        Ok(buffer)
    }

    /// Writes all of `data` at `offset`.
    pub async fn write_all_at(&self, mut data: Bytes, mut offset: u64) -> io::Result<()> {
        check_span(offset, data.len())?;
        if !ring_serves_files() {
            return self.write_on_a_helper(data, offset).await;
        }
        while !data.is_empty() {
            let write = Operation::Write { file: Arc::clone(&self.0), data: data.clone(), offset };
            match Pending::start(write).await.1 {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if lacks_a_worker(&error) => return self.write_on_a_helper(data, offset).await,
                Err(error) => return Err(error),
                Ok(count) => {
                    data.advance(count);
                    offset += count as u64;
                }
            }
        }
        Ok(())
    }

    /// The file, for calls that block. Make them through [`unblock`].
    pub fn as_std(&self) -> &fs::File {
        &self.0
    }

    async fn read_on_a_helper(&self, mut buffer: Buffer, offset: u64) -> io::Result<Buffer> {
        let file = Arc::clone(&self.0);
        unblock(move || file.read_exact_at(&mut buffer, offset).map(|()| buffer)).await.map_err(io::Error::other)?
    }

    async fn write_on_a_helper(&self, data: Bytes, offset: u64) -> io::Result<()> {
        let file = Arc::clone(&self.0);
        unblock(move || file.write_all_at(&data, offset)).await.map_err(io::Error::other)?
    }
}

impl From<fs::File> for File {
    fn from(file: fs::File) -> File {
        File(Arc::new(file))
    }
}

fn ring_serves_files() -> bool {
    Local::current().handle.driver().driver() == Driver::Uring
}

/// The kernel's workers count against the limit on threads, and it cancels what it can start none for.
fn lacks_a_worker(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ECANCELED | libc::EAGAIN))
}

/// io_uring reads an offset of all ones as "the current position".
fn check_span(offset: u64, len: usize) -> io::Result<()> {
    match offset.checked_add(len as u64) {
        Some(end) if i64::try_from(end).is_ok() => Ok(()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "the offset is past the largest possible file")),
    }
}
