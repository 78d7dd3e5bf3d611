//! Downloads into one run of memory: the caller's buffer, or a new one. Parts land at their final offsets.

use super::Sink;
use super::landing::Divisible;
use super::open::{Download, Selection};
use crate::engine::Call;
use crate::engine::limits::{Holder, Reservation};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use crate::{Error, ErrorKind, Result};
use bytes::Bytes;
use objring_runtime::Buffer;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// Fills the front of `buffer`, which is a loan: its owner gets it back when the last slice is dropped.
pub(crate) async fn to_buffer(
    call: Arc<Call>,
    source: ObjectRef,
    selection: Selection,
    buffer: Buffer,
) -> Result<ObjectInfo> {
    let mut download = Download::open(&call, source, selection).await?;
    download.fill(buffer).await?;
    Ok(download.info)
}

/// Allocates once the size is known. The reservation is parked until the caller collects the result.
///
/// It declines more than `len_max` bytes, and a body of no stated length counts as `u64::MAX`.
pub(crate) async fn to_new_buffer(
    call: Arc<Call>,
    source: ObjectRef,
    selection: Selection,
    holder: Option<Holder>,
    len_max: u64,
) -> Result<Option<(Bytes, ObjectInfo, Reservation)>> {
    let mut download = Download::open(&call, source, selection).await?;
    let (buffer, mut reservation) = match download.len() {
        len if len.unwrap_or(u64::MAX) > len_max => return Ok(None),
        Some(len) => {
            let reservation = download.reader.idle_while(call.reserve(len, holder.as_ref(), false)).await?;
            (download.fill_new(reservation.allocate(len)?).await?, reservation)
        }
        None => Box::pin(download.starting_over(async |download| gather(&call, download).await)).await?,
    };
    reservation.set_parked(true);
    Ok(Some((buffer.into_bytes(), download.info, reservation)))
}

impl Download {
    pub(super) async fn fill<B: Divisible>(&mut self, buffer: B) -> Result<u64> {
        let capacity = buffer.size();
        self.check_room(capacity)?;
        if self.is_resumable() {
            return self.run(&Slices { rest: RefCell::new(buffer), capacity }).await;
        }
        let mut whole = Some(buffer);
        let fill = async |download: &mut Download| {
            let (lent, loan) = whole.take().ok_or_else(forfeited)?.lend();
            let filled = download.run(&Slices { rest: RefCell::new(lent), capacity }).await;
            whole = loan.await;
            filled
        };
        Box::pin(self.starting_over(fill)).await
    }

    pub(super) fn check_room(&self, capacity: u64) -> Result<()> {
        match self.len().filter(|&len| len > capacity) {
            Some(len) => {
                Err(Error::new(ErrorKind::BufferTooSmall, format!("{len} bytes do not fit a buffer of {capacity}")))
            }
            None => Ok(()),
        }
    }

    /// Fills a buffer of at least the download's known length, and returns it cut to that.
    pub(super) async fn fill_new(&mut self, mut buffer: Buffer) -> Result<Buffer> {
        buffer.truncate(self.len().expect("the caller sized the buffer by it") as usize);
        if buffer.len() as u64 <= self.reader.attempts.call.tenant.tuning.part_size {
            return self.run_single(buffer).await;
        }
        let (lent, loan) = buffer.lend();
        Box::pin(self.fill(lent)).await?;
        loan.await.ok_or_else(forfeited)
    }
}

pub(crate) fn forfeited() -> Error {
    Error::new(ErrorKind::Rdma, "the NIC's access to the buffer could not be revoked")
}

struct Slices<B> {
    rest: RefCell<B>,
    capacity: u64,
}

impl<B: Divisible> Sink for Slices<B> {
    type Part = B;
    /// Whether this is only a probe, for a body of no stated length that has filled the buffer.
    type Hold = bool;

    async fn lease(&self, len: u64) -> Result<(B, bool)> {
        let available = len.min(self.rest.borrow().size());
        if available == 0 && len > 0 {
            let spare = self.rest.borrow().spare_byte();
            return Ok((spare.await?, true));
        }
        Ok((self.rest.borrow_mut().cut(available), false))
    }

    async fn accept(&self, part: B, probe: bool) -> Result<()> {
        if probe && part.size() > 0 {
            return Err(Error::new(
                ErrorKind::BufferTooSmall,
                format!("the object is over the buffer's {} bytes", self.capacity),
            ));
        }
        Ok(())
    }
}

/// Collects a body of no stated length in pieces, and joins them.
async fn gather(call: &Call, download: &mut Download) -> Result<(Buffer, Reservation)> {
    let pieces = Pieces { call, leased: Cell::new(0), filled: RefCell::default() };
    let len = download.run(&pieces).await?;
    let mut filled = pieces.filled.into_inner();
    if filled.len() == 1 {
        return Ok(filled.remove(0));
    }
    let reservation = call.reserve(len, None, true).await?;
    Ok((call.join(reservation.allocate(len)?, filled.iter().map(|(piece, _)| &piece[..])), reservation))
}

struct Pieces<'a> {
    call: &'a Call,
    leased: Cell<u64>,
    filled: RefCell<Vec<(Buffer, Reservation)>>,
}

impl Sink for Pieces<'_> {
    type Part = Buffer;
    type Hold = Reservation;

    async fn lease(&self, len: u64) -> Result<(Buffer, Reservation)> {
        self.leased.update(|leased| leased + len);
        // Joining needs as much again.
        self.call.engine().memory.check(2 * self.leased.get())?;
        let reservation = self.call.reserve(len, None, true).await?;
        Ok((reservation.allocate(len)?, reservation))
    }

    async fn accept(&self, part: Buffer, mut reservation: Reservation) -> Result<()> {
        // This is held while more is awaited. Parking it turns a deadlock between two such calls into an error.
        reservation.set_parked(true);
        self.filled.borrow_mut().push((part, reservation));
        Ok(())
    }
}
