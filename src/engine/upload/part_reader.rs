//! Gets the parts of a source ready to be sent: it finds them memory, stages a GPU's, and checks a stated CRC.

use super::gpu;
use super::send::with_crc;
use crate::data::{Part, Source};
use crate::engine::Call;
use crate::engine::rdma::GpuRoute;
use crate::engine::scheduler::{Class, Holder};
use crate::protocol::s3::checksum::Checksum;
use crate::protocol::s3::headers::Headers;
use crate::protocol::s3::put::Integrity;
use crate::{Error, ErrorKind, Result};
use objring_runtime::Buffer;
use std::sync::Arc;

pub(super) struct PartReader<'a, S> {
    source: &'a mut S,
    pub(super) integrity: Integrity,
    /// The way of all parts, if they are of one GPU's memory.
    pub(super) route: Option<GpuRoute>,
    /// The last part is held back unless all of them have this CRC.
    stated: Option<Checksum>,
    total: Option<Checksum>,
    holder: Holder,
    is_first: bool,
}

impl<'a, S: Source> PartReader<'a, S> {
    pub(super) fn new(call: &Call, source: &'a mut S, stated: Option<Checksum>) -> PartReader<'a, S> {
        let (integrity, holder) = (call.tenant.tuning.integrity, source.buffer_len().map(|_| Holder::new()));
        PartReader {
            source,
            integrity,
            route: None,
            stated,
            total: None,
            holder: holder.unwrap_or_default(),
            is_first: true,
        }
    }

    pub(super) fn running_max(&self, call: &Call) -> usize {
        if self.source.buffer_len().is_some() { call.tenant.parts_held_max() } else { call.tenant.requests_max + 1 }
    }

    /// The caller must hold no permit.
    pub(super) async fn next(&mut self, call: &Arc<Call>, headers: &Headers) -> Result<Part> {
        let mut part = match self.source.buffer_len() {
            None => self
                .source
                .next(None, &call.trace)
                .await
                .map(|part| Part { payload: call.watched(part.payload), ..part })?,
            Some(len) => Box::pin(self.read(call, len)).await?,
        };
        let is_whole = std::mem::take(&mut self.is_first) && part.last;
        if part.payload.on_gpu().is_some() || self.stated.is_some() {
            part = Box::pin(self.prepare(call, headers, part, is_whole)).await?;
        }
        Ok(part)
    }

    async fn read(&mut self, call: &Call, len: u64) -> Result<Part> {
        let permit = call.reserve(call.need(self.holder, Class::Whole, len)?).await?;
        let no_memory = |cause| Error::caused(ErrorKind::Io, format!("cannot allocate {len} bytes"), cause);
        let part = self.source.next(Some(Buffer::for_overwrite(len as usize).map_err(no_memory)?), &call.trace).await?;
        Ok(Part { held: Some(Box::new(permit)), ..part })
    }

    async fn prepare(&mut self, call: &Arc<Call>, headers: &Headers, mut part: Part, is_whole: bool) -> Result<Part> {
        if let Some(bytes) = part.payload.on_gpu() {
            let route = match &self.route {
                Some(route) => route.clone(),
                None => gpu::route(call, headers, self.integrity, bytes, is_whole).await?,
            };
            // The server's checksum of the only part will show whether a stated one is right.
            let summed = self.integrity.checksum || call.tenant.tuning.upload_digests;
            part.payload = gpu::prepare(call, &route, bytes, summed, self.stated.filter(|_| is_whole)).await?;
        }
        let Some(stated) = self.stated else { return Ok(part) };
        part.payload = with_crc(part.payload).await;
        let crc = part.payload.known_crc().expect("with a stated CRC, a GPU's bytes are summed");
        Checksum::append(&mut self.total, crc, part.payload.len());
        self.total.filter(|_| part.last).map_or(Ok(()), |total| stated.verify_stated(total)).map(|()| part)
    }
}
