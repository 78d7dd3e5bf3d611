//! GPU memory and the client's NIC.

use super::Client;
use crate::engine::Tenant;
use crate::protocol::s3::payload::Payload;
use crate::{Error, GpuBuffer, GpuPath, Result};
use objring_runtime::rdma::Memory;
use std::sync::Arc;

/// How a buffer's bytes will reach its GPU when they come by RDMA.
#[derive(Clone, Debug)]
pub struct Registration {
    path: GpuPath,
    reason: Option<String>,
}

impl Registration {
    /// The best path that worked.
    pub fn path(&self) -> GpuPath {
        self.path
    }

    /// Why it is not [`GpuPath::DmaBuf`].
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

impl Client {
    /// Registers a buffer with the RDMA NIC ahead of its first transfer, which would otherwise do so.
    ///
    /// It tries a dma-buf, then a plain memory region, and then settles for staging, unless
    /// [`gpu_staging`](super::ClientBuilder::gpu_staging) forbids that. The registration gives no peer any access,
    /// and lasts until the memory is freed.
    pub fn register(&self, buffer: &GpuBuffer) -> impl Future<Output = Result<Registration>> + Send + use<> {
        let memory = buffer.view();
        self.clone().on_a_ring(async move |tenant| {
            tenant.register(memory).await.map(|(path, reason)| Registration { path, reason })
        })
    }

    /// Registers these bytes, and shows the token that a server would be sent for them. It contacts nothing.
    ///
    /// The token opens nothing: its access has been revoked. For a GPU that the NIC cannot reach, it is that of a
    /// staging buffer.
    #[doc(hidden)]
    pub fn sample_rdma_token<P>(&self, bytes: P) -> impl Future<Output = Result<String>> + Send + use<P>
    where
        P: Into<Payload>,
    {
        let bytes: Payload = bytes.into();
        self.clone().on_a_ring(async move |tenant| {
            let part = bytes.clone().split_to(tenant.tuning.part_size);
            let host = match part.on_gpu() {
                _ if part.is_empty() => return Err(Error::invalid("no bytes have no RDMA token")),
                Some(device) if tenant.register(device.clone()).await?.0 != GpuPath::Staged => {
                    return tenant.sample_token(|| Memory::GpuReadable(device.clone())).await;
                }
                Some(device) => device.gpu().stage(device.len().min(device.gpu().staging_size())).await?.into_bytes(),
                None => part.chunks().next().expect("it is not empty").clone(),
            };
            tenant.sample_token(|| Memory::Readable(host.clone())).await
        })
    }

    #[cfg(feature = "safetensors")]
    pub(crate) fn allows_gpu_staging(&self) -> bool {
        self.tenant.tuning.gpu_staging
    }

    async fn on_a_ring<T, F>(self, work: impl FnOnce(Arc<Tenant>) -> F + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + 'static,
    {
        self.tenant.check_process()?;
        let tenant = Arc::clone(&self.tenant);
        self.tenant.engine.nearest_ring().spawn(move || work(tenant)).await?
    }
}
