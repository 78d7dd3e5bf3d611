//! Fills a GPU's memory: written there by the NIC, or received a chunk at a time into pinned staging.

use super::range_reader::RangeReader;
use crate::engine::rdma::GpuRoute;
use crate::{GpuPath, Result};
use objring_runtime::gpu::{GpuBuffer, Inflow};

/// Each chunk is an RDMA transfer of its own, which costs far more to set up than a receive does.
const RDMA_CHUNK_BYTES: usize = 4 << 20;

impl RangeReader {
    pub(super) async fn fill_on_gpu(&mut self, mut memory: GpuBuffer) -> Result<()> {
        let route = self.version.gpu_route.get().cloned().unwrap_or(GpuRoute::Tcp);
        if let (&GpuRoute::Direct(path), None) = (&route, &self.body) {
            memory = self.fill_directly(memory, path).await?;
        }
        if memory.is_empty() { Ok(()) } else { self.fill_by_staging(memory, &route).await }
    }

    /// Lets the NIC write what it will, and gives the rest of the memory.
    async fn fill_directly(&mut self, memory: GpuBuffer, path: GpuPath) -> Result<GpuBuffer> {
        let (call, start) = (self.call(), self.position);
        let mut rest = self.fill_by_rdma(memory).await?;
        let landed = rest.split_to((self.position - start) as usize);
        self.count_received(landed.len());
        call.trace.update(|report| report.gpu_direct = Some(path));
        // Other parts go on moving meanwhile.
        self.release();
        if let Some(checksum) = self.checksum.as_mut().filter(|_| !landed.is_empty()) {
            call.on_gpu(landed.view().scan(|_, chunk| checksum.update(chunk))).await?;
        }
        Ok(rest)
    }

    async fn fill_by_staging(&mut self, mut memory: GpuBuffer, route: &GpuRoute) -> Result<()> {
        let (call, start) = (self.call(), self.position);
        call.check_staging_is_allowed(route)?;
        let chunk_size = if matches!(route, GpuRoute::Tcp) { Inflow::CHUNK_BYTES } else { RDMA_CHUNK_BYTES };
        let mut inflow = self.idle_while(call.on_gpu(Inflow::open(memory.gpu(), memory.len(), chunk_size))).await?;
        while !memory.is_empty() && Some(self.position) != self.end {
            let mut chunk = call.on_gpu(inflow.free_chunk()).await?;
            chunk.truncate(memory.len());
            let chunk = self.fill(chunk).await?;
            let destination = memory.split_to(chunk.len());
            inflow.copy(chunk, &destination);
        }
        call.on_gpu(inflow.finish()).await?;
        call.trace.update(|report| report.staged_bytes += self.position - start);
        Ok(())
    }
}
