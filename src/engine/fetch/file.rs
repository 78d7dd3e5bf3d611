//! Downloads into a file, which appears under its name only when it is whole.

use super::Sink;
use super::open::{Download, Selection};
use crate::engine::engine::Active;
use crate::engine::{Call, Room, Rooms};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use objring_runtime::staged::StagedFile;
use objring_runtime::{Buffer, File, Handle, unblock};
use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) async fn to_file(
    call: Arc<Call>,
    source: ObjectRef,
    selection: Selection,
    path: PathBuf,
) -> Result<ObjectInfo> {
    let _slot = call.file_slot().await;
    let mut download = Download::open(&call, source, selection).await?;
    let (target, active) = (path.clone(), call.active());
    let creating = call.trace.timed(|time| &mut time.disk, unblock(move || Staged::create(&target, active)));
    let staged = download.reader.idle_while(creating).await?.map_err(|cause| cannot_write(&path, cause))?;

    let write = async |download: &mut Download| {
        let (rooms, offset, file) = (Rooms::new(&call.tenant), Cell::new(0), staged.file());
        let written = download.run(&Appender { call: &call, rooms, file, path: &path, offset }).await;
        if download.reader.cut_off {
            let file = file.clone();
            unblock(move || file.as_std().set_len(0)).await?.map_err(|cause| cannot_write(&path, cause))?;
        }
        written
    };
    download.starting_over(write).await?;
    let published = call.trace.timed(|time| &mut time.disk, unblock(move || staged.publish())).await?;
    published.map_err(|cause| cannot_write(&path, cause))?;
    Ok(download.info)
}

struct Appender<'a> {
    call: &'a Call,
    rooms: Rooms,
    file: &'a File,
    path: &'a Path,
    offset: Cell<u64>,
}

impl Sink for Appender<'_> {
    type Part = Buffer;
    type Hold = Room;

    async fn lease(&self, len: u64) -> Result<(Buffer, Room)> {
        self.rooms.lease(self.call, len).await
    }

    async fn accept(&self, part: Buffer, _room: Room) -> Result<()> {
        let offset = self.offset.replace(self.offset.get() + part.len() as u64);
        let writing = self.file.write_all_at(part.into_bytes(), offset);
        self.call.trace.timed(|time| &mut time.disk, writing).await.map_err(|cause| cannot_write(self.path, cause))
    }
}

/// Dropping it removes the file, and the client is not idle until then.
struct Staged(Option<(StagedFile, Active)>);

impl Staged {
    fn create(target: &Path, active: Active) -> io::Result<Staged> {
        Ok(Staged(Some((StagedFile::create(target)?, active))))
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

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::caused(ErrorKind::Io, format!("cannot write {}", path.display()), cause)
}
