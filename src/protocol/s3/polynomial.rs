//! Arithmetic modulo a CRC's polynomial, which joins the sums of parts.
//!
//! crc-fast can join them too, but it squares matrices, and so takes as long as summing 2 MiB does.

/// A polynomial over GF(2), reflected as S3's CRCs are: the highest bit is x^0.
#[derive(Clone, Copy)]
pub(super) struct Modulus {
    pub(super) degree: u32,
    /// Every term but the leading one.
    pub(super) terms: u64,
}

impl Modulus {
    /// What the CRC of some bytes adds to that of a whole in which `len` more bytes follow them.
    pub(super) fn shift(self, mut crc: u64, mut len: u64) -> u64 {
        let mut power = self.one() >> u8::BITS;
        while len > 0 {
            if len % 2 == 1 {
                crc = self.multiply(crc, power);
            }
            (power, len) = (self.multiply(power, power), len / 2);
        }
        crc
    }

    /// Horner's rule, from the highest power of `right` down.
    fn multiply(self, left: u64, right: u64) -> u64 {
        (0..self.degree).fold(0, |product, bit| self.times_x(product) ^ (left * (right >> bit & 1)))
    }

    fn times_x(self, value: u64) -> u64 {
        (value >> 1) ^ (self.terms * (value & 1))
    }

    fn one(self) -> u64 {
        1 << (self.degree - 1)
    }
}
