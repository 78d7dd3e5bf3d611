//! The kinds of memory that a download can fill.

use crate::{Buffer, GpuBuffer};

/// Memory that [`Get::fill`](super::Get::fill) takes: a [`Buffer`] or a [`GpuBuffer`].
pub trait Destination: sealed::Sealed + Send + Sized + 'static {}

impl Destination for Buffer {}
impl Destination for GpuBuffer {}

pub(super) mod sealed {
    use crate::client::{FillError, Filled, Get};
    use crate::engine::fetch;
    use crate::{Buffer, GpuBuffer};

    pub trait Sealed: Sized {
        fn filled_by(self, get: Get) -> impl Future<Output = Result<Filled<Self>, FillError<Self>>> + Send;
    }

    impl Sealed for Buffer {
        fn filled_by(self, get: Get) -> impl Future<Output = Result<Filled, FillError>> + Send {
            get.fill_lent(self, Buffer::lend, fetch::to_buffer)
        }
    }

    impl Sealed for GpuBuffer {
        fn filled_by(self, get: Get) -> impl Future<Output = Result<Filled<Self>, FillError<Self>>> + Send {
            get.fill_lent(self, GpuBuffer::lend, fetch::to_gpu)
        }
    }
}
