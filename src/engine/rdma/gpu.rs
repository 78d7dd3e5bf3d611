//! Whether a GPU's memory goes to the NIC itself, or through staging.

use super::write::goes_as_a_part;
use crate::engine::job::{Rdma, RdmaState};
use crate::engine::request::Attempts;
use crate::engine::{Call, Tenant};
use crate::protocol::s3::Request;
use crate::protocol::s3::get::{self, ObjectRef};
use crate::{Error, ErrorKind, GpuPath, Result};
use objring_runtime::gpu::GpuBytes;
use objring_runtime::rdma::{GpuRegistration, Memory};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How a call's bytes are expected to travel. A part that cannot take a way falls to the next.
#[derive(Clone)]
pub(crate) enum GpuRoute {
    Direct(GpuPath),
    /// By RDMA through staging, since the NIC cannot reach the memory for this reason.
    Staged(Arc<str>),
    Tcp,
}

pub(crate) async fn route_of_read(attempts: &mut Attempts, source: &ObjectRef, memory: GpuBytes) -> Result<GpuRoute> {
    let call = Arc::clone(&attempts.call);
    let rdma = call.tenant.rdma().expect("only a client with RDMA gets here");
    match rdma.dialect_for_reads(attempts, source).await.map_err(get::explain_later_refusal)? {
        Ok(_) => route(&call, memory).await,
        Err(reason) => rdma.fall_back(&call, &reason).map(|()| GpuRoute::Tcp),
    }
}

/// `part` is like the parts that would carry `memory`. A `whole` object may also go in a single PUT.
pub(crate) async fn route_of_write(
    call: &Arc<Call>,
    part: &Request,
    whole: Option<&Request>,
    memory: GpuBytes,
) -> Result<GpuRoute> {
    let len = memory.len() as u64;
    if !call.wants_rdma(len) {
        return Ok(GpuRoute::Tcp);
    }
    let (rdma, mut attempts) =
        (call.tenant.rdma().expect("only a client with RDMA wants it"), Attempts::new(call, None));
    let (request, is_part) = match whole {
        Some(whole) if !goes_as_a_part(call, &whole.headers, len).await? => (whole, false),
        _ => (part, true),
    };
    let len = if whole.is_some() { len } else { len.min(call.tenant.tuning.part_size) };
    if let Err(reason) = rdma.dialect_for(&mut attempts, request, len, is_part).await? {
        return Ok(GpuRoute::Staged(reason));
    }
    if !is_part && !rdma.single_puts && call.tenant.tuning.upload_digests {
        return Ok(GpuRoute::Staged("the server would store the bytes before they could be checked".into()));
    }
    if let Some(reason) = call.capabilities().rdma.objection_to_direct_uploads() {
        return Ok(GpuRoute::Staged(reason));
    }
    let route = route(call, memory).await?;
    // A short last part is not worth staging on its own.
    call.rdma_at_any_size.fetch_or(matches!(route, GpuRoute::Direct(_)), Relaxed);
    Ok(route)
}

async fn route(call: &Call, memory: GpuBytes) -> Result<GpuRoute> {
    Ok(match call.trace.timed(|time| &mut time.gpu, call.tenant.register(memory)).await? {
        (GpuPath::Staged, reason) => GpuRoute::Staged(reason.unwrap_or_default().into()),
        (path, _) => GpuRoute::Direct(path),
    })
}

impl Tenant {
    /// Registers a GPU's memory with the NIC. Gives the path that it got, and why that is no better one.
    pub(crate) async fn register(&self, memory: GpuBytes) -> Result<(GpuPath, Option<String>)> {
        // Where the NIC cannot take the whole allocation, what counts is whether it takes a part.
        let part = memory.slice(..memory.len().min(self.tuning.part_size as usize));
        let found = match self.usable_rdma() {
            Ok(_) if part.is_empty() => Err("there are no bytes to register".to_owned()),
            Ok(rdma) => {
                let registering = memory.gpu().unless_stuck("a registration", rdma.sender.register_gpu(part));
                registering.await??.map_err(|cause| cause.to_string())
            }
            Err(reason) => Err(reason.to_owned()),
        };
        tracing::debug!(?found, "registered GPU memory");
        match found {
            Ok(GpuRegistration::DmaBuf) => Ok((GpuPath::DmaBuf, None)),
            Ok(GpuRegistration::Region(reason)) => Ok((GpuPath::Region, Some(reason))),
            Err(reason) if self.tuning.gpu_staging => Ok((GpuPath::Staged, Some(reason))),
            Err(reason) => Err(staging_is_forbidden(&reason)),
        }
    }

    /// The token that would open `memory` to a server, in the first dialect that the NIC can speak.
    pub(crate) async fn sample_token(&self, memory: impl Fn() -> Memory) -> Result<String> {
        let rdma = self.usable_rdma().map_err(|reason| Error::caused(ErrorKind::Rdma, "cannot use RDMA", reason))?;
        let mut reasons = Vec::new();
        for &dialect in &rdma.dialects {
            match rdma.sender.sample_token(dialect, memory()).await? {
                Ok(token) => return Ok(token),
                Err(cause) => reasons.push(format!("{dialect}: {cause}")),
            }
        }
        Err(Error::caused(ErrorKind::Rdma, "cannot make an RDMA token", reasons.join("; ")))
    }

    fn usable_rdma(&self) -> Result<&Rdma, &str> {
        match &self.rdma {
            RdmaState::Ready(rdma) => Ok(rdma),
            RdmaState::Unavailable(reason) => Err(reason),
            RdmaState::Unwanted => Err("the client is set to use TCP"),
        }
    }
}

impl Call {
    /// Marks a call whose bytes are a GPU's.
    pub(crate) fn begin_on_gpu(&self) {
        self.rdma_at_any_size.store(!self.tenant.tuning.gpu_staging, Relaxed);
    }

    pub(crate) fn check_staging_is_allowed(&self, route: &GpuRoute) -> Result<()> {
        match route {
            _ if self.tenant.tuning.gpu_staging => Ok(()),
            GpuRoute::Staged(reason) => Err(staging_is_forbidden(reason)),
            _ => {
                let reason = self.trace.update(|report| report.fallback_reason.clone());
                let otherwise = self.tenant.usable_rdma().err().unwrap_or("RDMA did not carry the bytes");
                Err(staging_is_forbidden(reason.as_deref().unwrap_or(otherwise)))
            }
        }
    }
}

fn staging_is_forbidden(reason: &str) -> Error {
    Error::new(ErrorKind::Gpu, format!("staging is forbidden, and the NIC cannot move the GPU's bytes: {reason}"))
}
