//! Downloads into a file, which appears under its name only when it is whole.

use super::open::{Download, Wanted};
use crate::Result;
use crate::data::{CHUNK_MAX_BYTES, FileSink, LocalFile, cannot_write};
use crate::engine::Call;
use crate::engine::job::Active;
use crate::protocol::s3::object::ObjectInfo;
use objring_runtime::staged::StagedFile;
use objring_runtime::{File, Handle, unblock};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) async fn to_file(call: Arc<Call>, wanted: Wanted, path: Arc<Path>) -> Result<ObjectInfo> {
    let _slot = call.file_slot().await?;
    let mut download = Download::open(&call, wanted).await?;
    let stated_len = download.len().inspect(|len| call.expect_bytes(*len));
    let (target, active) = (Arc::clone(&path), call.tenant.active());
    let creating =
        call.trace.timed(|time| &mut time.disk, unblock(move || Staged::create(&target, stated_len, active)));
    let staged = download.reader.idle_while(creating).await?.map_err(|cause| cannot_write(&path, cause))?;

    let file = LocalFile::new(staged.file().clone(), call.tenant.tuning.direct_io);
    let pinned_end = download.reader.end.filter(|_| download.is_resumable());
    let sink = FileSink::new(file, Arc::clone(&path), download.reader.position, pinned_end);
    let len = download.run(sink.clone()).await?;
    sink.complete().await?;
    let publishing = unblock(move || {
        // An earlier try may have written more.
        if stated_len.is_none() {
            staged.file().as_std().set_len(len)?;
        }
        staged.publish()
    });
    call.trace.timed(|time| &mut time.disk, publishing).await?.map_err(|cause| cannot_write(&path, cause))?;
    Ok(download.info)
}

/// Dropping it removes the file, and the client is not idle until then.
struct Staged(Option<(StagedFile, Active)>);

impl Staged {
    fn create(target: &Path, len: Option<u64>, active: Active) -> io::Result<Staged> {
        let staged = StagedFile::create(target)?;
        len.filter(|len| *len > CHUNK_MAX_BYTES).inspect(|len| staged.allocate(*len));
        Ok(Staged(Some((staged, active))))
    }

    fn file(&self) -> &File {
        self.0.as_ref().expect("taken only by publish and drop").0.file()
    }

    fn publish(mut self) -> io::Result<()> {
        let (staged, _active) = self.0.take().expect("taken only here and by drop");
        staged.publish()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // Removing a large file takes long enough to hold up a ring.
        if let Some(staged) = self.0.take_if(|_| Handle::current().is_some()) {
            unblock(move || drop(staged)).detach();
        }
    }
}
