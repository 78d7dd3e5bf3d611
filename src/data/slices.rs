//! A sink of memory that exists already, on the host or a GPU: one buffer, or many with gaps between their offsets.

use super::sink::{Chunk, Place, Prefix, Sink, Urgency};
use crate::report::Trace;
use crate::{Error, ErrorKind, Result};
use futures_util::FutureExt;
use futures_util::future::Either;
use objring_runtime::Buffer;
use objring_runtime::gpu::GpuBuffer;
use smallvec::SmallVec;
use std::ops::Range;

/// Memory that a download can fill.
#[derive(Debug)]
pub enum Memory {
    Host(Buffer),
    Gpu(GpuBuffer),
}

pub(crate) struct Slices {
    /// Each with the offset of its first byte. They do not overlap, and the lowest is the last.
    unfilled: SmallVec<[(u64, Memory); 1]>,
}

impl Memory {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Memory::Host(buffer) => buffer.len() as u64,
            Memory::Gpu(buffer) => buffer.len() as u64,
        }
    }

    pub(crate) fn on_gpu(&self) -> Option<&GpuBuffer> {
        if let Memory::Gpu(buffer) = self { Some(buffer) } else { None }
    }

    pub(crate) fn split_to(&mut self, len: u64) -> Memory {
        match self {
            Memory::Host(buffer) => Memory::Host(buffer.split_to(len as usize)),
            Memory::Gpu(buffer) => Memory::Gpu(buffer.split_to(len as usize)),
        }
    }

    /// A stand-in, and a future that gives the memory back once nothing can touch it.
    pub(crate) fn lend(self) -> (Memory, impl Future<Output = Option<Memory>> + Send) {
        match self {
            Memory::Host(buffer) => {
                let (lent, loan) = buffer.lend();
                (Memory::Host(lent), Either::Left(loan.map(|back| back.map(Memory::Host))))
            }
            Memory::Gpu(buffer) => {
                let (lent, loan) = buffer.lend();
                (Memory::Gpu(lent), Either::Right(loan.map(|back| back.map(Memory::Gpu)).boxed()))
            }
        }
    }
}

impl Slices {
    /// `slices` are in the order of their offsets.
    pub(crate) fn new(slices: impl IntoIterator<Item = (u64, Memory), IntoIter: DoubleEndedIterator>) -> Slices {
        Slices { unfilled: slices.into_iter().rev().filter(|(_, memory)| memory.len() > 0).collect() }
    }

    /// Removes the memory of the first slice, as far as it is for bytes before `end`.
    fn take_before(&mut self, end: u64) -> Option<(u64, Memory)> {
        let (offset, memory) = self.unfilled.last_mut().filter(|(offset, _)| *offset < end)?;
        if memory.len() <= end - *offset {
            return self.unfilled.pop();
        }
        let start = std::mem::replace(offset, end);
        Some((start, memory.split_to(end - start)))
    }
}

impl Sink for Slices {
    fn place(&mut self, bytes: Range<u64>) -> Place {
        if let Some((next, _)) = self.unfilled.last().filter(|(next, _)| *next > bytes.start) {
            return Place::Gap(bytes.end.min(*next) - bytes.start);
        }
        match self.take_before(bytes.end) {
            Some((_, Memory::Host(buffer))) => Place::Host(buffer),
            Some((_, Memory::Gpu(buffer))) => Place::Gpu(buffer),
            // Only one more byte can show whether a body of no stated length ends here.
            None if bytes.end == u64::MAX => Place::Chunk(1, Urgency::Now),
            None => Place::Gap(bytes.end - bytes.start),
        }
    }

    async fn accept(&mut self, chunk: Chunk, _: &Trace) -> Result<()> {
        Err(Error::new(ErrorKind::BufferTooSmall, format!("the object is over the buffer's {} bytes", chunk.offset)))
    }

    fn split_to(&mut self, end: u64) -> Slices {
        let mut unfilled: SmallVec<_> = std::iter::from_fn(|| self.take_before(end)).collect();
        unfilled.reverse();
        Slices { unfilled }
    }

    fn lend(self) -> (Slices, impl Future<Output = Option<(Slices, Option<Prefix>)>>) {
        let lend = |(offset, memory): (u64, Memory)| {
            let (lent, loan) = memory.lend();
            ((offset, lent), (offset, loan))
        };
        let (unfilled, loans): (SmallVec<_>, Vec<_>) = self.unfilled.into_iter().map(lend).unzip();
        let back = async {
            let mut unfilled = SmallVec::new();
            for (offset, loan) in loans {
                unfilled.push((offset, loan.await?));
            }
            Some((Slices { unfilled }, None))
        };
        (Slices { unfilled }, back)
    }
}
