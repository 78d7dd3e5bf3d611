//! The memory of one part, wherever it is, and how bytes get from a reader into it.

use super::range_reader::{Filled, RangeReader};
use crate::Result;
use crate::engine::Call;
use crate::protocol::s3::checksum::{Checksum, ChecksumAlgorithm, PrefixChecksum};
use objring_runtime::{Buffer, pool};

pub(super) trait Landing: Sized + Send + 'static {
    fn size(&self) -> u64;

    /// Waits for whatever [`Landing::land`] needs, so that no permit is held meanwhile.
    async fn prepare(&mut self, _: &Call) -> Result<()> {
        Ok(())
    }

    /// Reads from the reader's position on.
    async fn land(
        self,
        reader: &mut RangeReader,
        sum: Option<ChecksumAlgorithm>,
    ) -> Result<(Filled<Self>, Option<Checksum>)>;
}

/// A caller's whole destination, from which parts are cut.
pub(super) trait Divisible: Landing {
    fn cut(&mut self, len: u64) -> Self;

    /// A stand-in, and a future that gives this back once every part of the stand-in is gone.
    fn lend(self) -> (Self, impl Future<Output = Option<Self>>);

    /// A byte of the same kind from elsewhere, to learn whether a body of no stated length goes on.
    fn spare_byte(&self) -> impl Future<Output = Result<Self>> + use<Self>;
}

impl Landing for Buffer {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    async fn land(
        self,
        reader: &mut RangeReader,
        sum: Option<ChecksumAlgorithm>,
    ) -> Result<(Filled<Buffer>, Option<Checksum>)> {
        let mut sum = sum.map(PrefixChecksum::new);
        let filled = reader.try_fill(pool::swap_for_local(self), sum.as_mut()).await?;
        let checksum = match &filled {
            Filled::Bytes(bytes) => sum.map(|sum| sum.finish(bytes)),
            Filled::RangeIgnored(_) => None,
        };
        Ok((filled, checksum))
    }
}

impl Divisible for Buffer {
    fn cut(&mut self, len: u64) -> Buffer {
        self.split_to(len as usize)
    }

    fn lend(self) -> (Buffer, impl Future<Output = Option<Buffer>>) {
        Buffer::lend(self)
    }

    fn spare_byte(&self) -> impl Future<Output = Result<Buffer>> + use<> {
        std::future::ready(Ok(Buffer::new(1)))
    }
}
