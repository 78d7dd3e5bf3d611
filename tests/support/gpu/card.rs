//! One GPU as objring has it and as the application sees it. It needs the modules `gpu` and `support` beside it.
#![allow(dead_code)]

use crate::gpu::Library;
use crate::gpu::vendor::Device;
use crate::support::destination::{Destination, GUARD, GUARD_BYTES, Outcome, is_untouched};
use objring::{Get, Gpu, GpuBuffer, GpuBuilder, GpuBytes};

pub struct Card {
    pub gpu: Gpu,
    pub device: Device,
}

/// The memory on both sides of a buffer.
pub struct Guards([GpuBuffer; 2]);

impl Card {
    pub fn open(library: &Library, index: usize) -> Card {
        Card::with(library, index, |settings| settings)
    }

    pub fn with(library: &Library, index: usize, change: impl FnOnce(GpuBuilder) -> GpuBuilder) -> Card {
        Card { gpu: change(library.settings()).open(index).unwrap(), device: library.device(index) }
    }

    /// A buffer at an odd address. It and its surroundings hold [`GUARD`].
    pub async fn guarded(&self, len: usize) -> (GpuBuffer, Guards) {
        let mut after = self.gpu.alloc(len + 2 * GUARD_BYTES).await.unwrap();
        let pattern = vec![GUARD; after.len().min(8 << 20)];
        for at in (0..after.len()).step_by(pattern.len()) {
            self.device.poke(after.as_ptr().addr() + at, &pattern[..pattern.len().min(after.len() - at)]);
        }
        let (before, buffer) = (after.split_to(GUARD_BYTES), after.split_to(len));
        (buffer, Guards([before, after]))
    }

    #[track_caller]
    pub fn assert_intact(&self, guards: &Guards) {
        assert!(guards.0.iter().all(|guard| is_untouched(&self.peek(guard))), "bytes were written outside the buffer");
    }

    pub fn peek(&self, buffer: &GpuBuffer) -> Vec<u8> {
        self.device.peek(buffer.as_ptr().addr(), buffer.len())
    }

    /// `bytes` in device memory, at an odd address.
    pub async fn holding(&self, bytes: &[u8]) -> GpuBytes {
        let (buffer, _) = self.guarded(bytes.len()).await;
        self.device.poke(buffer.as_ptr().addr(), bytes);
        buffer.into_bytes()
    }

    /// Downloads into `len` bytes between guards, and looks at the device as soon as the future resolves.
    pub async fn fill(&self, get: Get, len: usize) -> Outcome {
        let (buffer, guards) = self.guarded(len).await;
        let address = buffer.as_ptr().addr();
        let result = get.fill(buffer).await;
        let mut bytes = self.device.peek(address, len);
        let (result, back) = match result {
            Ok(filled) => (Ok(filled.report().clone()), filled.into_buffer()),
            Err(failure) => {
                let (error, back) = failure.into_parts();
                let back = back.unwrap_or_else(|| panic!("the buffer did not come back from {error}"));
                (Err(error), back)
            }
        };
        assert_eq!((back.as_ptr().addr(), back.len()), (address, len), "another buffer came back");
        self.assert_intact(&guards);
        let rest = bytes.split_off(result.as_ref().map_or(len, |report| report.bytes() as usize));
        assert!(is_untouched(&rest), "bytes were written past the end of the object");
        Outcome { destination: Destination::Buffer, bytes: bytes.into(), result }
    }
}
