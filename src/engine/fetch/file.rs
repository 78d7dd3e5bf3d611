//! Downloads into a file, which appears under its name only when it is whole.

use super::open::{Download, Wanted};
use super::resume;
use crate::data::{CHUNK_MAX_BYTES, FileSink, LocalFile, PartialFile, cannot_write};
use crate::engine::Call;
use crate::engine::job::Active;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use objring_runtime::staged::{Publishing, StagedFile};
use objring_runtime::{File, Handle, unblock};
use std::io;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FileOptions {
    pub(crate) resume: bool,
    pub(crate) object_time: bool,
    pub(crate) durable: bool,
    pub(crate) create_new: bool,
}

pub(crate) async fn to_file(
    call: Arc<Call>,
    wanted: Wanted,
    path: Arc<Path>,
    options: FileOptions,
) -> Result<ObjectInfo> {
    let FileOptions { resume, object_time, durable, create_new } = options;
    // After a crash, a run that resumes takes a file that has its name for whole.
    let durable = durable || resume;
    let _slot = call.file_slot().await?;
    if create_new && look(&path, |path| path.symlink_metadata().is_ok()).await? {
        return Err(exists(&path));
    }
    let has_begun = resume && look(&path, PartialFile::exists).await?;
    let mut download = match has_begun {
        true => Box::pin(Download::open_without_a_body(&call, wanted)).await?,
        false => Download::open(&call, wanted).await?,
    };
    let how =
        Publishing { modified: object_time.then(|| download.info.last_modified()).flatten(), durable, create_new };
    let has_parts = download.len() > Some(call.tenant.tuning.part_size);
    let published = if download.is_resumable() && (has_begun || (resume && has_parts)) {
        Box::pin(resume::through_a_partial_file(&mut download, &path, how)).await?
    } else {
        if has_begun {
            Box::pin(resume::give_up(&mut download, &path)).await?;
        }
        through_a_staged_file(&mut download, &path, how).await?
    };
    match published {
        Ok(()) => Ok(download.info),
        Err(cause) if create_new && cause.kind() == io::ErrorKind::AlreadyExists => Err(exists(&path)),
        Err(cause) => Err(cannot_write(&path, cause)),
    }
}

async fn look(path: &Arc<Path>, question: fn(&Path) -> bool) -> Result<bool> {
    let path = Arc::clone(path);
    Ok(unblock(move || question(&path)).await?)
}

fn exists(path: &Path) -> Error {
    Error::new(ErrorKind::PreconditionFailed, format!("{} exists already", path.display()))
}

/// The inner result is that of giving the file its name.
async fn through_a_staged_file(download: &mut Download, path: &Arc<Path>, how: Publishing) -> Result<io::Result<()>> {
    let call = download.call();
    let stated_len = download.len().inspect(|len| call.expect_bytes(*len));
    let (target, active) = (Arc::clone(path), call.tenant.active());
    let creating =
        call.trace.timed(|time| &mut time.disk, unblock(move || Staged::create(&target, stated_len, active)));
    let staged = download.reader.idle_while(creating).await?.map_err(|cause| cannot_write(path, cause))?;

    let file = LocalFile::new(staged.file().clone(), call.tenant.tuning.direct_io);
    let pinned_end = download.reader.end.filter(|_| download.is_resumable());
    let sink = FileSink::new(file, Arc::clone(path), download.reader.position, pinned_end);
    let len = download.run(sink.clone()).await?;
    sink.complete().await?;
    let publishing = unblock(move || {
        // An earlier try may have written more.
        if stated_len.is_none() {
            staged.file().as_std().set_len(len)?;
        }
        staged.publish(how)
    });
    Ok(call.trace.timed(|time| &mut time.disk, publishing).await?)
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

    fn publish(mut self, how: Publishing) -> io::Result<()> {
        let (staged, _active) = self.0.take().expect("taken only here and by drop");
        staged.publish_as(how)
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
