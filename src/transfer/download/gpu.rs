//! Downloads into a GPU's memory: written there by the NIC, or received a chunk at a time into pinned staging.

use super::cursor::{Cursor, Filled, Version};
use super::landing::{Divisible, Landing};
use super::open::{Download, Selection};
use crate::s3::checksum::{Checksum, ChecksumAlgorithm, Summing};
use crate::s3::get::Source;
use crate::s3::object::ObjectInfo;
use crate::transfer::Call;
use crate::transfer::rdma::{self, GpuRoute};
use crate::{GpuPath, Result};
use objring_runtime::Buffer;
use objring_runtime::gpu::{GpuBuffer, Inflow};
use std::sync::Arc;

/// Each chunk is an RDMA transfer of its own, which costs far more to set up than a receive does.
const RDMA_CHUNK_BYTES: usize = 4 << 20;

/// Fills the front of `buffer`, which is a loan.
pub(crate) async fn to_gpu(
    call: Arc<Call>,
    source: Source,
    selection: Selection,
    buffer: GpuBuffer,
) -> Result<ObjectInfo> {
    call.begin_on_gpu();
    let mut download = Download::open(&call, source, selection).await?;
    download.check_room(buffer.len() as u64)?;
    let Cursor { attempts, version, .. } = &mut download.cursor;
    let route = match &**version {
        Version { source, identity, by_rdma: true } => {
            rdma::route_of_read(attempts, &source.pinned(identity), buffer.view()).await?
        }
        _ => GpuRoute::Tcp,
    };
    download.fill(GpuPart { memory: buffer, route, inflow: None }).await?;
    Ok(download.info)
}

struct GpuPart {
    memory: GpuBuffer,
    route: GpuRoute,
    /// Held only by a part that is running, so that waiting for staging always ends.
    inflow: Option<Inflow>,
}

impl GpuPart {
    fn sibling(&self, memory: GpuBuffer) -> GpuPart {
        GpuPart { memory, route: self.route.clone(), inflow: None }
    }

    async fn open_inflow(&self, call: &Call) -> Result<Inflow> {
        call.check_staging_is_allowed(&self.route)?;
        let chunk = if matches!(self.route, GpuRoute::Tcp) { Inflow::CHUNK_BYTES } else { RDMA_CHUNK_BYTES };
        call.on_gpu(Inflow::open(self.memory.gpu(), self.memory.len(), chunk)).await
    }

    /// Lets the NIC write what it will, and moves that from the front of this part's memory to the result.
    async fn land_directly(mut self, cursor: &mut Cursor, path: GpuPath) -> Result<(GpuBuffer, GpuPart)> {
        let start = cursor.position;
        self.memory = cursor.fill_by_rdma(self.memory).await?;
        let landed = self.memory.split_to((cursor.position - start) as usize);
        cursor.count_received(landed.len());
        cursor.attempts.call.trace.update(|report| report.gpu_direct = Some(path));
        Ok((landed, self))
    }

    /// Moves memory from the front of this part to `landed` as it is filled. Returns false if the range was ignored.
    async fn land_by_staging(
        &mut self,
        cursor: &mut Cursor,
        landed: &mut GpuBuffer,
        sum: &mut Option<Summing>,
    ) -> Result<bool> {
        let (call, before, mut honoured) = (Arc::clone(&cursor.attempts.call), landed.len(), true);
        let mut inflow = match self.inflow.take() {
            Some(inflow) => inflow,
            None => {
                if cursor.body.is_none() {
                    cursor.release();
                }
                cursor.idle_while(self.open_inflow(&call)).await?
            }
        };
        while !self.memory.is_empty() && Some(cursor.position) != cursor.end {
            let mut chunk = call.on_gpu(inflow.free_chunk()).await?;
            chunk.truncate(self.memory.len());
            let Filled::Bytes(chunk) = cursor.try_fill(chunk, None).await? else {
                honoured = false;
                break;
            };
            sum.iter_mut().for_each(|sum| sum.update(&chunk));
            let destination = self.memory.split_to(chunk.len());
            inflow.copy(chunk, &destination);
            landed.unsplit(destination).expect("it was split from there");
        }
        // Before a second try too, whose copies must not race with these.
        call.on_gpu(inflow.finish()).await?;
        call.trace.update(|report| report.staged_bytes += if honoured { (landed.len() - before) as u64 } else { 0 });
        Ok(honoured)
    }
}

impl Landing for GpuPart {
    fn size(&self) -> u64 {
        self.memory.len() as u64
    }

    async fn prepare(&mut self, call: &Call) -> Result<()> {
        if !matches!(self.route, GpuRoute::Direct(_)) {
            self.inflow = Some(self.open_inflow(call).await?);
        }
        Ok(())
    }

    async fn land(
        mut self,
        cursor: &mut Cursor,
        algorithm: Option<ChecksumAlgorithm>,
    ) -> Result<(Filled<GpuPart>, Option<Checksum>)> {
        let (start, mut sum, mut landed) = (cursor.position, algorithm.map(Summing::new), self.memory.split_to(0));
        if let (&GpuRoute::Direct(path), None) = (&self.route, &cursor.body) {
            (landed, self) = self.land_directly(cursor, path).await?;
            // Staging is never waited for in a lane. Other parts go on moving meanwhile.
            cursor.release();
            if let Some(sum) = sum.as_mut().filter(|_| !landed.is_empty()) {
                cursor.attempts.call.on_gpu(landed.view().scan(|_, chunk| sum.update(chunk))).await?;
            }
        }
        if self.memory.is_empty() {
            // Ends the reply of an empty object, and the cursor's turn.
            cursor.try_fill(Buffer::new(0), None).await?;
        } else if !self.land_by_staging(cursor, &mut landed, &mut sum).await? {
            cursor.position = start;
            landed.unsplit(self.memory).expect("it was split from there");
            return Ok((Filled::RangeIgnored(GpuPart { memory: landed, ..self }), None));
        }
        Ok((Filled::Bytes(self.sibling(landed)), sum.map(Summing::finish)))
    }
}

impl Divisible for GpuPart {
    fn cut(&mut self, len: u64) -> GpuPart {
        let front = self.memory.split_to(len as usize);
        self.sibling(front)
    }

    fn lend(self) -> (GpuPart, impl Future<Output = Option<GpuPart>>) {
        let GpuPart { memory, route, .. } = self;
        let (lent, loan) = memory.lend();
        let part = move |memory| GpuPart { memory, route: route.clone(), inflow: None };
        (part(lent), async move { loan.await.map(part) })
    }

    fn spare_byte(&self) -> impl Future<Output = Result<GpuPart>> + use<> {
        let allocating = self.memory.gpu().alloc(1);
        async { Ok(GpuPart { memory: allocating.await?, route: GpuRoute::Tcp, inflow: None }) }
    }
}
