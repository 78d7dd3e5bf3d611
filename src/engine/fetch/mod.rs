//! Downloads. The first reply says what the object is; its parts then land in a [`Sink`], pinned to that version.

mod file;
mod gpu;
mod landing;
mod memory;
mod open;
mod parts;
mod range_reader;
mod ranges;
mod stream;

pub(crate) use file::to_file;
pub(crate) use gpu::to_gpu;
pub(crate) use memory::{forfeited, to_buffer, to_new_buffer};
pub(crate) use open::Selection;
pub(crate) use ranges::to_ranges;
pub(crate) use stream::{Chunk, to_stream};

use crate::Result;
use landing::Landing;

/// Where parts go. Both calls are made in offset order, so a download never waits for memory that it holds itself.
trait Sink {
    type Part: Landing;
    /// Whatever must live as long as a part's buffer.
    type Hold;

    /// Room for the next `len` bytes.
    async fn lease(&self, len: u64) -> Result<(Self::Part, Self::Hold)>;

    /// Takes a filled part. The last one comes only after the checksum has been verified.
    async fn accept(&self, part: Self::Part, hold: Self::Hold) -> Result<()>;
}
