//! One download of a plan, as a task on a ring: straight into its piece, or into a band that its pieces share.

use super::TensorMemory;
use super::file::ModelFile;
use super::layout::Layout;
use super::placement::host_memory;
use crate::protocol::s3::get::explain_later_refusal;
use crate::runtime::unblock;
use crate::{Client, Destination, Filled, Report, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::ops::Range;

/// Enough to keep every GPU of a host busy with small tensors.
const COPIES_AT_ONCE: usize = 64;

/// The part of one target's memory that one download fills.
pub(super) struct Piece {
    pub(super) target: usize,
    pub(super) layout: Layout,
    pub(super) memory: TensorMemory,
}

pub(super) async fn direct(
    client: &Client,
    file: &ModelFile,
    bytes: Range<u64>,
    mut piece: Piece,
) -> Result<(Vec<Piece>, Report)> {
    let report;
    (report, piece.memory) = match piece.memory {
        TensorMemory::Host(buffer) => {
            let filled = fill(client, file, bytes, buffer).await?;
            (filled.report().clone(), TensorMemory::Host(filled.into_buffer()))
        }
        TensorMemory::Gpu(buffer) => {
            let filled = fill(client, file, bytes, buffer).await?;
            (filled.report().clone(), TensorMemory::Gpu(filled.into_buffer()))
        }
    };
    Ok((vec![piece], report))
}

pub(super) async fn banded(
    client: &Client,
    file: &ModelFile,
    bytes: Range<u64>,
    pieces: Vec<Piece>,
) -> Result<(Vec<Piece>, Report)> {
    let filled = fill(client, file, bytes.clone(), host_memory(bytes.end - bytes.start)?).await?;
    let report = filled.report().clone();
    let band = Band { bytes, content: filled.into_bytes() };
    // Copying megabytes in short runs would hold up the ring's sockets.
    let gathered = unblock(move || pieces.into_iter().map(|piece| band.gather(piece)).collect::<Result<Vec<_>>>());
    let copies = stream::iter(gathered.await??).map(|(piece, packed)| copy_to_gpu(piece, packed));
    Ok((copies.buffer_unordered(COPIES_AT_ONCE).try_collect().await?, report))
}

async fn fill<B: Destination>(client: &Client, file: &ModelFile, bytes: Range<u64>, buffer: B) -> Result<Filled<B>> {
    let filled = file.get(client, bytes).fill(buffer).await.map_err(|failure| explain_later_refusal(failure.into()))?;
    file.check(filled.info()).map(|()| filled)
}

async fn copy_to_gpu(mut piece: Piece, packed: Bytes) -> Result<Piece> {
    if let TensorMemory::Gpu(buffer) = piece.memory {
        piece.memory = TensorMemory::Gpu(buffer.write(packed).await?);
    }
    Ok(piece)
}

struct Band {
    bytes: Range<u64>,
    content: Bytes,
}

impl Band {
    /// Fills a piece of host memory. For a GPU's, it returns what is to be copied there.
    fn gather(&self, mut piece: Piece) -> Result<(Piece, Bytes)> {
        let (len, mut runs) = (piece.memory.len(), piece.layout.runs_within(self.bytes.clone()).peekable());
        let packed = if let TensorMemory::Host(buffer) = &mut piece.memory {
            self.pack(runs, buffer);
            Bytes::new()
        } else if let Some(only) = runs.next_if(|first| first.len() == len) {
            self.content.slice(only)
        } else {
            let mut buffer = host_memory(len as u64)?;
            self.pack(runs, &mut buffer);
            buffer.into_bytes()
        };
        Ok((piece, packed))
    }

    fn pack(&self, runs: impl Iterator<Item = Range<usize>>, into: &mut [u8]) {
        let mut at = 0;
        for run in runs {
            into[at..at + run.len()].copy_from_slice(&self.content[run.clone()]);
            at += run.len();
        }
    }
}
