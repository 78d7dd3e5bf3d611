//! Opening a GPU.

use super::api::Raw;
use super::device::{Gpu, Opened};
use super::library::{self, Library};
use super::session::{Keeper, Session};
use super::{GpuError, GpuVendor};
use crate::fork::PerProcess;
use crate::lock;
use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

const STAGING_BYTES: RangeInclusive<usize> = 1 << 20..=16 << 30;

/// The settings of a [`Gpu`].
#[derive(Clone, Debug)]
#[must_use = "call `open`"]
pub struct GpuBuilder {
    library: Option<(GpuVendor, PathBuf)>,
    pub(super) staging_bytes: usize,
    pub(super) copy_timeout: Duration,
}

impl Default for GpuBuilder {
    fn default() -> GpuBuilder {
        GpuBuilder { library: None, staging_bytes: 64 << 20, copy_timeout: Duration::from_secs(20) }
    }
}

impl GpuBuilder {
    /// Uses this library and no other. The default is those that `OBJRING_CUDA_LIBRARY` and `OBJRING_HIP_LIBRARY`
    /// name, or else the system's, of which the first with a GPU is taken: CUDA, then HIP.
    pub fn library(mut self, vendor: GpuVendor, path: impl Into<PathBuf>) -> GpuBuilder {
        self.library = Some((vendor, path.into()));
        self
    }

    /// The pinned host memory through which all copies to and from this GPU pass, from 1 MiB to 16 GiB.
    /// The default is 64 MiB.
    pub fn staging_size(mut self, bytes: usize) -> GpuBuilder {
        self.staging_bytes = bytes;
        self
    }

    /// How long a copy, or a wait for the caller's stream, may take before it counts as stuck. The default is 20 s.
    ///
    /// An allocation or a registration gets as long, and at least 2 s.
    pub fn copy_timeout(mut self, limit: Duration) -> GpuBuilder {
        self.copy_timeout = limit;
        self
    }

    /// How many GPUs there are. None is an error, which says what was looked for. It blocks.
    pub fn count(&self) -> Result<usize, GpuError> {
        library::choose(self.library.as_ref()).map(|(_, count)| count)
    }

    /// Opens the GPU with this number, in the primary context, which the CUDA runtime and PyTorch use too.
    ///
    /// It blocks, so call it at start-up. A GPU that is open already with the same settings is shared.
    pub fn open(&self, index: usize) -> Result<Gpu, GpuError> {
        static OPEN: PerProcess<Mutex<Vec<Weak<Opened>>>> = PerProcess::new();
        let (library, count) = self.choose()?;
        if index >= count {
            let vendor = library.vendor;
            return Err(GpuError::new(format!("there is no GPU {index}: {vendor} lists {count}, numbered from 0")));
        }
        let mut open = lock(OPEN.get());
        open.retain(|opened| opened.strong_count() > 0);
        if let Some(same) = open.iter().filter_map(Weak::upgrade).find(|opened| opened.is(library, index, self)) {
            return Ok(Gpu(same));
        }
        let context = library.explain(library.api.retain(index as i32))?;
        // SAFETY: the context was retained just now, for the session to release.
        let session = unsafe { Session::new(library, context, Keeper::Primary(index as i32)) };
        Gpu::start(session, index, self).inspect(|gpu| open.push(Arc::downgrade(&gpu.0)))
    }

    /// Opens the GPU of a CUDA context that the application has made, and works in that context. It blocks.
    ///
    /// # Safety
    /// `context` must be a `CUcontext` of the same library, which is not destroyed before `owner` is dropped.
    pub unsafe fn open_context(
        &self,
        context: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Gpu, GpuError> {
        let (library, _) = self.choose()?;
        if library.vendor != GpuVendor::Cuda {
            return Err(GpuError::new("only CUDA has contexts: under HIP, open the GPU by its number"));
        }
        // SAFETY: as the caller promises.
        let session = unsafe { Session::new(library, Raw::of(context), Keeper::Caller { _owner: Box::new(owner) }) };
        let index = session.call(|api| api.current_index())?;
        Gpu::start(session, index as usize, self)
    }

    fn choose(&self) -> Result<(&'static Library, usize), GpuError> {
        if !STAGING_BYTES.contains(&self.staging_bytes) {
            let bytes = self.staging_bytes;
            return Err(GpuError::new(format!("the staging size must be from 1 MiB to 16 GiB, not {bytes} bytes")));
        }
        if self.copy_timeout.is_zero() {
            return Err(GpuError::new("the copy timeout must not be zero"));
        }
        library::choose(self.library.as_ref())
    }
}
