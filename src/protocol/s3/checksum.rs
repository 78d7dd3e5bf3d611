//! The full-object CRCs. They can be combined, so parts are summed apart and in any order.

use super::polynomial::Modulus;
use crate::protocol::http::Fields;
use crate::{Error, ErrorKind, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc_fast::{CrcAlgorithm, Digest};
use std::fmt;

/// A checksum that objring can verify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChecksumAlgorithm {
    /// CRC-64/NVME, which uploads carry.
    Crc64Nvme,
    /// CRC-32C.
    Crc32c,
    /// CRC-32.
    Crc32,
}

impl ChecksumAlgorithm {
    pub(crate) const ALL: [ChecksumAlgorithm; 3] = [Self::Crc64Nvme, Self::Crc32c, Self::Crc32];

    pub(crate) fn header(self) -> &'static str {
        match self {
            Self::Crc64Nvme => "x-amz-checksum-crc64nvme",
            Self::Crc32c => "x-amz-checksum-crc32c",
            Self::Crc32 => "x-amz-checksum-crc32",
        }
    }

    fn crc(self) -> CrcAlgorithm {
        match self {
            Self::Crc64Nvme => CrcAlgorithm::Crc64Nvme,
            Self::Crc32c => CrcAlgorithm::Crc32Iscsi,
            Self::Crc32 => CrcAlgorithm::Crc32IsoHdlc,
        }
    }

    fn modulus(self) -> Modulus {
        match self {
            Self::Crc64Nvme => Modulus { degree: 64, terms: 0x9a6c_9329_ac4b_c9b5 },
            Self::Crc32c => Modulus { degree: 32, terms: 0x82f6_3b78 },
            Self::Crc32 => Modulus { degree: 32, terms: 0xedb8_8320 },
        }
    }

    fn width_bytes(self) -> usize {
        self.modulus().degree as usize / 8
    }
}

/// The name that S3 uses, such as `CRC64NVME`.
impl fmt::Display for ChecksumAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Crc64Nvme => "CRC64NVME",
            Self::Crc32c => "CRC32C",
            Self::Crc32 => "CRC32",
        })
    }
}

/// The CRC of some bytes. It displays in base64, as S3 writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    algorithm: ChecksumAlgorithm,
    value: u64,
}

impl Checksum {
    /// Which CRC this is.
    pub fn algorithm(&self) -> ChecksumAlgorithm {
        self.algorithm
    }

    /// The CRC as a number.
    pub fn value(&self) -> u64 {
        self.value
    }

    pub(crate) fn of<'a>(algorithm: ChecksumAlgorithm, chunks: impl IntoIterator<Item = &'a [u8]>) -> Checksum {
        let mut sum = RunningChecksum::new(algorithm);
        chunks.into_iter().for_each(|chunk| sum.update(chunk));
        sum.finish()
    }

    pub(crate) fn crc64nvme(value: u64) -> Checksum {
        Checksum { algorithm: ChecksumAlgorithm::Crc64Nvme, value }
    }

    /// Extends `total` by `next`, which covers the `len` bytes that follow.
    pub(crate) fn append(total: &mut Option<Checksum>, next: Checksum, len: u64) {
        let value = match *total {
            Some(earlier) => next.algorithm.modulus().shift(earlier.value, len) ^ next.value,
            None => next.value,
        };
        *total = Some(Checksum { value, ..next });
    }

    /// Adds `piece` to `total`, in any order, given how many bytes of the whole follow it.
    pub(crate) fn include(total: &mut Option<Checksum>, piece: Checksum, following: u64) {
        let value = piece.algorithm.modulus().shift(piece.value, following) ^ total.map_or(0, |total| total.value);
        *total = Some(Checksum { value, ..piece });
    }

    pub(crate) fn parse(algorithm: ChecksumAlgorithm, text: &str) -> Option<Checksum> {
        let bytes = STANDARD.decode(text).ok().filter(|bytes| bytes.len() == algorithm.width_bytes())?;
        Some(Checksum { algorithm, value: bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)) })
    }

    /// The checksum of the whole object's bytes, if the reply has one. A composite one is a sum of sums.
    pub(crate) fn from_reply(fields: &Fields) -> Option<Checksum> {
        let mut offered = ChecksumAlgorithm::ALL.into_iter();
        let found = offered.find_map(|algorithm| Checksum::parse(algorithm, fields.get(algorithm.header())?))?;
        let full_object = match fields.get("x-amz-checksum-type") {
            Some(kind) => kind.eq_ignore_ascii_case("FULL_OBJECT"),
            // Not every server marks a composite value, and only CRC64NVME is never composite.
            None => {
                found.algorithm == ChecksumAlgorithm::Crc64Nvme || !fields.get("etag").is_some_and(is_multipart_etag)
            }
        };
        full_object.then_some(found)
    }

    /// Compares the server's checksum, `self`, with that of the bytes here.
    pub(crate) fn verify(self, local: Checksum) -> Result<()> {
        self.compare(local, "the server's")
    }

    /// The same for a checksum that the caller stated.
    pub(crate) fn verify_stated(self, local: Checksum) -> Result<()> {
        self.compare(local, "the stated one")
    }

    fn compare(self, local: Checksum, whose: &str) -> Result<()> {
        if self == local {
            return Ok(());
        }
        let message = format!("the bytes have the {} {local}, but {whose} is {self}", self.algorithm);
        Err(Error::new(ErrorKind::ChecksumMismatch, message))
    }
}

/// A checksum of bytes that come in order. It keeps no [`Digest`], whose constants would swell each call's future.
#[derive(Clone, Copy)]
pub(crate) struct RunningChecksum(Checksum);

impl RunningChecksum {
    pub(crate) fn new(algorithm: ChecksumAlgorithm) -> RunningChecksum {
        RunningChecksum(Checksum { algorithm, value: 0 })
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        let Checksum { algorithm, value } = self.0;
        // The state of each of these CRCs is its value, inverted.
        let ones = u64::MAX >> (u64::BITS - algorithm.modulus().degree);
        let mut digest = Digest::new_with_init_state(algorithm.crc(), value ^ ones);
        digest.update(bytes);
        self.0.value = digest.finalize();
    }

    pub(crate) fn finish(self) -> Checksum {
        self.0
    }
}

/// The value of a Content-MD5 header. It costs some twenty times what a CRC does.
pub(crate) fn content_md5<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> String {
    STANDARD.encode(md5(chunks))
}

pub(crate) fn md5<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> [u8; 16] {
    use md5::Digest;
    chunks.into_iter().fold(md5::Md5::new(), md5::Md5::chain_update).finalize().into()
}

fn is_multipart_etag(etag: &str) -> bool {
    etag.trim_matches('"').rsplit_once('-').is_some_and(|(_, parts)| parts.parse().is_ok_and(|n: u32| n <= 10_000))
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&STANDARD.encode(&self.value.to_be_bytes()[8 - self.algorithm.width_bytes()..]))
    }
}
