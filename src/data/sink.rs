//! The one thing that a download knows of its destination.

use crate::Result;
use crate::protocol::s3::checksum::Checksum;
use crate::report::Trace;
use bytes::Bytes;
use objring_runtime::Buffer;
use objring_runtime::gpu::GpuBuffer;
use std::ops::Range;
use std::task::{Context, Poll};

/// Small enough to be still in the cache when it is checksummed, written or copied.
pub(crate) const CHUNK_MAX_BYTES: u64 = 512 << 10;

/// Says where the bytes at an offset go, and hears when they are there.
pub(crate) trait Sink: Send + Sized + 'static {
    /// Whether a reader takes the bytes in order, so that those which come early must be held.
    const IS_PACED: bool = false;

    /// Where the first of `bytes` go. It is asked in the order of the offsets, and never for no bytes.
    fn place(&mut self, bytes: Range<u64>) -> Place;

    /// Takes the chunk that a [`Place::Chunk`] asked for.
    async fn accept(&mut self, chunk: Chunk, trace: &Trace) -> Result<()>;

    /// Splits off a sink for the bytes before `end`, which another thread can fill.
    fn split_to(&mut self, end: u64) -> Self;

    /// A stand-in, and a future for after every part of that has been dropped. It gives the sink back for another
    /// try, with what it keeps of the first, or `None` if a device may still write to it.
    fn lend(self) -> (Self, impl Future<Output = Option<(Self, Option<Prefix>)>>);

    /// No range is worth beginning at or past this offset yet.
    fn horizon(&mut self) -> u64 {
        u64::MAX
    }

    /// More ranges at once would only wait for each other. It grows only as one of them ends.
    fn ranges_max(&self) -> usize {
        usize::MAX
    }

    /// Ready once `place` or `horizon` might answer differently than last time.
    fn poll_moved(&mut self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Pending
    }

    /// All bytes have come, and are verified. It ends once none of them can be taken back any more.
    async fn finish(&mut self) {}
}

pub(crate) enum Place {
    /// Straight into this memory, which is dropped once it is filled.
    Host(Buffer),
    Gpu(GpuBuffer),
    /// This many are not wanted.
    Gap(u64),
    /// At most this many go into a chunk of the engine's memory.
    Chunk(u64, Urgency),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// Nothing can go on without them.
    Now,
    /// They are worth reading ahead.
    Soon,
    Later,
}

/// What a chunk's memory counts against, until it is dropped.
pub(crate) trait Permit: Send + Sync {
    /// From now on, only the caller can free it.
    fn park(&mut self);

    /// Whether it may be taken back.
    fn is_read_ahead(&self) -> bool;

    /// From now on it may not.
    fn secure(&mut self);
}

pub(crate) struct Chunk {
    pub(crate) offset: u64,
    pub(crate) bytes: Bytes,
    /// Where its range began, and the checksum from there to the end of this chunk.
    pub(crate) checksum: Option<(u64, Checksum)>,
    pub(crate) permit: Box<dyn Permit>,
}

/// The bytes that a sink has for good: those before `end`.
#[derive(Clone, Copy)]
pub(crate) struct Prefix {
    pub(crate) end: u64,
    pub(crate) checksum: Option<Checksum>,
}
