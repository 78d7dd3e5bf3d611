//! Where the caller wants a tensor.

use super::contents::Contents;
use super::layout::Layout;
use super::{TensorInfo, TensorMemory, about_tensor, plan};
use crate::{Buffer, Client, Error, ErrorKind, Gpu, GpuBuffer, Result};
use std::ops::Range;

/// A tensor, or one slice of it, and the memory that it goes to.
#[derive(Debug)]
#[must_use = "give it to `Model::load`"]
pub struct Placement {
    name: String,
    slice: Option<(usize, Range<usize>)>,
    place: Place,
}

#[derive(Debug)]
pub(super) enum Place {
    Host,
    Gpu(Gpu),
    Given(TensorMemory),
}

/// A placement that has passed its checks.
pub(super) struct Checked {
    /// With the slice's shape.
    pub(super) info: TensorInfo,
    pub(super) layout: Layout,
    pub(super) place: Place,
    /// It is on a GPU, and the client forbids staging.
    pub(super) direct_only: bool,
}

impl Placement {
    /// The tensor `name` goes to new host memory.
    pub fn host(name: impl Into<String>) -> Placement {
        Placement::new(name, Place::Host)
    }

    /// The tensor `name` goes to new memory on `gpu`.
    pub fn gpu(name: impl Into<String>, gpu: &Gpu) -> Placement {
        Placement::new(name, Place::Gpu(gpu.clone()))
    }

    /// The tensor `name` goes to the front of `buffer`, which must be aligned to the size of an element.
    ///
    /// The buffer comes back in the [`Tensor`](super::Tensor). If the load fails or is dropped before that, the buffer
    /// is dropped once nothing can write to it any more.
    pub fn host_buffer(name: impl Into<String>, buffer: Buffer) -> Placement {
        Placement::new(name, Place::Given(TensorMemory::Host(buffer)))
    }

    /// As [`Placement::host_buffer`], on a GPU.
    pub fn gpu_buffer(name: impl Into<String>, buffer: GpuBuffer) -> Placement {
        Placement::new(name, Place::Given(TensorMemory::Gpu(buffer)))
    }

    /// Takes only the indices `range` of `dimension`, packed in row-major order. It replaces an earlier slice.
    pub fn slice(mut self, dimension: usize, range: Range<usize>) -> Placement {
        self.slice = Some((dimension, range));
        self
    }

    fn new(name: impl Into<String>, place: Place) -> Placement {
        Placement { name: name.into(), slice: None, place }
    }

    pub(super) fn check(self, model: &Contents, client: &Client) -> Result<Checked> {
        let refuse = |kind, fault: String| Error::new(kind, about_tensor(&self.name, fault));
        let stored =
            model.tensor(&self.name).ok_or_else(|| refuse(ErrorKind::NotFound, "is not in the model".into()))?;
        let (mut info, mut layout) = (stored.clone(), Layout::whole(stored));
        if let Some((dimension, range)) = &self.slice {
            layout =
                Layout::slice(stored, *dimension, range).map_err(|fault| refuse(ErrorKind::InvalidInput, fault))?;
            info.shape[*dimension] = range.len();
        }
        if let Place::Given(memory) = &self.place {
            let (size, len, address) = (layout.size(), memory.len(), memory.as_ptr());
            if size > len as u64 {
                return Err(refuse(ErrorKind::BufferTooSmall, format!("needs {size} bytes, and its buffer has {len}")));
            }
            let alignment = info.dtype.bits().div_ceil(8) as usize;
            // Frameworks give an empty tensor any address.
            if len > 0 && !address.addr().is_multiple_of(alignment) {
                let fault = format!("has a buffer at {address:p}, which is not aligned to {alignment} bytes");
                return Err(refuse(ErrorKind::InvalidInput, fault));
            }
        }
        let on_gpu = matches!(self.place, Place::Gpu(_) | Place::Given(TensorMemory::Gpu(_)));
        let direct_only = on_gpu && !client.allows_gpu_staging();
        if direct_only && !plan::can_go_direct(&layout) {
            let fault =
                format!("has a slice in runs of {} bytes, which needs staging, and that is forbidden", layout.run);
            return Err(refuse(ErrorKind::InvalidInput, fault));
        }
        Ok(Checked { info, layout, place: self.place, direct_only })
    }
}

impl Place {
    pub(super) async fn into_memory(self, len: u64) -> Result<TensorMemory> {
        Ok(match self {
            Place::Host => TensorMemory::Host(host_memory(len)?),
            Place::Gpu(gpu) => TensorMemory::Gpu(gpu.alloc(len as usize).await?),
            Place::Given(memory) => memory,
        })
    }
}

pub(super) fn host_memory(len: u64) -> Result<Buffer> {
    let refused = |cause| Error::caused(ErrorKind::Io, format_args!("cannot allocate {len} bytes"), cause);
    Buffer::for_overwrite(len as usize).map_err(refused)
}
