//! A call's waits for a GPU.

use super::call::Call;
use crate::protocol::s3::payload::Payload;
use crate::{Error, Result};
use objring_runtime::gpu::{GpuBytes, GpuError};

impl Call {
    /// Waits for the GPU, and counts that time.
    pub(crate) async fn on_gpu<T>(&self, work: impl Future<Output = Result<T, GpuError>>) -> Result<T> {
        Ok(self.trace.timed(|time| &mut time.gpu, work).await?)
    }

    /// Copies `bytes` to staging, which is held until the payload is dropped. The caller must hold no permit.
    pub(crate) async fn stage(&self, bytes: &GpuBytes) -> Result<Payload> {
        let (gpu, len) = (bytes.gpu(), bytes.len());
        if len > gpu.staging_size() {
            let size = gpu.staging_size();
            return Err(Error::limit(format!("a part of {len} bytes does not fit the GPU's staging size of {size}")));
        }
        Ok(self.on_gpu(async { bytes.copy_to(gpu.stage(len).await?).await }).await?.into())
    }
}
