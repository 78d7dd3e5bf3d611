//! Giving memory to the NIC with no request: to register it, or to show its token.

use super::RdmaSender;
use crate::Result;
use crate::protocol::rdma::dialect::Dialect;
use crate::protocol::rdma::token::QueuePairToken;
use objring_runtime::gpu::GpuBytes;
use objring_runtime::rdma::{GpuRegistration, Lease, Memory};
use std::io;

impl RdmaSender {
    /// The outer error is for memory that could not be taken back.
    pub(crate) async fn register_gpu(&self, bytes: GpuBytes) -> Result<io::Result<GpuRegistration>> {
        loop {
            let memory = Memory::GpuReadable(bytes.clone());
            let fits = self.devices.fits(&memory);
            let (device, ticket) = self.devices.take(&fits, false).await;
            let lease = Lease::new(device, memory);
            let registration = lease.register_gpu().await;
            super::end(lease).await?;
            match registration {
                Err(cause) if !device.is_active() && self.devices.set_aside(&ticket, &fits, &cause) => {}
                registration => return Ok(registration),
            }
        }
    }

    /// The token of a transfer in `dialect`. It opens nothing, since its lease has ended.
    pub(crate) async fn sample_token(&self, dialect: Dialect, memory: Memory) -> Result<io::Result<String>> {
        let device = self.device_for(&memory);
        let lease = Lease::new(device, memory);
        let token = match dialect {
            Dialect::RcV2 => {
                self.session_token(device, &lease).await.map(|(token, ..)| QueuePairToken::to_string(&token))
            }
            _ => self.make_token(dialect, device, &lease).await.map(|(_, token)| token),
        };
        super::end(lease).await.map(|_| token)
    }
}
