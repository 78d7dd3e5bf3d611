//! Downloads into a GPU's memory: written there by the NIC, or received a chunk at a time into pinned staging.

use super::landing::{Divisible, Landing};
use super::open::{Download, Selection};
use super::range_reader::{Filled, RangeReader, Version};
use crate::engine::Call;
use crate::engine::rdma::{self, GpuRoute};
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, RunningChecksum};
use crate::protocol::s3::get::ObjectRef;
use crate::protocol::s3::object::ObjectInfo;
use crate::{GpuPath, Result};
use objring_runtime::Buffer;
use objring_runtime::gpu::{GpuBuffer, Inflow};
use std::sync::Arc;

/// Each chunk is an RDMA transfer of its own, which costs far more to set up than a receive does.
const RDMA_CHUNK_BYTES: usize = 4 << 20;

/// Fills the front of `buffer`, which is a loan.
pub(crate) async fn to_gpu(
    call: Arc<Call>,
    source: ObjectRef,
    selection: Selection,
    buffer: GpuBuffer,
) -> Result<ObjectInfo> {
    call.begin_on_gpu();
    let mut download = Download::open(&call, source, selection).await?;
    download.check_room(buffer.len() as u64)?;
    let RangeReader { attempts, version, .. } = &mut download.reader;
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
    async fn land_directly(mut self, reader: &mut RangeReader, path: GpuPath) -> Result<(GpuBuffer, GpuPart)> {
        let start = reader.position;
        self.memory = reader.fill_by_rdma(self.memory).await?;
        let landed = self.memory.split_to((reader.position - start) as usize);
        reader.count_received(landed.len());
        reader.attempts.call.trace.update(|report| report.gpu_direct = Some(path));
        Ok((landed, self))
    }

    /// Moves memory from the front of this part to `landed` as it is filled. Returns false if the range was ignored.
    async fn land_by_staging(
        &mut self,
        reader: &mut RangeReader,
        landed: &mut GpuBuffer,
        sum: &mut Option<RunningChecksum>,
    ) -> Result<bool> {
        let (call, before, mut honoured) = (Arc::clone(&reader.attempts.call), landed.len(), true);
        let mut inflow = match self.inflow.take() {
            Some(inflow) => inflow,
            None => {
                if reader.body.is_none() {
                    reader.release();
                }
                reader.idle_while(self.open_inflow(&call)).await?
            }
        };
        while !self.memory.is_empty() && Some(reader.position) != reader.end {
            let mut chunk = call.on_gpu(inflow.free_chunk()).await?;
            chunk.truncate(self.memory.len());
            let Filled::Bytes(chunk) = reader.try_fill(chunk, None).await? else {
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
        reader: &mut RangeReader,
        algorithm: Option<ChecksumAlgorithm>,
    ) -> Result<(Filled<GpuPart>, Option<Checksum>)> {
        let (start, mut sum, mut landed) =
            (reader.position, algorithm.map(RunningChecksum::new), self.memory.split_to(0));
        if let (&GpuRoute::Direct(path), None) = (&self.route, &reader.body) {
            (landed, self) = self.land_directly(reader, path).await?;
            // Staging is never waited for in a permit. Other parts go on moving meanwhile.
            reader.release();
            if let Some(sum) = sum.as_mut().filter(|_| !landed.is_empty()) {
                reader.attempts.call.on_gpu(landed.view().scan(|_, chunk| sum.update(chunk))).await?;
            }
        }
        if self.memory.is_empty() {
            // Ends the reply of an empty object, and the reader's turn.
            reader.try_fill(Buffer::new(0), None).await?;
        } else if !self.land_by_staging(reader, &mut landed, &mut sum).await? {
            reader.position = start;
            landed.unsplit(self.memory).expect("it was split from there");
            return Ok((Filled::RangeIgnored(GpuPart { memory: landed, ..self }), None));
        }
        Ok((Filled::Bytes(self.sibling(landed)), sum.map(RunningChecksum::finish)))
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
