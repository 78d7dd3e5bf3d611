//! The kinds of memory that a download can fill.

use crate::data::Memory;
use crate::{Buffer, GpuBuffer};

/// Memory that [`Get::fill`](crate::Get::fill) takes: a [`Buffer`] or a [`GpuBuffer`].
pub trait Destination: sealed::Sealed + Send + Sized + 'static {}

pub(super) mod sealed {
    use crate::data::Memory;

    pub trait Sealed: Sized {
        fn into_memory(self) -> Memory;
        fn from_memory(memory: Memory) -> Self;
    }
}

macro_rules! destinations {
    ($($buffer:ident: $variant:ident),*) => {$(
        impl Destination for $buffer {}

        impl sealed::Sealed for $buffer {
            fn into_memory(self) -> Memory {
                Memory::$variant(self)
            }

            fn from_memory(memory: Memory) -> $buffer {
                let Memory::$variant(buffer) = memory else { unreachable!("memory comes back as it went in") };
                buffer
            }
        }
    )*};
}

destinations!(Buffer: Host, GpuBuffer: Gpu);
