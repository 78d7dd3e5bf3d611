//! One buffer, on the host or a GPU, and the calls that move a piece into or out of it.

use super::content;
use super::objects::Objects;
use super::schedule::Piece;
use super::tally::Fault;
use super::workload::Direction;
use bytes::Bytes;
use objring::{BoxError, Buffer, Client, Destination, Filled, Gpu, GpuBuffer, GpuBytes, Payload, Report};
use std::cell::Cell;
use std::io;

/// No object has this number, so its bytes are wrong for all of them.
const NO_OBJECT: u64 = u64::MAX;
const PAGE_BYTES: usize = 4096;
const SMALL_BYTES: usize = 16 << 10;
const BLOCK_BYTES: usize = 256 << 10;

pub struct Worker {
    client: Client,
    objects: Objects,
    len: usize,
    /// Absent during a call, and after one that could not give it back.
    held: Option<Held>,
    last: Option<Piece>,
}

/// Takes the report of a call that has succeeded.
type Count<'a> = &'a (dyn Fn(&Report) + Sync);

enum Held {
    Destination(Buffer),
    Source(Bytes),
    GpuDestination(GpuBuffer),
    GpuSource(GpuBytes),
}

impl Worker {
    pub async fn new(client: Client, objects: Objects, len: usize) -> Result<Box<Worker>, BoxError> {
        let mut worker = Box::new(Worker { client, objects, len, held: None, last: None });
        worker.held = Some(worker.allocate().await?);
        Ok(worker)
    }

    pub async fn transfer(&mut self, piece: &Piece, count: Count<'_>) -> Result<(), Fault> {
        let held = match self.held.take() {
            Some(held) => held,
            None => Box::pin(self.allocate()).await.map_err(Fault::new)?,
        };
        match held {
            Held::Destination(buffer) => self.download(piece, buffer, count).await,
            Held::Source(bytes) => self.upload(piece, bytes, count).await,
            Held::GpuDestination(buffer) => Box::pin(self.download_to_gpu(piece, buffer, count)).await,
            Held::GpuSource(bytes) => Box::pin(self.upload_from_gpu(piece, bytes, count)).await,
        }
    }

    async fn allocate(&self) -> Result<Held, BoxError> {
        let workload = &self.objects.workload;
        let mut buffer = allocate_on_the_host(workload.offset + self.len)?.split_off(workload.offset);
        // This also touches every page, as a long-lived buffer's would have been.
        content::write(NO_OBJECT, 0, &mut buffer);
        Ok(match (&workload.gpu, workload.direction) {
            (None, Direction::Get) => Held::Destination(buffer),
            (None, Direction::Put) => Held::Source(buffer.into_bytes()),
            (Some(gpu), Direction::Get) => Held::GpuDestination(Box::pin(self.onto_gpu(gpu, buffer)).await?),
            (Some(gpu), Direction::Put) => Held::GpuSource(Box::pin(self.onto_gpu(gpu, buffer)).await?.into_bytes()),
        })
    }

    /// A long-lived buffer would be registered already too.
    async fn onto_gpu(&self, gpu: &Gpu, bytes: Buffer) -> Result<GpuBuffer, BoxError> {
        let offset = self.objects.workload.offset;
        let buffer = gpu.alloc(offset + self.len.max(1)).await?.split_off(offset).write(bytes.into_bytes()).await?;
        self.client.register(&buffer).await?;
        Ok(buffer)
    }

    async fn download(&mut self, piece: &Piece, mut buffer: Buffer, count: Count<'_>) -> Result<(), Fault> {
        if self.may_hold(piece) {
            content::write(NO_OBJECT, 0, &mut buffer);
        }
        let filled = self.fill(piece, buffer, Held::Destination).await?;
        let checked = self.check(piece, filled.bytes()).map(|()| count(filled.report()));
        self.held = Some(Held::Destination(filled.into_buffer()));
        checked
    }

    async fn download_to_gpu(&mut self, piece: &Piece, mut buffer: GpuBuffer, count: Count<'_>) -> Result<(), Fault> {
        if self.may_hold(piece) {
            buffer = buffer.write(content::make(NO_OBJECT, 0, self.len)).await.map_err(Fault::new)?;
        }
        let filled = self.fill(piece, buffer, Held::GpuDestination).await?;
        let (report, buffer) = (filled.report().clone(), filled.into_buffer());
        let read_back = self.objects.workload.check.then(|| buffer.read());
        self.held = Some(Held::GpuDestination(buffer));
        if let Some(read_back) = read_back {
            self.check(piece, &read_back.await.map_err(Fault::new)?[..piece.len() as usize])?;
        }
        count(&report);
        Ok(())
    }

