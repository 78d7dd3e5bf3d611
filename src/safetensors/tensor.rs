//! A tensor that has landed, and its memory.

use super::{Dtype, TensorInfo};
use crate::{Buffer, Gpu, GpuBuffer, Report};
use std::sync::Arc;

/// A tensor or a slice, whole and in its place. On a GPU, its bytes are visible to any later work.
#[derive(Debug)]
pub struct Tensor {
    pub(super) info: TensorInfo,
    pub(super) size: usize,
    pub(super) placement: usize,
    pub(super) memory: TensorMemory,
    pub(super) reports: Vec<Arc<Report>>,
    pub(super) gathered: bool,
}

/// The memory that holds a [`Tensor`] at its front.
#[derive(Debug)]
#[non_exhaustive]
pub enum TensorMemory {
    /// Host memory.
    Host(Buffer),
    /// A GPU's memory.
    Gpu(GpuBuffer),
}

impl Tensor {
    /// The name.
    pub fn name(&self) -> &str {
        self.info.name()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.info.dtype()
    }

    /// The shape of what was placed: of the slice, if it is one.
    pub fn shape(&self) -> &[usize] {
        self.info.shape()
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size as u64
    }

    /// The host or device address of the first element. New memory that is not empty is aligned to 256 bytes.
    pub fn as_ptr(&self) -> *const u8 {
        self.memory.as_ptr()
    }

    /// The GPU that it is on, if any.
    pub fn gpu(&self) -> Option<&Gpu> {
        match &self.memory {
            TensorMemory::Host(_) => None,
            TensorMemory::Gpu(buffer) => Some(buffer.gpu()),
        }
    }

    /// The bytes, if they are in host memory.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.memory {
            TensorMemory::Host(buffer) => Some(&buffer[..self.size]),
            TensorMemory::Gpu(_) => None,
        }
    }

    /// The position of its placement among those given to [`Model::load`](super::Model::load).
    pub fn placement(&self) -> usize {
        self.placement
    }

    /// How the downloads that carried its bytes went. A download may have carried other tensors too.
    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter().map(Arc::as_ref)
    }

    /// Whether any of its bytes were fetched to other host memory first, and copied from there.
    pub fn gathered(&self) -> bool {
        self.gathered
    }

    /// The memory. A buffer of the caller's comes back at the length that it was given with.
    pub fn into_memory(self) -> TensorMemory {
        self.memory
    }
}

impl TensorMemory {
    pub(super) fn len(&self) -> usize {
        match self {
            TensorMemory::Host(buffer) => buffer.len(),
            TensorMemory::Gpu(buffer) => buffer.len(),
        }
    }

    pub(super) fn as_ptr(&self) -> *const u8 {
        match self {
            TensorMemory::Host(buffer) => buffer.as_ptr(),
            TensorMemory::Gpu(buffer) => buffer.as_ptr(),
        }
    }

    pub(super) fn split_to(&mut self, len: usize) -> TensorMemory {
        match self {
            TensorMemory::Host(buffer) => TensorMemory::Host(buffer.split_to(len)),
            TensorMemory::Gpu(buffer) => TensorMemory::Gpu(buffer.split_to(len)),
        }
    }

    pub(super) fn joined(mut self, next: TensorMemory) -> TensorMemory {
        let adjacent = match (&mut self, next) {
            (TensorMemory::Host(front), TensorMemory::Host(next)) => front.unsplit(next).is_ok(),
            (TensorMemory::Gpu(front), TensorMemory::Gpu(next)) => front.unsplit(next).is_ok(),
            _ => false,
        };
        assert!(adjacent, "pieces are joined in the order in which they were split");
        self
    }
}
