//! The types of elements.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident $name:literal $bits:literal $meaning:literal,)*) => {
        /// The type of a tensor's elements, which are little-endian. It displays as a header spells it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`: ", $meaning, ".")] $variant,)*
        }

        impl Dtype {
            /// The size of one element.
            pub fn bits(self) -> u32 {
                match self {
                    $(Dtype::$variant => $bits,)*
                }
            }

            pub(super) fn named(name: &str) -> Option<Dtype> {
                match name {
                    $($name => Some(Dtype::$variant),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Dtype {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Dtype::$variant => $name,)*
                })
            }
        }
    };
}

dtypes! {
    Bool "BOOL" 8 "a truth value in a byte",
    U8 "U8" 8 "an unsigned integer",
    U16 "U16" 16 "an unsigned integer",
    U32 "U32" 32 "an unsigned integer",
    U64 "U64" 64 "an unsigned integer",
    I8 "I8" 8 "a signed integer",
    I16 "I16" 16 "a signed integer",
    I32 "I32" 32 "a signed integer",
    I64 "I64" 64 "a signed integer",
    F4 "F4" 4 "a microscaling float, two to a byte",
    F6E2M3 "F6_E2M3" 6 "a microscaling float, four to three bytes",
    F6E3M2 "F6_E3M2" 6 "a microscaling float, four to three bytes",
    F8E4M3 "F8_E4M3" 8 "a float",
    F8E5M2 "F8_E5M2" 8 "a float",
    F8E4M3Fnuz "F8_E4M3FNUZ" 8 "a float with no infinity and no negative zero",
    F8E5M2Fnuz "F8_E5M2FNUZ" 8 "a float with no infinity and no negative zero",
    F8E8M0 "F8_E8M0" 8 "a power of two, used as a scale",
    F16 "F16" 16 "an IEEE float",
    Bf16 "BF16" 16 "a float with the exponent of an `F32`",
    F32 "F32" 32 "an IEEE float",
    F64 "F64" 64 "an IEEE float",
    C64 "C64" 64 "a complex number of two `F32`",
}
