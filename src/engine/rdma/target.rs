//! The memory that an RDMA read lands in, and the canary that shows whether it did.

use crate::Result;
use objring_runtime::Buffer;
use objring_runtime::gpu::GpuBuffer;
use objring_runtime::rdma::Memory;

/// Random bytes at both ends of a destination. Most dialects give no completion, so only their loss shows a write.
pub(crate) type Canary = [u8; CANARY_BYTES];

const CANARY_BYTES: usize = 16;

pub(crate) trait Target: Sized {
    /// Whether staging can take over if the NIC cannot be given this memory.
    const IS_ON_A_GPU: bool;

    fn size(&self) -> u64;
    fn split_at(&mut self, at: u64) -> Self;
    fn rejoin(&mut self, rest: Self);
    fn into_memory(self) -> Memory;
    fn from_memory(memory: Memory) -> Self;
    /// Memory that is too short for a canary is cleared, so that at least it shows nothing of an earlier object.
    async fn plant(&mut self, canary: &Canary) -> Result<()>;
    async fn still_holds(&self, canary: &Canary) -> Result<bool>;
}

macro_rules! divisions {
    ($variant:ident) => {
        fn size(&self) -> u64 {
            self.len() as u64
        }

        fn split_at(&mut self, at: u64) -> Self {
            self.split_off(at as usize)
        }

        fn rejoin(&mut self, rest: Self) {
            self.unsplit(rest).expect("it was split from there");
        }

        fn into_memory(self) -> Memory {
            Memory::$variant(self)
        }

        fn from_memory(memory: Memory) -> Self {
            let Memory::$variant(back) = memory else { unreachable!("memory comes back as it went in") };
            back
        }
    };
}

impl Target for Buffer {
    const IS_ON_A_GPU: bool = false;

    divisions!(Writable);

    async fn plant(&mut self, canary: &Canary) -> Result<()> {
        match self.first_chunk_mut() {
            Some(first) => *first = *canary,
            None => self.fill(0),
        }
        if let Some(last) = self.last_chunk_mut() {
            *last = *canary;
        }
        Ok(())
    }

    async fn still_holds(&self, canary: &Canary) -> Result<bool> {
        Ok([self.first_chunk(), self.last_chunk()].contains(&Some(canary)))
    }
}

/// These few bytes bypass staging, for which a request that holds a permit must not wait.
impl Target for GpuBuffer {
    const IS_ON_A_GPU: bool = true;

    divisions!(GpuWritable);

    async fn plant(&mut self, canary: &Canary) -> Result<()> {
        let Some(last) = self.len().checked_sub(CANARY_BYTES) else {
            self.copy_from(0..self.len(), Buffer::new(CANARY_BYTES)).await?;
            return Ok(());
        };
        let host = self.copy_from(0..CANARY_BYTES, canary.to_vec().into()).await?;
        self.copy_from(last..self.len(), host).await?;
        Ok(())
    }

    /// As this is work submitted after the NIC's writes, it also makes them visible to later kernels.
    async fn still_holds(&self, canary: &Canary) -> Result<bool> {
        let (bytes, len) = (self.view(), self.len().min(CANARY_BYTES));
        let ends = [0, self.len() - len].map(|at| bytes.slice(at..at + len).copy_to(Buffer::new(len)));
        let mut found = false;
        for end in ends {
            found |= *end.await? == *canary;
        }
        Ok(found)
    }
}