    /// Whether a checked piece's bytes may be in the buffer already, and would hide a transfer that wrote nothing.
    fn may_hold(&mut self, piece: &Piece) -> bool {
        let last = self.last.replace(piece.clone());
        self.objects.workload.check && last.is_some_and(|last| last == *piece || last.len() < piece.len())
    }

    /// After a failure, the buffer is held again.
    async fn fill<B: Destination>(
        &mut self,
        piece: &Piece,
        buffer: B,
        hold: fn(B) -> Held,
    ) -> Result<Filled<B>, Fault> {
        let get = self.client.get(self.objects.location(piece.object));
        let get = if piece.len() < piece.object.size { get.range(piece.range.clone()) } else { get };
        let (fault, buffer) = match get.fill(buffer).await {
            Ok(filled) => match filled.info().size().unwrap_or(0) {
                size if size == piece.object.size && filled.report().bytes() == piece.len() => return Ok(filled),
                size => {
                    (Fault::wrong_size(filled.info().location(), size, piece.object.size), Some(filled.into_buffer()))
                }
            },
            Err(failure) => {
                let (error, buffer) = failure.into_parts();
                (Fault::new(error), buffer)
            }
        };
        self.held = buffer.map(hold);
        Err(fault)
    }

    fn check(&self, piece: &Piece, bytes: &[u8]) -> Result<(), Fault> {
        if !self.objects.workload.check {
            return Ok(());
        }
        content::check(piece.object.number, piece.range.start, bytes)
            .map_err(|mismatch| Fault::wrong_bytes(&self.objects.location(piece.object), mismatch))
    }

    /// Sends the buffer over and over, unless the object is to be checked and so needs bytes of its own.
    async fn upload(&mut self, piece: &Piece, source: Bytes, count: Count<'_>) -> Result<(), Fault> {
        let chunk = |offset: u64| {
            let len = (piece.len() - offset).min(self.len as u64) as usize;
            if self.objects.workload.check {
                content::make(piece.object.number, offset, len)
            } else {
                source.slice(..len)
            }
        };
        let payload = (0..piece.len()).step_by(self.len.max(1)).map(chunk).collect();
        self.held = Some(Held::Source(source));
        self.put(piece, payload, count).await
    }

    async fn upload_from_gpu(&mut self, piece: &Piece, mut source: GpuBytes, count: Count<'_>) -> Result<(), Fault> {
        let len = piece.len() as usize;
        if self.objects.workload.check {
            let buffer = match source.try_into_buffer() {
                Ok(buffer) => buffer,
                // The last upload has not quite let go of it.
                Err(shared) => shared.gpu().alloc(shared.len()).await.map_err(Fault::new)?,
            };
            source = buffer.write(content::make(piece.object.number, 0, len)).await.map_err(Fault::new)?.into_bytes();
        }
        let payload = source.slice(..len).into();
        self.held = Some(Held::GpuSource(source));
        self.put(piece, payload, count).await
    }

    async fn put(&self, piece: &Piece, payload: Payload, count: Count<'_>) -> Result<(), Fault> {
        let _under_way = self.objects.uploads.read().await;
        let written = self.client.put(self.objects.location(piece.object), payload).await.map_err(Fault::new)?;
        count(written.report());
        Ok(())
    }
}

/// Small buffers are cut from one block. The allocator would leave a page's gap between each two.
fn allocate_on_the_host(len: usize) -> io::Result<Buffer> {
    thread_local!(static REST: Cell<Option<Buffer>> = const { Cell::new(None) });
    if len > SMALL_BYTES {
        return Buffer::for_overwrite(len);
    }
    let pages = len.next_multiple_of(PAGE_BYTES);
    let mut rest =
        REST.take().filter(|rest| rest.len() >= pages).map_or_else(|| Buffer::for_overwrite(BLOCK_BYTES), Ok)?;
    let mut buffer = rest.split_to(pages);
    REST.set(Some(rest));
    buffer.truncate(len);
    Ok(buffer)
}
