//! The protection of single records in one direction: RFC 8446 section 5 for TLS 1.3, RFC 5288 and 7905 for 1.2.

use super::invalid;
use aws_lc_rs::aead::{self, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rustls::ConnectionTrafficSecrets;
use std::io;
use std::ops::Range;

pub(super) const HEADER_BYTES: usize = 5;
pub(super) const PLAINTEXT_MAX_BYTES: usize = 16 << 10;
/// The most that either version lets protection add.
pub(super) const RECORD_MAX_BYTES: usize = HEADER_BYTES + PLAINTEXT_MAX_BYTES + 2048;
const TAG_BYTES: usize = 16;
const EXPLICIT_NONCE_BYTES: usize = 8;
const WIRE_VERSION: [u8; 2] = [3, 3];

pub(super) const ALERT: u8 = 21;
pub(super) const HANDSHAKE: u8 = 22;
pub(super) const DATA: u8 = 23;

pub(super) struct Protection {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    pub(super) sequence: u64,
    /// TLS 1.3, in which a record's real type follows its plaintext.
    hides_type: bool,
    /// How much of the nonce travels before the ciphertext, as it does with GCM in TLS 1.2.
    explicit_bytes: usize,
}

/// A record that has been authenticated.
pub(super) struct Opened {
    pub(super) kind: u8,
    /// Where its plaintext is: in the destination if it was given one, and otherwise in the record.
    pub(super) plaintext: Range<usize>,
}

/// The length of the record at the front of `bytes`, once its header is there.
pub(super) fn length(bytes: &[u8]) -> io::Result<Option<usize>> {
    let Some(&[.., high, low]) = bytes.first_chunk::<HEADER_BYTES>() else { return Ok(None) };
    match HEADER_BYTES + usize::from(u16::from_be_bytes([high, low])) {
        len if len > RECORD_MAX_BYTES => Err(invalid("a TLS record is too long")),
        len => Ok(Some(len)),
    }
}

impl Protection {
    pub(super) fn new(
        (sequence, secrets): (u64, ConnectionTrafficSecrets),
        hides_type: bool,
    ) -> io::Result<Protection> {
        let (algorithm, key, iv) = match &secrets {
            ConnectionTrafficSecrets::Aes128Gcm { key, iv } => (&aead::AES_128_GCM, key, iv),
            ConnectionTrafficSecrets::Aes256Gcm { key, iv } => (&aead::AES_256_GCM, key, iv),
            ConnectionTrafficSecrets::Chacha20Poly1305 { key, iv } => (&aead::CHACHA20_POLY1305, key, iv),
            _ => return Err(invalid("the cipher is not supported")),
        };
        let explicit = !hides_type && *algorithm != aead::CHACHA20_POLY1305;
        Ok(Protection {
            key: LessSafeKey::new(UnboundKey::new(algorithm, key.as_ref()).map_err(invalid)?),
            iv: iv.as_ref().try_into().map_err(invalid)?,
            sequence,
            hides_type,
            explicit_bytes: if explicit { EXPLICIT_NONCE_BYTES } else { 0 },
        })
    }

    /// Appends a record, whose plaintext `write` appends: at most [`PLAINTEXT_MAX_BYTES`].
    pub(super) fn seal(&mut self, kind: u8, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let (start, nonce) = (out.len(), self.nonce());
        out.extend([if self.hides_type { DATA } else { kind }, WIRE_VERSION[0], WIRE_VERSION[1], 0, 0]);
        out.extend_from_slice(&nonce[NONCE_LEN - self.explicit_bytes..]);
        write(out);
        out.extend(self.hides_type.then_some(kind));
        let len = (out.len() - start - HEADER_BYTES + TAG_BYTES) as u16;
        out[start + 3..][..2].copy_from_slice(&len.to_be_bytes());

        let (header, text) = out[start..].split_at_mut(HEADER_BYTES + self.explicit_bytes);
        let (covered, count) = self.next_covered(header, text.len())?;
        let tag = self.key.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(&covered[..count]),
            text,
        );
        out.extend_from_slice(tag.map_err(invalid)?.as_ref());
        Ok(())
    }

    /// The room that opening a record of `len` bytes needs in a destination.
    pub(super) fn room_for(&self, len: usize) -> usize {
        len.saturating_sub(HEADER_BYTES + self.explicit_bytes + TAG_BYTES)
    }

    /// Decrypts a whole record: into `destination`, which has exactly [the room](Self::room_for), or else in place.
    pub(super) fn open(&mut self, record: &mut [u8], destination: Option<&mut [u8]>) -> io::Result<Opened> {
        let forged = || invalid("a TLS record cannot be decrypted");
        let (start, len) = (HEADER_BYTES + self.explicit_bytes, self.room_for(record.len()));
        let (header, sealed) =
            record.split_at_mut_checked(start).filter(|(_, rest)| rest.len() >= TAG_BYTES).ok_or_else(forged)?;
        let mut nonce = self.nonce();
        nonce[NONCE_LEN - self.explicit_bytes..].copy_from_slice(&header[HEADER_BYTES..]);
        let (nonce, (covered, count)) = (Nonce::assume_unique_for_key(nonce), self.next_covered(header, len)?);
        let covered = Aad::from(&covered[..count]);
        let (text, start) = match destination {
            Some(text) => {
                let (ciphertext, tag) = sealed.split_at(len);
                self.key.open_separate_gather(nonce, covered, ciphertext, tag, text).map_err(|_| forged())?;
                (text, 0)
            }
            None => (self.key.open_in_place(nonce, covered, sealed).map_err(|_| forged())?, start),
        };
        let (kind, len) = match self.hides_type {
            // Zeroes may pad the type.
            true => match text.iter().rposition(|&byte| byte != 0).filter(|_| header[0] == DATA) {
                Some(last) => (text[last], last),
                None => return Err(invalid("a TLS record has no valid type")),
            },
            false => (header[0], len),
        };
        if len > PLAINTEXT_MAX_BYTES {
            return Err(invalid("a TLS record is too long"));
        }
        Ok(Opened { kind, plaintext: start..start + len })
    }

    fn nonce(&self) -> [u8; NONCE_LEN] {
        let mut nonce = self.iv;
        nonce[NONCE_LEN - 8..].iter_mut().zip(self.sequence.to_be_bytes()).for_each(|(byte, count)| *byte ^= count);
        nonce
    }

    /// Uses up a sequence number. Gives what the tag covers besides the text, and how many bytes that is.
    fn next_covered(&mut self, header: &[u8], text_len: usize) -> io::Result<([u8; 13], usize)> {
        let (mut covered, sequence) = ([0; 13], self.sequence);
        self.sequence = sequence.checked_add(1).ok_or_else(|| invalid("the TLS sequence numbers are used up"))?;
        if self.hides_type {
            covered[..HEADER_BYTES].copy_from_slice(header);
            return Ok((covered, HEADER_BYTES));
        }
        covered[..8].copy_from_slice(&sequence.to_be_bytes());
        covered[8..11].copy_from_slice(&header[..3]);
        covered[11..].copy_from_slice(&(text_len as u16).to_be_bytes());
        Ok((covered, covered.len()))
    }
}
