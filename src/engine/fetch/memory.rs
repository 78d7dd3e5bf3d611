//! Downloads into one run of memory: the caller's, or new. Ranges land at their final offsets.

use super::fill::allocate;
use super::open::{Download, Wanted};
use super::rounds::forfeited;
use crate::data::{Memory, Permit, Slices};
use crate::engine::Call;
use crate::engine::request::Attempts;
use crate::engine::scheduler::{BufferPermit, Class, Holder};
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use futures_util::future::{Either, select};
use objring_runtime::Buffer;
use std::pin::pin;
use std::sync::Arc;
use tokio::sync::{oneshot, watch};

/// A body of no stated length is most often short, so its buffers start small.
const FIRST_UNSIZED_BYTES: u64 = 64 << 10;

/// Where a result stands among those that its caller will collect.
pub(crate) enum Rank {
    /// In a stream whose results come as they finish, or alone under the default holder.
    Among(Holder),
    /// It has this number, and the channel has that of the result which the caller gets next.
    InOrder(u64, watch::Receiver<u64>),
}

/// Fills the front of `memory`, which is a loan: its owner gets it back when the last slice is dropped.
pub(crate) async fn to_memory(call: Arc<Call>, wanted: Wanted, memory: Memory) -> Result<ObjectInfo> {
    if memory.on_gpu().is_some() {
        call.begin_on_gpu();
    }
    let mut download = Download::open(&call, wanted).await?;
    download.len().inspect(|len| call.expect_bytes(*len));
    download.fill(memory).await?;
    Ok(download.info)
}

/// Tells the caller what the object is and how many bytes are coming, and fills the memory that it then gives.
pub(crate) async fn to_memory_of_its_size(
    call: Arc<Call>,
    wanted: Wanted,
    opened: oneshot::Sender<(ObjectInfo, u64)>,
    given: oneshot::Receiver<Memory>,
) -> Result<ObjectInfo> {
    let mut download = Download::open(&call, wanted.clone()).await?;
    let len = download.len().ok_or_else(|| Error::protocol("the server did not say how long the object is"))?;
    call.expect_bytes(len);
    let _ = opened.send((download.info.clone(), len));
    let given = download.reader.idle_while(call.trace.timed(|time| &mut time.caller, given)).await;
    let memory = given.map_err(|_| Error::invalid("no destination was given"))?;
    if memory.on_gpu().is_some() && !call.tenant.tuning.gpu_staging && download.is_resumable() {
        // Only RDMA can fill it, however few the bytes are.
        call.begin_on_gpu();
        download.reader.release();
        download = Download::open(&call, Wanted { known: Some(Arc::new(download.info)), ..wanted }).await?;
    }
    download.fill(memory).await?;
    Ok(download.info)
}

/// Allocates once the size is known. The permit is parked until the caller collects the result.
///
/// It declines more than `len_max` bytes, and a body of no stated length counts as `u64::MAX`.
pub(crate) async fn to_new_buffer(
    call: Arc<Call>,
    wanted: Wanted,
    rank: Rank,
    len_max: u64,
) -> Result<Option<(Bytes, ObjectInfo, BufferPermit)>> {
    let mut download = Download::open(&call, wanted).await?;
    let (buffer, mut permit) = match download.len() {
        len if len.unwrap_or(u64::MAX) > len_max => return Ok(None),
        Some(len) => {
            call.expect_bytes(len);
            let permit = download.reader.idle_while(reserve(&call, rank, len)).await?;
            (download.fill_new(allocate(len, download.reader.version.by_rdma)?).await?, permit)
        }
        None => Box::pin(download.gather()).await?,
    };
    permit.park();
    Ok(Some((buffer.into_bytes(), download.info, permit)))
}

async fn reserve(call: &Call, rank: Rank, len: u64) -> Result<BufferPermit> {
    let holder = match rank {
        Rank::Among(holder) => holder,
        Rank::InOrder(number, mut next) => {
            // What waits behind it must not take the memory that the next result needs.
            let queued = call.scheduler().reserve(call.need(Holder::default(), Class::Queued, len)?);
            match select(pin!(next.wait_for(|next| *next >= number)), Box::pin(queued)).await {
                Either::Left(_) => Holder::default(),
                Either::Right((permit, _)) => return Ok(permit),
            }
        }
    };
    call.reserve(call.need(holder, Class::Whole, len)?).await
}

impl Download {
    async fn fill(&mut self, memory: Memory) -> Result<u64> {
        if let Some(len) = self.len().filter(|&len| len > memory.len()) {
            let message = format!("{len} bytes do not fit a buffer of {}", memory.len());
            return Err(Error::new(ErrorKind::BufferTooSmall, message));
        }
        if let Some(buffer) = memory.on_gpu() {
            Box::pin(self.route_to(buffer.view())).await?;
        }
        self.run(Slices::new([(self.reader.position, memory)])).await
    }

    /// Fills a buffer of the download's length.
    async fn fill_new(&mut self, buffer: Buffer) -> Result<Buffer> {
        let len = buffer.len() as u64;
        if len > self.reader.attempts.call.tenant.tuning.part_size {
            let (lent, loan) = buffer.lend();
            Box::pin(self.fill(Memory::Host(lent))).await?;
            return loan.await.ok_or_else(forfeited);
        }
        self.reader.checksum = self.new_checksum();
        let buffer = self.reader.fill(buffer).await?;
        self.verify(len, self.reader.landed().checksum).await?;
        self.reader.attempts.call.add_progress(len);
        self.conclude(len);
        Ok(buffer)
    }

    /// Collects a body of no stated length in pieces, and joins them.
    async fn gather(&mut self) -> Result<(Buffer, BufferPermit)> {
        let call = self.call();
        let mut rounds = Attempts::new(&call, None);
        let mut pieces = loop {
            match self.read_pieces().await {
                Err(error) if std::mem::take(&mut self.reader.cut_off) => {
                    self.reader.release();
                    rounds.start_over(error.transient()).await?;
                    self.rewind(0, None);
                }
                outcome => break outcome.inspect(|_| rounds.progressed())?,
            }
        };
        let len = self.reader.position;
        self.conclude(len);
        if pieces.len() == 1 && len >= FIRST_UNSIZED_BYTES / 2 {
            return Ok(pieces.remove(0));
        }
        let permit = call.reserve(call.need(Holder::default(), Class::Whole, len)?).await?;
        Ok((call.join(allocate(len, false)?, pieces.iter().map(|(piece, _)| &piece[..])), permit))
    }

    async fn read_pieces(&mut self) -> Result<Vec<(Buffer, BufferPermit)>> {
        let (call, mut pieces) = (self.call(), Vec::new());
        self.reader.checksum = self.new_checksum();
        while self.len() != Some(0) {
            let step = FIRST_UNSIZED_BYTES.max(self.reader.position).min(call.tenant.tuning.part_size);
            // Joining needs as much again.
            call.tenant.check_memory(2 * (self.reader.position + step))?;
            let reserving = call.reserve(call.need(Holder::default(), Class::Whole, step)?);
            let mut permit = self.reader.idle_while(reserving).await?;
            let piece = self.reader.fill(allocate(step, false)?).await?;
            // This is held while more is awaited. Parking it turns a deadlock between two such calls into an error.
            permit.park();
            pieces.push((piece, permit));
            call.set_progress(self.reader.position);
        }
        self.verify(self.reader.position, self.reader.landed().checksum).await.map(|()| pieces)
    }
}
